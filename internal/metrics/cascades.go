package metrics

import "github.com/prometheus/client_golang/prometheus"

// Metrics of the leader that tell policies apart.
var (
	PolicyDeletions = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_policy_deletions_total",
		Help: "Objects deleted, by policy and reason (cascade, prune, teardown).",
	}, []string{"policy", "reason"})

	PolicyCascades = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_policy_cascades_total",
		Help: "Cascades ended, by policy and result (completed, timeout).",
	}, []string{"policy", "result"})

	PausedCascades = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_paused_cascades",
		Help: "Owners whose cascades wait for approval, by policy.",
	}, []string{"policy"})
)
