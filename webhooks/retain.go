package webhooks

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// retain is called for kubectl's updates of a volume that Belay has set to Retain. Admission is shown only their result, so a request
// for Retain can't be seen in one that changes something, and gets a warning. A patch that changes nothing is how the usual
// command for saving a disk arrives, and the disk must then never expire. It never refuses.
func retain(_ context.Context, _ *inventory.View, req *request) (answer, error) {
	pv, old, err := whole[corev1.PersistentVolume](req)
	o := req.view(req.Object)
	if err != nil || pv == nil || old == nil || o == nil {
		return answer{}, malformed("the request is not an update of a volume")
	}
	if v := recovery.NewVolume(pv, nil); !v.Retained() || v.Keep {
		return answer{}, nil
	}
	unchanged := equality.Semantic.DeepEqual(pv.Spec, old.Spec) && equality.Semantic.DeepEqual(pv.ObjectMeta, old.ObjectMeta)
	if !unchanged || req.Options.FieldManager != "kubectl-patch" {
		return answer{warnings: []string{fmt.Sprintf("a RecoveryPolicy has set persistentvolume %[1]q to Retain for a limited time; "+
			"to keep its disk for good: kubectl annotate --overwrite pv/%[1]s %[2]s=true", pv.Name, v1alpha1.AnnotationKeep)}}, nil
	}
	return answer{
		patch: patch(o, object.WithAnnotation(o, v1alpha1.AnnotationKeep, "true")),
		warnings: []string{fmt.Sprintf("a RecoveryPolicy had set persistentvolume %[1]q to Retain for a limited time, so this patch was taken as asking to keep its disk for good; "+
			"to undo that: kubectl annotate pv/%[1]s %[2]s-", pv.Name, v1alpha1.AnnotationKeep)},
	}, nil
}
