package registration

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	ownershipKind = "OwnershipPolicy"
	teardownKind  = "TeardownPolicy"
)

// series names the metrics of one policy.
type series struct{ kind, name string }

func reportReady(kind, name string, conditions []metav1.Condition) {
	ready := 0.0
	if meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReady) {
		ready = 1
	}
	metrics.PolicyReady.WithLabelValues(kind, name).Set(ready)
}

func (c *controller) reportOwnership(p *v1alpha1.OwnershipPolicy, reported map[series]bool) {
	reported[series{ownershipKind, p.Name}] = true
	reportReady(ownershipKind, p.Name, p.Status.Conditions)
	for _, state := range []policy.State{policy.Bound, policy.Pending, policy.Orphaned, policy.Kept, policy.Copied, policy.Contested, policy.Unreadable} {
		metrics.Children.WithLabelValues(p.Name, string(state)).Set(float64(c.board.Count(p.Name, state)))
	}
	paused := 0
	if prunes := c.board.Prunes(p.Name); prunes.Brake.Token != "" {
		paused = prunes.Count
	}
	metrics.PausedPrunes.WithLabelValues(p.Name).Set(float64(paused))
}

// dropMetrics removes the series of policies that have gone.
func (c *controller) dropMetrics(current map[series]bool) {
	for s := range c.reported {
		if current[s] {
			continue
		}
		metrics.PolicyReady.DeleteLabelValues(s.kind, s.name)
		if s.kind == ownershipKind {
			metrics.Children.DeletePartialMatch(prometheus.Labels{"policy": s.name})
			metrics.PausedPrunes.DeleteLabelValues(s.name)
		}
	}
	c.reported = current
}
