package write

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// entries maps a key to its new value, or to nil to remove it.
type entries map[string]*string

type mergePatch struct {
	Metadata struct {
		UID             types.UID                `json:"uid"`
		ResourceVersion string                   `json:"resourceVersion"`
		Labels          entries                  `json:"labels,omitempty"`
		Annotations     entries                  `json:"annotations,omitempty"`
		Finalizers      *[]string                `json:"finalizers,omitempty"`
		OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	} `json:"metadata"`
	Data       entries `json:"data,omitempty"`
	BinaryData entries `json:"binaryData,omitempty"`
}

func diff(o, want *object.Object) *mergePatch {
	p := &mergePatch{}
	m := &p.Metadata
	m.UID, m.ResourceVersion = o.UID, o.ResourceVersion
	m.Labels, m.Annotations = diffEntries(o.Labels, want.Labels), diffEntries(o.Annotations, want.Annotations)
	if !slices.Equal(o.Finalizers, want.Finalizers) {
		m.Finalizers = &want.Finalizers
	}
	// Belay only ever removes references.
	if len(o.OwnerReferences) != len(want.OwnerReferences) {
		m.OwnerReferences = &want.OwnerReferences
	}
	return p
}

func diffEntries(have, want map[string]string) entries {
	changes := entries{}
	for key := range have {
		if _, ok := want[key]; !ok {
			changes[key] = nil
		}
	}
	for key, value := range want {
		if had, ok := have[key]; !ok || had != value {
			changes[key] = &value
		}
	}
	return changes
}

// removeKeys adds the removal of those keys that the child has. An immutable child keeps them.
func (p *mergePatch) removeKeys(c object.Cluster, child *object.Object, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	content, err := c.Content(child)
	if immutable, _, _ := unstructured.NestedBool(content, "immutable"); err != nil || immutable {
		return err
	}
	p.Data, p.BinaryData = entries{}, entries{}
	for field, removals := range map[string]entries{"data": p.Data, "binaryData": p.BinaryData} {
		for _, key := range keys {
			if _, found, _ := unstructured.NestedFieldNoCopy(content, field, key); found {
				removals[key] = nil
			}
		}
	}
	return nil
}
