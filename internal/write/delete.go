package write

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/policy"
)

// Trigger is what set a deletion off.
type Trigger string

// The triggers.
const (
	// Cascade: the object's owner was deleted.
	Cascade Trigger = "cascade"
	// Prune: keepWhile turned false, or a grace period ended.
	Prune Trigger = "prune"
	// Teardown: the object's namespace or Helm release is being removed.
	Teardown Trigger = "teardown"
	// Request: a person ran a command of Belay's.
	Request Trigger = "request"
)

// Cause says why an object is deleted. It goes into the deletion's log line, whose fields are documented and stay as they are.
type Cause struct {
	Trigger Trigger
	// Reason is one sentence for a person.
	Reason string
	// Owner is the object whose deletion or absence led to this one, if there is one.
	Owner  policy.Mark
	Policy string
	// User is who deleted the owner, as the API server named them. It is empty if that is not known.
	User string
}

// Sweep deletes an object that a held one would shield from the namespace controller.
func (w *Writer) Sweep(ctx context.Context, hold *inventory.ConfirmedHold, resource schema.GroupVersionResource, o *policy.Object) error {
	t := hold.Teardown()
	_, err := w.deleteVersion(ctx, resource, o, Cause{
		Trigger: Teardown, Reason: "its namespace is being deleted", Owner: policy.Mark{Ref: t.Namespace.Ref, UID: t.Namespace.UID}, Policy: t.Policies[0].Name,
	})
	return err
}

// deleteVersion deletes exactly that version of an object, and says whether it was still there.
func (w *Writer) deleteVersion(ctx context.Context, resource schema.GroupVersionResource, o *policy.Object, cause Cause) (bool, error) {
	opts := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion}}
	// Some kinds orphan their dependents by default. A finalizer of the collector's is the object's own choice.
	if !slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents) && !slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents) {
		opts.PropagationPolicy = new(metav1.DeletePropagationBackground)
	}
	return w.delete(ctx, resource, o, opts, cause)
}

// delete sends every delete that Belay makes, and records each one that succeeds.
func (w *Writer) delete(ctx context.Context, resource schema.GroupVersionResource, o *policy.Object, opts metav1.DeleteOptions, cause Cause) (bool, error) {
	err := w.request(ctx, func(ctx context.Context) error {
		return w.api.Metadata.Resource(resource).Namespace(o.Namespace).Delete(ctx, o.Name, opts)
	})
	switch {
	case kube.Gone(err, o.Ref):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("deleting %s: %w", o.Ref, err)
	}
	cause.record(ctx, o)
	return true, nil
}

func (c Cause) record(ctx context.Context, o *policy.Object) {
	owner := ""
	if c.Owner.Name != "" {
		owner = c.Owner.Ref.String()
	}
	logr.FromContextOrDiscard(ctx).Info("Deleted", "object", o.String(), "uid", o.UID, "cause", c.Trigger, "reason", c.Reason,
		"owner", owner, "ownerUID", c.Owner.UID, "policy", c.Policy, "user", c.User)
	metrics.Deletions.WithLabelValues(string(c.Trigger)).Inc()
	metrics.PolicyDeletions.WithLabelValues(c.Policy, string(c.Trigger)).Inc()
}
