// Package metrics declares every Prometheus metric that Belay exports. Label
// values come from fixed sets or are policy names, whose number is limited.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

var with = promauto.With(crmetrics.Registry)

// Metrics of every replica.
var (
	Admissions = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_admissions_total",
		Help: "Admission reviews answered, by webhook and result (allowed, patched, denied, error).",
	}, []string{"webhook", "result"})

	AdmissionDuration = with.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "belay_admission_duration_seconds",
		Help:    "Time to answer an admission review.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
	}, []string{"webhook"})

	CertificateExpiry = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_certificate_expiry_timestamp_seconds",
		Help: "When the certificate that this replica serves expires.",
	})

	CertificateReady = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_certificate_ready",
		Help: "1 if the serving certificate is loaded and its cert-manager Certificate, if it has one, is Ready.",
	})
)

// Metrics of the leader.
var (
	Children = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_children",
		Help: "Children by policy and state (bound, scheduled, pending, orphaned, kept, copied, contested, unreadable).",
	}, []string{"policy", "state"})

	Cascades = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_cascades_total",
		Help: "Cascades ended, by result (completed, timeout).",
	}, []string{"result"})

	CascadeDuration = with.NewHistogram(prometheus.HistogramOpts{
		Name:    "belay_cascade_duration_seconds",
		Help:    "Time from a cascade's first write to its end.",
		Buckets: prometheus.ExponentialBuckets(0.05, 4, 10),
	})

	Deletions = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_deletions_total",
		Help: "Objects deleted, by reason (cascade, prune, teardown).",
	}, []string{"reason"})

	HeldNamespaces = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_held_namespaces",
		Help: "Terminating namespaces that are held now.",
	})

	OldestHold = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_oldest_hold_timestamp_seconds",
		Help: "When the deletion of the longest-held namespace began; 0 if none is held.",
	})

	Timeouts = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_timeouts_total",
		Help: "Waits that Belay gave up, by operation (cascade, teardown).",
	}, []string{"operation"})

	PausedPrunes = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_paused_prunes",
		Help: "Prunes that wait for approval, by policy.",
	}, []string{"policy"})

	PolicyReady = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_policy_ready",
		Help: "1 if the policy is in force.",
	}, []string{"kind", "policy"})

	PolicyDegraded = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_policy_degraded",
		Help: "1 if part of the policy's work fails, as its Degraded condition explains.",
	}, []string{"kind", "policy"})
)

// Counters start at zero, because increase() misses a series' first sample.
func init() {
	for _, result := range []string{"completed", "timeout"} {
		Cascades.WithLabelValues(result)
	}
	for _, reason := range []string{"cascade", "prune", "teardown"} {
		Deletions.WithLabelValues(reason)
	}
	for _, operation := range []string{"cascade", "teardown"} {
		Timeouts.WithLabelValues(operation)
	}
}
