package write

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/policy/object"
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
	Owner  object.Mark
	Policy string
	// User is who deleted the owner, as the API server named them. It is empty if that is not known.
	User string
}

// deleteVersion deletes exactly that version of an object, and says whether it was still there.
func (w *Writer) deleteVersion(ctx context.Context, resource schema.GroupVersionResource, o *object.Object, cause Cause) (bool, error) {
	return w.delete(ctx, resource, o, exactVersion(o), cause)
}

func exactVersion(o *object.Object) metav1.DeleteOptions {
	opts := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion}}
	// Some kinds orphan their dependents by default. A finalizer of the collector's is the object's own choice.
	if !slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents) && !slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents) {
		opts.PropagationPolicy = new(metav1.DeletePropagationBackground)
	}
	return opts
}

// delete deletes an object unless it is protected, says whether it was still there, and if so records the cause.
func (w *Writer) delete(ctx context.Context, resource schema.GroupVersionResource, o *object.Object, opts metav1.DeleteOptions, cause Cause) (bool, error) {
	if err := w.askProtection(ctx, resource, o); err != nil {
		return false, err
	}
	return w.deleteAllowed(ctx, resource, o, opts, cause)
}

func (w *Writer) askProtection(ctx context.Context, resource schema.GroupVersionResource, o *object.Object) error {
	if w.protection == nil {
		return nil
	}
	return w.protection.AskProtection(ctx, resource, o)
}

// deleteAllowed is delete for a caller that has just asked protection itself.
func (w *Writer) deleteAllowed(ctx context.Context, resource schema.GroupVersionResource, o *object.Object, opts metav1.DeleteOptions, cause Cause) (bool, error) {
	err := w.sendDelete(ctx, resource, o.Ref, opts)
	switch {
	case kube.Gone(err, o.Ref):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("deleting %s: %w", o.Ref, err)
	}
	cause.record(ctx, o)
	return true, nil
}

// sendDelete sends every delete that the service or a command makes, dry runs included.
func (w *Writer) sendDelete(ctx context.Context, resource schema.GroupVersionResource, ref object.Ref, opts metav1.DeleteOptions) error {
	if opts.Preconditions == nil || opts.Preconditions.UID == nil {
		return fmt.Errorf("the delete of %s names no UID", ref)
	}
	opts.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	body, err := json.Marshal(opts)
	if err != nil {
		return err
	}
	request := w.api.Request(http.MethodDelete, resource, ref).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body)
	// The API server reads the query only if there is no body, so this keeps a dry run dry behind a proxy that drops the body.
	for _, stage := range opts.DryRun {
		request.Param("dryRun", stage)
	}
	return w.request(ctx, func(ctx context.Context) error { return request.Do(ctx).Error() })
}

func (c Cause) record(ctx context.Context, o *object.Object) {
	owner := ""
	if c.Owner.Name != "" {
		owner = c.Owner.Ref.String()
	}
	logr.FromContextOrDiscard(ctx).Info("Deleted", "object", o.String(), "uid", o.UID, "cause", c.Trigger, "reason", c.Reason,
		"owner", owner, "ownerUID", c.Owner.UID, "policy", c.Policy, "user", c.User)
	metrics.Deletions.WithLabelValues(string(c.Trigger)).Inc()
	metrics.PolicyDeletions.WithLabelValues(c.Policy, string(c.Trigger)).Inc()
}
