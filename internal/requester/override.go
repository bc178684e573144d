package requester

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// RecordOverride notes that a user's delete of the target overrides protection, for each owner that goes with it.
// When the garbage collector comes to their dependents, those owners and their labels have gone.
func (e *Events) RecordOverride(ctx context.Context, target *object.Object, user string, owners []types.UID) error {
	return e.writeOverride(ctx, target, user, fmt.Sprintf("%s overrides the protection of what goes with %s", user, target.Ref), owners)
}

// RenewOverride writes those notes again, which puts off their expiry.
func (e *Events) RenewOverride(ctx context.Context, target *object.Object, owners []types.UID) error {
	return e.writeOverride(ctx, target, "", fmt.Sprintf("%s is still terminating, and the protection of what goes with it stays overridden", target.Ref), owners)
}

func (e *Events) writeOverride(ctx context.Context, target *object.Object, user, message string, owners []types.UID) error {
	const concurrentWrites = 8
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	for _, owner := range owners {
		writes.Go(func() error {
			return e.write(ctx, overrideName(owner), user, "OverrideRequested", message)
		})
	}
	if err := writes.Wait(); err != nil {
		return fmt.Errorf("recording the override of %s: %w", target.Ref, err)
	}
	return nil
}

// Overridden says whether [Events.RecordOverride] has noted an owner. Namespace is Belay's own, if it has one.
func Overridden(ctx context.Context, api *kube.Client, namespace string, owner types.UID) (bool, error) {
	// An ownerReference may have any text for a UID, and no object has one that is unfit for a name.
	if len(validation.IsDNS1123Subdomain(overrideName(owner))) > 0 {
		return false, nil
	}
	ref := object.Ref{Kind: schema.GroupKind{Kind: "Event"}, Namespace: cmp.Or(namespace, metav1.NamespaceSystem), Name: overrideName(owner)}
	event, err := api.Get(ctx, corev1.SchemeGroupVersion.WithResource("events"), ref)
	return event != nil, err
}

func overrideName(owner types.UID) string { return "override-" + string(owner) }
