package metrics

import "github.com/prometheus/client_golang/prometheus"

// Metrics of protection. Every replica counts its own refusals; the rest are the leader's.
var (
	ProtectionRefusals = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_protection_refusals_total",
		Help: "Deletes that a ProtectionPolicy objected to, by policy and result (refused, held, audited).",
	}, []string{"policy", "result"})
	ProtectionOverrides = with.NewCounterVec(prometheus.CounterOpts{
		Name: "belay_protection_overrides_total",
		Help: "Deletes that a ProtectionPolicy would have refused, and that passed by the label belay.dev/allow-delete.",
	}, []string{"policy"})
	ProtectedObjects = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_protected_objects",
		Help: "Objects that a ProtectionPolicy protects now.",
	}, []string{"policy"})
	UnresolvedDependents = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_unresolved_dependents",
		Help: "Dependents that lack a name or a namespace which a ProtectionPolicy reads.",
	}, []string{"policy"})
)
