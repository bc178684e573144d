package object

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/v1alpha1"
)

// Keys are the labels and annotations of one kind that decisions read.
type Keys struct {
	Labels, Annotations KeySet
	// OnlyWith, unless it is empty, says that decisions look only for the objects that have one of these labels.
	OnlyWith KeySet
}

// Partial says that decisions don't look for every object of the kind.
func (k Keys) Partial() bool { return len(k.OnlyWith.keys) > 0 }

// Wants says whether decisions look for an object that has those labels.
func (k Keys) Wants(labels map[string]string) bool {
	for key := range k.OnlyWith.keys {
		if _, labelled := labels[key]; labelled {
			return true
		}
	}
	return !k.Partial()
}

// KeySet is a set of label or annotation keys.
type KeySet struct {
	// All says that any key at all may be read.
	All  bool
	keys map[string]bool
}

// Add puts a key in the set. The empty string is no key, and is ignored.
func (k *KeySet) Add(key string) {
	if key == "" {
		return
	}
	if k.keys == nil {
		k.keys = map[string]bool{}
	}
	k.keys[key] = true
}

// Has says whether the set covers the key.
func (k KeySet) Has(key string) bool { return k.All || k.keys[key] }

// Sorted lists the keys that were added by name.
func (k KeySet) Sorted() []string { return slices.Sorted(maps.Keys(k.keys)) }

func (k *KeySet) merge(other KeySet) {
	k.All = k.All || other.All
	for key := range other.keys {
		k.Add(key)
	}
}

func (k KeySet) covers(other KeySet) bool {
	return k.All || !other.All && !slices.ContainsFunc(other.Sorted(), func(key string) bool { return !k.keys[key] })
}

// Merge adds the other's keys.
func (k *Keys) Merge(other Keys) {
	k.Labels.merge(other.Labels)
	k.Annotations.merge(other.Annotations)
	if k.Partial() && other.Partial() {
		k.OnlyWith.merge(other.OnlyWith)
	} else {
		k.OnlyWith = KeySet{}
	}
}

// Covers says whether k has every key that other has, and wants every object that other wants.
func (k Keys) Covers(other Keys) bool {
	wantsAsMany := !k.Partial() || (other.Partial() && k.OnlyWith.covers(other.OnlyWith))
	return wantsAsMany && k.Labels.covers(other.Labels) && k.Annotations.covers(other.Annotations)
}

// Union returns the keys that either has.
func (k Keys) Union(other Keys) Keys {
	var both Keys
	both.OnlyWith.merge(k.OnlyWith)
	both.Merge(k)
	both.Merge(other)
	return both
}

// Label says whether decisions read that label. They always read Belay's own.
func (k Keys) Label(key string) bool {
	return k.Labels.Has(key) || key == v1alpha1.LabelTeardown || IsStampLabel(key)
}

// Annotation says whether decisions read that annotation. They always read Belay's own.
func (k Keys) Annotation(key string) bool {
	return k.Annotations.Has(key) || key == v1alpha1.AnnotationHelmPolicy || strings.HasPrefix(key, "belay.dev/")
}

// AddSelector adds the labels that a selector tests.
func (k *Keys) AddSelector(selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	for key := range selector.MatchLabels {
		k.Labels.Add(key)
	}
	for _, requirement := range selector.MatchExpressions {
		k.Labels.Add(requirement.Key)
	}
}

// KeysByKind lists the kinds that decisions read, with the keys that they read on each.
type KeysByKind map[schema.GroupKind]Keys

// Add lists the kind, and adds to its keys.
func (k KeysByKind) Add(kind schema.GroupKind, more Keys) {
	keys, listed := k[kind]
	if !listed {
		keys = more
	}
	k[kind] = keys.Union(more)
}
