package policy

import (
	"strings"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Keys are the labels and annotations of one kind that decisions read. Belay's own always count.
type Keys struct{ keys object.Keys }

// Covers says whether an object trimmed to k has all that other reads.
func (k Keys) Covers(other Keys) bool { return k.keys.Covers(other.keys) }

// Label says whether decisions read that label.
func (k Keys) Label(key string) bool {
	return k.keys.Labels.Has(key) || key == v1alpha1.LabelTeardown || object.IsStampLabel(key)
}

// Annotation says whether decisions read that annotation.
func (k Keys) Annotation(key string) bool {
	return k.keys.Annotations.Has(key) || key == v1alpha1.AnnotationHelmPolicy || strings.HasPrefix(key, "belay.dev/")
}

// Union returns the keys that either has.
func (k Keys) Union(other Keys) Keys {
	var both Keys
	both.keys.Merge(k.keys)
	both.keys.Merge(other.keys)
	return both
}
