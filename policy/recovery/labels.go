package recovery

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/policy/object"
)

// Labels is a set of labels as "a=1,b=2", which takes a fraction of a map's memory. It implements [labels.Labels].
type Labels string

func labelsOf(m map[string]string) Labels { return object.Intern(Labels(labels.Set(m).String())) }

// Lookup returns a label's value, and whether it is set.
func (l Labels) Lookup(key string) (string, bool) {
	for pair := range strings.SplitSeq(string(l), ",") {
		if k, value, ok := strings.Cut(pair, "="); ok && k == key {
			return value, true
		}
	}
	return "", false
}

// Has says whether a label is set.
func (l Labels) Has(key string) bool {
	_, set := l.Lookup(key)
	return set
}

// Get returns a label's value, which is empty if it is not set.
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}

func (l Labels) asMap() map[string]string {
	m := map[string]string{}
	for pair := range strings.SplitSeq(string(l), ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			m[key] = value
		}
	}
	return m
}
