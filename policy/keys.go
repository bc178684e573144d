package policy

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/v1alpha1"
)

// Keys are the labels and annotations of one kind that decisions read. Belay's own always count.
type Keys struct {
	labels, annotations keySet
}

type keySet struct {
	all  bool
	keys map[string]bool
}

func (k *keySet) add(key string) {
	if key == "" {
		return
	}
	if k.keys == nil {
		k.keys = map[string]bool{}
	}
	k.keys[key] = true
}

func (k *keySet) merge(other keySet) {
	k.all = k.all || other.all
	for key := range other.keys {
		k.add(key)
	}
}

func (k keySet) covers(other keySet) bool {
	return k.all || !other.all && !slices.ContainsFunc(other.sorted(), func(key string) bool { return !k.keys[key] })
}

func (k keySet) sorted() []string { return slices.Sorted(maps.Keys(k.keys)) }

func (k *Keys) merge(other Keys) {
	k.labels.merge(other.labels)
	k.annotations.merge(other.annotations)
}

func (k *Keys) addSelector(selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	for key := range selector.MatchLabels {
		k.labels.add(key)
	}
	for _, requirement := range selector.MatchExpressions {
		k.labels.add(requirement.Key)
	}
}

func (k *Keys) addSources(sources ...*source) {
	for _, s := range sources {
		if s != nil {
			k.labels.add(s.Label)
			k.annotations.add(s.Annotation)
		}
	}
}

func (k *Keys) addReads(variable string, expressions ...*expression) {
	for _, e := range expressions {
		if e != nil && e.reads[variable] != nil {
			k.merge(e.reads[variable].keys)
		}
	}
}

// Covers says whether an object trimmed to k has all that other reads.
func (k Keys) Covers(other Keys) bool {
	return k.labels.covers(other.labels) && k.annotations.covers(other.annotations)
}

// Label says whether decisions read that label.
func (k Keys) Label(key string) bool {
	return k.labels.all || k.labels.keys[key] || key == v1alpha1.LabelTeardown || isStampLabel(key)
}

// Annotation says whether decisions read that annotation.
func (k Keys) Annotation(key string) bool {
	return k.annotations.keys[key] || key == v1alpha1.AnnotationHelmPolicy || strings.HasPrefix(key, "belay.dev/")
}

// Union returns the keys that either has.
func (k Keys) Union(other Keys) Keys {
	var both Keys
	both.merge(k)
	both.merge(other)
	return both
}
