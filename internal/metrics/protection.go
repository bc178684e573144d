package metrics

import "github.com/prometheus/client_golang/prometheus"

// Metrics of protection and of Helm uninstalls. Every replica counts its own refusals; the rest are the leader's.
var (
	ProtectionRefusals = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_protection_refusals_total",
		Help: "Deletes that a ProtectionPolicy objected to, by policy and result (refused, held, audited).",
	}, []string{"policy", "result"})
	ProtectedObjects = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_protected_objects",
		Help: "Objects that a ProtectionPolicy protects now.",
	}, []string{"policy"})
	UnresolvedDependents = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_unresolved_dependents",
		Help: "Dependents that lack a name or a namespace which a ProtectionPolicy reads.",
	}, []string{"policy"})
	DeferredDeletes = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_deferred_deletes",
		Help: "Deletes of Helm uninstalls that Belay has yet to make.",
	})
	OldestDeferral = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_oldest_deferral_timestamp_seconds",
		Help: "When the oldest uninstall with deferred deletes began; 0 if there is none.",
	})
)
