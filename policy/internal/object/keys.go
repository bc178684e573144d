package object

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Keys are the labels and annotations of one kind that decisions read.
type Keys struct {
	Labels, Annotations KeySet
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
}

// Covers says whether k has every key that other has.
func (k Keys) Covers(other Keys) bool {
	return k.Labels.covers(other.Labels) && k.Annotations.covers(other.Annotations)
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
	keys := k[kind]
	keys.Merge(more)
	k[kind] = keys
}
