package metrics

import "github.com/prometheus/client_golang/prometheus"

// StuckObjects is the leader's count of what has been terminating for too long.
var StuckObjects = with.NewGaugeVec(prometheus.GaugeOpts{
	Name: "belay_stuck_objects",
	Help: "Objects that have been terminating for longer than --stuck-after, by the root cause that belay why gives.",
}, []string{"cause"})
