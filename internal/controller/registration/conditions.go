package registration

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// The reasons of a Ready condition that is false.
const (
	reasonInvalid       = "Invalid"
	reasonNotServed     = "KindNotServed"
	reasonForbidden     = "MissingPermission"
	reasonUnreadable    = "KindUnreadable"
	reasonNotRegistered = "WebhookNotCalled"
	reasonDeleting      = "Releasing"
	reasonSyncing       = "Syncing"
)

// longestMessage keeps a condition readable, and far below the API server's limit.
const longestMessage = 4000

// The first of these that applies is the condition's reason.
var reasons = []string{reasonDeleting, reasonInvalid, reasonNotServed, reasonForbidden, reasonUnreadable, reasonNotRegistered, reasonSyncing}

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
	case errors.Is(err, object.ErrNotServed):
		f.add(reasonNotServed, policykind.ExplainNotServed(kind))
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
		ready.Message = fmt.Sprintf("%.*s", longestMessage, strings.Join(messages, "; "))
	}
	// Kinds are listed again after a restart, or when another policy needs a new key. A policy that was in force stays so meanwhile.
	was := meta.FindStatusCondition(*conditions, v1alpha1.ConditionReady)
	if ready.Reason != reasonSyncing || was == nil || was.Status != metav1.ConditionTrue || was.ObservedGeneration != generation {
		meta.SetStatusCondition(conditions, ready)
	}
}

// degraded makes the condition that quotes the first few of a policy's problems.
func degraded(problems []report.Problem, generation int64) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionDegraded, ObservedGeneration: generation, Status: metav1.ConditionFalse, Reason: "NoProblems", Message: "nothing is known to fail"}
	if len(problems) == 0 {
		return condition
	}
	const quoted = 3
	var messages []string
	for _, problem := range problems[:min(len(problems), quoted)] {
		messages = append(messages, problem.Message)
	}
	if more := len(problems) - quoted; more > 0 {
		messages = append(messages, fmt.Sprintf("and %d more", more))
	}
	condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, problems[0].Reason, fmt.Sprintf("%.*s", longestMessage, strings.Join(messages, "; "))
	return condition
}

func oneIfTrue(conditions []metav1.Condition, conditionType string) float64 {
	if meta.IsStatusConditionTrue(conditions, conditionType) {
		return 1
	}
	return 0
}
