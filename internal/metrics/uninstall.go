package metrics

import "github.com/prometheus/client_golang/prometheus"

// The leader's metrics of Helm uninstalls.
var (
	WaitingUninstalls = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_waiting_uninstalls",
		Help: "Helm uninstalls that wait for their dependents.",
	})
	OldestUninstallWait = with.NewGauge(prometheus.GaugeOpts{
		Name: "belay_oldest_uninstall_wait_timestamp_seconds",
		Help: "When the oldest of those waits began; 0 if there is none.",
	})
)
