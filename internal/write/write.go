// Package write is the only code that patches or deletes users' objects. Every
// request names the UID and resourceVersion that its decision was based on, so
// it fails with a conflict rather than act on an object that has changed.
package write

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// FieldManager names Belay's writes, which its own stamp webhook lets pass.
const FieldManager = "belay"

// Writer bounds the number of writes in flight. It is safe for concurrent use.
type Writer struct {
	api *kube.Client
	// protection is nil only for a command that asks about all its deletes together, before it makes any.
	protection *inventory.Inventory
	// slots are handed out in order of arrival, so a small cascade isn't stuck behind a large one.
	slots chan struct{}
}

// New returns a writer that makes at most so many requests at once.
func New(api *kube.Client, concurrency int) *Writer {
	return &Writer{api: api, slots: make(chan struct{}, concurrency)}
}

// Asking returns a writer that asks the inventory's ProtectionPolicies before each delete.
func (w *Writer) Asking(inv *inventory.Inventory) *Writer {
	other := *w
	other.protection = inv
	return &other
}

// Through returns a writer that acts through another client, such as one that impersonates a user.
// Both share one bound on the requests in flight.
func (w *Writer) Through(api *kube.Client) *Writer {
	other := *w
	other.api = api
	return &other
}

// Concurrency is the number of requests that the writer makes at once.
func (w *Writer) Concurrency() int { return cap(w.slots) }

// Result says what became of an object.
type Result struct {
	// Passed lists the resourceVersions that the object is known to have left behind.
	Passed []string
	// Patched and Deleted say that this call did so.
	Patched, Deleted bool
}

// Apply carries a decision out. That the child is gone is success. Cause is used only if the child is deleted.
//
// A child loses its finalizer before it is deleted. The other order would leave a
// moment in which a new owner's write is accepted on an object that is going.
func (w *Writer) Apply(ctx context.Context, confirmed inventory.Confirmed, cause Cause) (Result, error) {
	live, child, decision := confirmed.Live(), confirmed.Child(), confirmed.Decision()
	deleting := decision.Action == ownership.Delete
	if !decision.Changed && !deleting {
		return Result{}, nil
	}
	served, err := live.Served(child.Kind)
	if err != nil {
		return Result{}, err
	}
	// Protection is asked before the patch, so that a child which stays keeps its finalizer.
	if deleting {
		if err := confirmed.AskProtection(ctx, served.Resource); err != nil {
			return Result{}, err
		}
	}
	// A terminating child only loses its finalizer, which no policy could make wrong.
	if !child.Terminating() {
		if err := confirmed.CheckPolicies(); err != nil {
			return Result{}, err
		}
	}
	var result Result
	if decision.Changed {
		result, child, err = w.patchChild(ctx, served.Resource, confirmed)
		if !result.Patched {
			return result, err
		}
	}
	if deleting {
		result.Deleted, err = w.deleteAllowed(ctx, served.Resource, child, exactVersion(child), cause)
		if movedOn(err) {
			result.Passed = append(result.Passed, child.ResourceVersion)
		}
	}
	return result, err
}

// patchChild writes a decision's metadata and keys, and returns the child with its new resourceVersion.
func (w *Writer) patchChild(ctx context.Context, resource schema.GroupVersionResource, confirmed inventory.Confirmed) (Result, *object.Object, error) {
	child, decision := confirmed.Child(), confirmed.Decision()
	p := diff(child, decision.Want)
	if err := p.removeKeys(confirmed.Live(), child, decision.Keys); err != nil {
		return Result{}, nil, err
	}
	version, err := w.patch(ctx, resource, child, p)
	result := Result{Patched: version != ""}
	if movedOn(err) && version != child.ResourceVersion {
		result.Passed = []string{child.ResourceVersion}
	}
	patched := *child
	patched.ResourceVersion = version
	return result, &patched, err
}

// movedOn says that a write with a precondition has either changed the object, or found it changed.
func movedOn(err error) bool { return err == nil || apierrors.IsConflict(err) }

// Patch gives an object the labels, annotations, finalizers and ownerReferences of
// want, and says whether it was still there. Labels and annotations that neither has stay.
func (w *Writer) Patch(ctx context.Context, resource schema.GroupVersionResource, o, want *object.Object) (bool, error) {
	version, err := w.patch(ctx, resource, o, diff(o, want))
	return version != "", err
}

// patch returns the new resourceVersion, which is empty if the object is gone.
// It is a merge patch, since server-side apply would create a gone object again.
func (w *Writer) patch(ctx context.Context, resource schema.GroupVersionResource, o *object.Object, p *mergePatch) (string, error) {
	body, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	// Kubernetes removes a namespace through its status, so admission rules that refuse its plain updates spare that.
	if o.Kind == object.KindNamespace && o.Terminating() {
		version, err := w.send(ctx, resource, o, body, p.removesLastFinalizer(o), "status")
		if movedOn(err) {
			return version, err
		}
	}
	return w.send(ctx, resource, o, body, p.removesLastFinalizer(o))
}

func (w *Writer) send(ctx context.Context, resource schema.GroupVersionResource, o *object.Object, body []byte, last bool, subresource ...string) (string, error) {
	version := ""
	err := w.request(ctx, func(ctx context.Context) (err error) {
		if last {
			version, err = w.put(ctx, resource, o.Ref, body, subresource)
			if !refused(err) {
				return err
			}
		}
		patched, err := w.api.Metadata.Resource(resource).Namespace(o.Namespace).
			Patch(ctx, o.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: FieldManager}, subresource...)
		if err == nil {
			version = patched.ResourceVersion
		}
		return err
	})
	if err != nil && !kube.Gone(err, o.Ref) {
		return "", fmt.Errorf("patching %s: %w", o.Ref, err)
	}
	return version, nil
}

// request keeps its slot while client-go waits out a Retry-After, which slows every writer down with it.
func (w *Writer) request(ctx context.Context, do func(context.Context) error) error {
	select {
	case w.slots <- struct{}{}:
		defer func() { <-w.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return do(ctx)
}
