package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// ErrReinstalled says that a record's deletes are cancelled, because its release has been installed again.
var ErrReinstalled = errors.New("the release has been installed again")

// FinishUninstall makes a record's deferred deletes, and then removes the record. It confirms each with the
// API server just before it is made. A delete that fails keeps the record, and doesn't stop the others.
func (w *Writer) FinishUninstall(ctx context.Context, r *deferral.Record, reason string) error {
	var failed []error
	for _, d := range deferral.InOrder(r) {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return w.deleteDeferred(ctx, r, d, reason) })
		if errors.Is(err, ErrReinstalled) {
			return cmp.Or(w.RemoveRecord(ctx, r), err)
		}
		failed = append(failed, err)
	}
	if err := cmp.Or(failed...); err != nil {
		return err
	}
	return w.RemoveRecord(ctx, r)
}

func (w *Writer) deleteDeferred(ctx context.Context, r *deferral.Record, d v1alpha1.DeferredDelete, reason string) error {
	resource := deferral.ResourceOf(d.ResourceReference)
	live, err := w.api.Get(ctx, resource, deferral.Ref(d.ObjectReference))
	if !deferral.Belongs(r, d, live) {
		return w.api.IgnoreUndefined(ctx, resource, err)
	}
	// Deleting the record is how a person cancels it.
	if stored, err := w.api.Get(ctx, deferral.Resource, recordRef(r)); stored == nil || stored.UID != r.UID {
		return err
	}
	if reinstalled, err := deferral.Reinstalled(ctx, w.api, r); err != nil {
		return err
	} else if reinstalled {
		return ErrReinstalled
	}
	opts := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion},
		PropagationPolicy: new(cmp.Or(d.PropagationPolicy, metav1.DeletePropagationBackground)),
	}
	_, err = w.delete(ctx, resource, live, opts, Cause{
		Trigger: Teardown, Reason: fmt.Sprintf("Helm release %s/%s is uninstalled, and %s", r.Spec.Release.Namespace, r.Spec.Release.Name, reason),
		Owner: policy.Mark{Ref: recordRef(r), UID: r.UID}, Policy: cmp.Or(r.Spec.Policies...), User: d.User,
	})
	return err
}

// RemoveRecord removes a record, unless a delete has been added to it since it was read.
func (w *Writer) RemoveRecord(ctx context.Context, r *deferral.Record) error {
	return client.IgnoreNotFound(w.request(ctx, func(ctx context.Context) error {
		return w.api.Metadata.Resource(deferral.Resource).Delete(ctx, r.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &r.UID, ResourceVersion: &r.ResourceVersion}})
	}))
}

func recordRef(r *deferral.Record) policy.Ref {
	return policy.Ref{Kind: deferral.Kind.GroupKind(), Name: r.Name}
}
