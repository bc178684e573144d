package snapshot

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// managedFields has what the answers read of who set which field. The rest spells out the keys of maps, and the items of sets.
var managedFields = selections{selecting(
	object.FieldPath{Steps: []string{"f:metadata"}},
	object.FieldPath{Steps: []string{"f:spec", "f:accessModes"}},
	object.FieldPath{Steps: []string{"f:spec", "f:persistentVolumeReclaimPolicy"}},
	object.ParseFieldPath("f:spec.f:containers?"),
	object.ParseFieldPath("f:spec.f:template.f:spec.f:containers?"),
	object.ParseFieldPath("f:spec.f:jobTemplate.f:spec.f:template.f:spec.f:containers?"),
)}

func (t *trimmer) trimMetadata(o *unstructured.Unstructured) {
	kind, annotations := refOf(o).Kind, o.GetAnnotations()
	for key := range annotations {
		if t.needs.annotation(kind, key) {
			continue
		}
		delete(annotations, key)
		if i, listed := slices.BinarySearch(t.withheld[kind.String()], key); !listed {
			t.withheld[kind.String()] = slices.Insert(t.withheld[kind.String()], i, key)
		}
	}
	if _, recorded := annotations[v1alpha1.AnnotationRecoveryRecord]; recorded {
		annotations[v1alpha1.AnnotationRecoveryRecord] = t.trimmedRecord(annotations)
	}
	o.SetAnnotations(annotations)

	found, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "managedFields")
	entries, _ := found.([]any)
	for _, entry := range entries {
		if fields, _ := entry.(object.Content); fields["fieldsV1"] != nil {
			fields["fieldsV1"] = managedFields.pick(fields["fieldsV1"])
		}
	}
}

// trimmedRecord rewrites a volume's record, which has copies of the annotations of its claim and its namespace. A damaged one stays damaged.
func (t *trimmer) trimmedRecord(annotations map[string]string) string {
	record, err := recovery.ReadRecord(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
	if err != nil {
		return redacted
	}
	maps.DeleteFunc(record.Claim.Annotations, func(key, _ string) bool { return !t.needs.annotation(object.KindClaim, key) })
	maps.DeleteFunc(record.Namespace.Annotations, func(key, _ string) bool { return !t.needs.annotation(object.KindNamespace, key) })
	return record.Encode()
}
