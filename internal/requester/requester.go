// Package requester carries the name of the user who deleted an owner from the
// replica that took the admission review to the leader that runs the cascade.
//
// The API server gives that name only in the review, and a webhook can't change
// an object that is being deleted. So the replica writes an Event into Belay's
// own namespace, where tenants can neither forge nor read one, and which the API
// server expires by itself. The name is for the record, and never decides anything.
//
// An override of protection is carried to the garbage collector's deletes in the same way.
package requester

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

const (
	annotationUser = "belay.dev/requested-by"
	component      = "belay"
	// A request that Belay admits may still be refused by another webhook. One that
	// is further than this from the owner's deletionTimestamp is not what deleted it.
	window = 15 * time.Second
	// Nothing waits longer than this for a name.
	patience = 2 * time.Second
)

// Events keeps one Event for each owner whose deletion was asked for. It is safe for concurrent use.
type Events struct {
	client    metadata.ResourceInterface
	namespace string
}

// New keeps the Events in Belay's namespace or, where Belay runs outside the cluster, in kube-system.
func New(api *kube.Client, namespace string) *Events {
	namespace = cmp.Or(namespace, metav1.NamespaceSystem)
	return &Events{api.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("events")).Namespace(namespace), namespace}
}

// Record notes, just before an owner is deleted, at whose request that is. It replaces any earlier note.
func (e *Events) Record(ctx context.Context, owner *object.Object, user string) error {
	if err := e.write(ctx, eventName(owner), user, "DeletionRequested", fmt.Sprintf("%s is to be deleted at the request of %s", owner.Ref, user)); err != nil {
		return fmt.Errorf("recording who deletes %s: %w", owner.Ref, err)
	}
	return nil
}

func (e *Events) write(ctx context.Context, name, user, reason, message string) error {
	now := metav1.Now()
	event, err := json.Marshal(corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{annotationUser: user}},
		// An Event must be about an object in its own namespace, so it is addressed to the leader's Lease.
		InvolvedObject: corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: e.namespace, Name: component},
		Type:           corev1.EventTypeNormal,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: component},
		FirstTimestamp: now,
		LastTimestamp:  now,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err = e.client.Patch(ctx, name, types.ApplyPatchType, event, metav1.PatchOptions{FieldManager: component, Force: new(true)})
	return err
}

// Of returns the user whose request began an owner's deletion, or an empty string
// if that isn't known. The owner must be in a state that has its deletionTimestamp.
func (e *Events) Of(ctx context.Context, owner *object.Object) (string, error) {
	if !owner.Terminating() {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	event, err := e.client.Get(ctx, eventName(owner), metav1.GetOptions{})
	switch {
	case kube.Gone(err, object.Ref{Name: eventName(owner)}):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("reading who deleted %s: %w", owner.Ref, err)
	}
	// The API server wrote both times, so the replicas' clocks play no part.
	for _, write := range event.ManagedFields {
		if write.Manager == component && write.Time != nil && owner.Deleted.Sub(write.Time.Time).Abs() <= window {
			return event.Annotations[annotationUser], nil
		}
	}
	return "", nil
}

func eventName(owner *object.Object) string { return "deletion-" + string(owner.UID) }
