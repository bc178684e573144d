package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// The reasons of a Ready condition that is false.
const (
	reasonInvalid       = "Invalid"
	reasonNotServed     = "KindNotServed"
	reasonForbidden     = "MissingPermission"
	reasonUnreadable    = "KindUnreadable"
	reasonNotRegistered = "WebhookNotCalled"
	reasonReleasing     = "Releasing"
	reasonSyncing       = "Syncing"
)

// The first of these that applies is the condition's reason.
var reasons = []string{reasonReleasing, reasonInvalid, reasonNotServed, reasonForbidden, reasonUnreadable, reasonNotRegistered, reasonSyncing}

// findings collects, by reason, what keeps a policy from being in force.
type findings map[string][]string

func (f findings) add(reason, message string) {
	if message != "" && !slices.Contains(f[reason], message) {
		f[reason] = append(f[reason], message)
	}
}

func (f findings) addError(reason string, err error) {
	if err != nil {
		f.add(reason, err.Error())
	}
}

func (f findings) addKind(kind schema.GroupKind, err error) {
	reason := reasonUnreadable
	switch {
	case err == nil:
		return
	case errors.Is(err, policy.ErrNotServed):
		f.add(reasonNotServed, fmt.Sprintf("%s is not served; install its CRD, or check the group and kind", kind))
		return
	case errors.Is(err, inventory.ErrSyncing):
		reason = reasonSyncing
	case apierrors.IsForbidden(err):
		reason = reasonForbidden
	}
	f.add(reason, fmt.Sprintf("%s: %v", kind, err))
}

// settled says whether an event will tell of the next change. Rights and errors change without one.
func (f findings) settled() bool {
	return len(f[reasonForbidden])+len(f[reasonUnreadable])+len(f[reasonSyncing]) == 0
}

func (f findings) setReady(conditions *[]metav1.Condition, generation int64, audit bool) {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, ObservedGeneration: generation, Status: metav1.ConditionTrue, Reason: "Enforcing", Message: "the policy is in force"}
	if audit {
		ready.Reason, ready.Message = "Auditing", "the policy reports, and changes nothing"
	}
	var messages []string
	for _, reason := range reasons {
		// Syncing follows from any other cause, and would only bury it.
		if len(f[reason]) == 0 || reason == reasonSyncing && len(messages) > 0 {
			continue
		}
		if len(messages) == 0 {
			ready.Status, ready.Reason = metav1.ConditionFalse, reason
		}
		messages = append(messages, f[reason]...)
		ready.Message = fmt.Sprintf("%.4000s", strings.Join(messages, "; "))
	}
	// A restart, or another policy's new key, has kinds listed again while this one stays in force.
	was := meta.FindStatusCondition(*conditions, v1alpha1.ConditionReady)
	if ready.Reason != reasonSyncing || was == nil || was.Status != metav1.ConditionTrue || was.ObservedGeneration != generation {
		meta.SetStatusCondition(conditions, ready)
	}
}

func (c *controller) writeStatus(ctx context.Context, stored, next client.Object) error {
	if equality.Semantic.DeepEqual(stored, next) {
		return nil
	}
	return c.client.Status().Patch(ctx, next, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{}))
}
