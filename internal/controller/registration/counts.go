package registration

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// count sets a policy's counts, its Paused condition and their metrics, and says when to come back.
// What the previous leader wrote stays until this one has examined all children, which complete tells.
func (h ownershipHandler) count(p *v1alpha1.OwnershipPolicy, t *tracked, complete func() bool) (again time.Duration) {
	status, now := &p.Status, h.clock.Now()
	if status.Children == nil {
		status.Children, t.counted = &v1alpha1.ChildCounts{}, now
	} else if t.counted.IsZero() && complete() {
		t.counted = now
	}
	for state, count := range byState(status.Children) {
		if !t.counted.IsZero() {
			*count = h.store.Count(p.Name, state)
		}
		metrics.Children.WithLabelValues(p.Name, string(state)).Set(float64(*count))
	}

	prunes, cascades := h.store.Prunes(p.Name), h.store.Cascades(p.Name)
	condition, unweighed := paused(prunes.Brake, cascades.Brake, p.Generation), weighPrunes-now.Sub(t.counted)
	if t.counted.IsZero() {
		again, unweighed = shortestPoll, shortestPoll
	}
	if unweighed > 0 && condition.Status == metav1.ConditionFalse && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionPaused) {
		return unweighed
	}
	status.Children.Prunable = int32(prunes.Count)
	meta.SetStatusCondition(&status.Conditions, condition)
	metrics.PausedPrunes.WithLabelValues(p.Name).Set(braked(prunes))
	metrics.PausedCascades.WithLabelValues(p.Name).Set(braked(cascades))
	return again
}

func byState(counts *v1alpha1.ChildCounts) map[ownership.State]*int32 {
	return map[ownership.State]*int32{
		ownership.Bound: &counts.Bound, ownership.Scheduled: &counts.Scheduled, ownership.Pending: &counts.Pending, ownership.Orphaned: &counts.Orphaned,
		ownership.Kept: &counts.Kept, ownership.Copied: &counts.Copied, ownership.Contested: &counts.Contested, ownership.Unreadable: &counts.Unreadable,
	}
}

func paused(prunes, cascades ownership.Brake, generation int64) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionPaused, ObservedGeneration: generation, Status: metav1.ConditionTrue}
	var messages []string
	for _, brake := range []ownership.Brake{cascades, prunes} {
		if brake.Token != "" {
			messages = append(messages, brake.Message)
		}
	}
	switch condition.Message = strings.Join(messages, "; "); {
	case cascades.Token != "":
		condition.Reason = "CascadeLimit"
	case prunes.Token == "":
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "NotPaused", "nothing waits for approval"
	case prunes.Unapproved:
		condition.Reason = "CascadeNotApproved"
	case prunes.Undefined:
		condition.Reason = "DefinitionRemoved"
	default:
		condition.Reason = "PruneLimit"
	}
	return condition
}

func braked(deletions report.Prunes) float64 {
	if deletions.Brake.Token == "" {
		return 0
	}
	return float64(deletions.Count)
}

// startCounters gives a policy's counters a first sample of zero, without which increase() would miss the first deletion.
func startCounters(name string) {
	for _, reason := range []string{"cascade", "prune"} {
		metrics.PolicyDeletions.WithLabelValues(name, reason)
	}
	for _, result := range []string{"completed", "timeout"} {
		metrics.PolicyCascades.WithLabelValues(name, result)
	}
}

func (ownershipHandler) forget(name string) {
	own := prometheus.Labels{"policy": name}
	metrics.Children.DeletePartialMatch(own)
	metrics.PausedPrunes.DeletePartialMatch(own)
	metrics.PausedCascades.DeletePartialMatch(own)
	metrics.PolicyCascades.DeletePartialMatch(own)
	// A TeardownPolicy of the same name has a series of this metric too.
	metrics.PolicyDeletions.DeleteLabelValues(name, "cascade")
	metrics.PolicyDeletions.DeleteLabelValues(name, "prune")
}
