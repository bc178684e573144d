package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/seeded"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/policy/v1alpha1"
)

// admin changes what Belay stands on, one thing at a time, and always puts it back.
type admin struct {
	cluster  *cluster.Cluster
	replicas []*service.Replica
	random   *rand.Rand
	history  *history
	done     map[string]int
}

// upset is one such change. It lasts until meanwhile returns.
type upset func(a *admin, ctx context.Context, owner cluster.CustomKind, meanwhile func()) error

var upsets = []struct {
	name string
	play upset
}{
	{"edit a policy", (*admin).editPolicy},
	{"put a policy in Audit mode", (*admin).auditPolicy},
	{"delete a policy and restore it", (*admin).deletePolicy},
	{"remove a CRD and return it", (*admin).removeDefinition},
	{"take Belay's rights and return them", (*admin).removeRights},
	{"pause a replica", (*admin).pauseReplica},
}

// work plays every upset once in each round, until storming ends. The faults may keep
// an upset from finishing for as long as they last, so its time is counted from their end.
func (a *admin) work(ctx, storming context.Context) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(storming, func() { time.AfterFunc(patience, giveUp) })()
	for {
		for _, i := range a.random.Perm(len(upsets)) {
			owner, lasts := oneOf(a.random, ownerKinds...), between(a.random, time.Second, 5*time.Second)
			if !seeded.Pause(storming, between(a.random, 2*time.Second, 12*time.Second)) {
				return nil
			}
			a.history.note(time.Now(), "admin: %s (%s)", upsets[i].name, owner.Kind)
			if err := upsets[i].play(a, ctx, owner, func() { seeded.Pause(storming, lasts) }); err != nil {
				return fmt.Errorf("%s: %w", upsets[i].name, err)
			}
			a.history.note(time.Now(), "admin: done")
			a.done[upsets[i].name]++
		}
	}
}

// change edits an object, however often the API server is away.
func (a *admin) change(ctx context.Context, obj client.Object, edit func()) error {
	return cluster.Poll(ctx, func(ctx context.Context) error { return a.cluster.Change(ctx, obj, edit) })
}

func (a *admin) awaitReady(ctx context.Context, policy client.Object) error {
	return cluster.Poll(ctx, func(ctx context.Context) error { return a.cluster.CheckReady(ctx, policy) })
}

// replace deletes an object, waits until it has gone, and creates it again.
func (a *admin) replace(ctx context.Context, obj client.Object, meanwhile func(), before func(context.Context) error) error {
	if err := cluster.Poll(ctx, func(ctx context.Context) error {
		return errors.Join(client.IgnoreNotFound(a.cluster.Client.Delete(ctx, obj)), before(ctx), a.cluster.CheckGone(ctx, obj))
	}); err != nil {
		return err
	}
	meanwhile()
	return cluster.Poll(ctx, func(ctx context.Context) error {
		return client.IgnoreAlreadyExists(a.cluster.Client.Create(ctx, obj))
	})
}

func (a *admin) editPolicy(ctx context.Context, owner cluster.CustomKind, _ func()) error {
	policy, timeout := ownershipOf(owner), between(a.random, time.Hour, 2*time.Hour).Round(time.Second)
	return a.change(ctx, policy, func() { policy.Spec.Timeout = &metav1.Duration{Duration: timeout} })
}

func (a *admin) auditPolicy(ctx context.Context, owner cluster.CustomKind, meanwhile func()) error {
	defer a.history.beginLapse(owner.Kind, true)()
	policy := ownershipOf(owner)
	if err := a.change(ctx, policy, func() { policy.Spec.Mode = v1alpha1.ModeAudit }); err != nil {
		return err
	}
	meanwhile()
	if err := a.change(ctx, policy, func() { policy.Spec.Mode = v1alpha1.ModeEnforce }); err != nil {
		return err
	}
	return a.awaitReady(ctx, policy)
}

func (a *admin) deletePolicy(ctx context.Context, owner cluster.CustomKind, meanwhile func()) error {
	defer a.history.beginLapse(owner.Kind, true)()
	policy := ownershipOf(owner)
	if err := a.replace(ctx, policy, meanwhile, func(context.Context) error { return nil }); err != nil {
		return err
	}
	return a.awaitReady(ctx, policy)
}

// removeDefinition takes the Gadgets' CRD, since Widgets are children too.
func (a *admin) removeDefinition(ctx context.Context, _ cluster.CustomKind, meanwhile func()) error {
	defer a.history.beginLapse(cluster.Gadget.Kind, false)()
	// The CRD goes only when the operators have finished with the Gadgets, and with the children of those that were deleted before.
	if err := a.replace(ctx, cluster.Gadget.CRD(), meanwhile, func(ctx context.Context) error { return finalizeAll(ctx, a.cluster) }); err != nil {
		return err
	}
	return a.awaitReady(ctx, ownershipOf(cluster.Gadget))
}

func (a *admin) removeRights(ctx context.Context, _ cluster.CustomKind, meanwhile func()) error {
	grant := func(granted bool) error {
		for _, owner := range ownerKinds {
			role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: cluster.GrantName(ownershipOf(owner))}}
			if err := a.change(ctx, role, func() { role.Labels[cluster.AggregateLabel] = fmt.Sprint(granted) }); err != nil {
				return err
			}
		}
		return nil
	}
	if err := grant(false); err != nil {
		return err
	}
	meanwhile()
	return grant(true)
}

// pauseReplica stops a process where it stands, now and then for longer than its Lease lasts.
func (a *admin) pauseReplica(ctx context.Context, _ cluster.CustomKind, meanwhile func()) error {
	replica := oneOf(a.random, a.replicas...)
	replica.Pause()
	defer replica.Resume()
	if meanwhile(); a.random.IntN(4) == 0 {
		seeded.Pause(ctx, 15*time.Second)
	}
	return nil
}

// approve approves each paused cascade after a moment, until ctx ends.
func (a *admin) approve(ctx context.Context) {
	for seeded.Pause(ctx, 2*time.Second) {
		policy := ownershipOf(cluster.Gadget)
		// If this fails, the next round tries again.
		_ = a.cluster.Change(ctx, policy, func() {
			if paused := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionPaused); paused != nil && paused.Reason == "CascadeLimit" {
				metav1.SetMetaDataAnnotation(&policy.ObjectMeta, v1alpha1.AnnotationApprovePrune, cluster.ApprovalIn(paused.Message))
			}
		})
	}
}
