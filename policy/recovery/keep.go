package recovery

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// keepRequest is the way in which a volume itself asks that its disk is never destroyed.
type keepRequest uint8

const (
	notAsked keepRequest = iota
	byAnnotation
	byLabel
	byReclaimPolicy
)

// Belay's own field managers, of which the second creates successors, and the one that the API server makes up for fields whose managers were erased.
var notAsking = []string{"belay", "belay-restore", "before-first-apply"}

func keepIs(value string, entries map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(entries[v1alpha1.AnnotationKeep]), value)
}

// asksToKeep reads a claim's metadata. Helm's resource policy doesn't count: many charts set it, and it speaks only of an uninstall.
func asksToKeep(labels, annotations map[string]string) bool {
	return keepIs("true", annotations) || keepIs("true", labels)
}

// keepRequestOf takes whether Belay has set the volume to Retain.
func keepRequestOf(pv *corev1.PersistentVolume, retained bool) keepRequest {
	switch {
	case object.NewObject(object.KindVolume, &pv.ObjectMeta).Kept():
		return byAnnotation
	case keepIs("true", pv.Labels):
		return byLabel
	case retained && !keepIs("false", pv.Annotations) && slices.ContainsFunc(pv.ManagedFields, asksForRetain):
		return byReclaimPolicy
	}
	return notAsked
}

// asksForRetain says whether someone else manages the reclaim policy of a retained volume.
// Belay took the field from its earlier managers when it set Retain, so that one has set Retain too.
func asksForRetain(entry metav1.ManagedFieldsEntry) bool {
	if entry.FieldsV1 == nil || slices.Contains(notAsking, entry.Manager) {
		return false
	}
	var fields struct {
		Spec struct {
			Reclaim *struct{} `json:"f:persistentVolumeReclaimPolicy"`
		} `json:"f:spec"`
	}
	text, err := entry.FieldsV1.MarshalJSON()
	return err == nil && json.Unmarshal(text, &fields) == nil && fields.Spec.Reclaim != nil
}

func (v *Volume) keptGiven(claimAsks bool) bool {
	return v.ownKeep != notAsked || claimAsks && !v.ownNoKeep
}

// WhyKept names the request for which Keep is set.
func (v *Volume) WhyKept() string {
	undo := fmt.Sprintf("; to end that: kubectl annotate pv/%s %s=false", v.Name, v1alpha1.AnnotationKeep)
	switch v.ownKeep {
	case byAnnotation:
		return "it is annotated " + v1alpha1.AnnotationKeep
	case byLabel:
		return "it is labelled " + v1alpha1.AnnotationKeep
	case byReclaimPolicy:
		return "someone besides Belay has set its reclaim policy to Retain" + undo
	default:
		return "its claim was annotated or labelled " + v1alpha1.AnnotationKeep + undo
	}
}
