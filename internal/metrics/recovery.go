package metrics

import "github.com/prometheus/client_golang/prometheus"

// The leader's metrics of recovery. A volume counts once, however many policies select it.
var (
	KeptVolumes = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_kept_volumes",
		Help: "Volumes that are kept after their claims have gone, by whether they will expire (true, false).",
	}, []string{"expires"})
	KeptVolumeBytes = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_kept_volume_bytes",
		Help: "The capacity of the kept volumes, by whether they will expire (true, false).",
	}, []string{"expires"})
)
