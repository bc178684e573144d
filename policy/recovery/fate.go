package recovery

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Fate is what becomes of a claim's disk if the claim is deleted now. The zero value is a disk that stays for good.
type Fate struct {
	// Claim is NAMESPACE/NAME.
	Claim string
	// KeptFor is how long Belay keeps the disk.
	KeptFor time.Duration
	// Destroyed says that the disk goes with the claim.
	Destroyed bool
	// Protected says that the disk outlasts KeptFor, for as long as a ProtectionPolicy objects.
	Protected bool
	// Pending says that the disk is kept only if Belay sets its volume to Retain in time, which it has not been seen to do yet.
	Pending bool
}

// FateOf tells what becomes of a bound volume's disk.
func FateOf(v *Volume) Fate {
	fate := Fate{Claim: v.Claim.String(), Destroyed: v.Reclaim == corev1.PersistentVolumeReclaimDelete}
	// The object of a volume that is being deleted goes with its claim, and only a provisioned one gets a successor.
	forgotten := v.Terminating && !v.provisioned
	if v.Retained() && !v.Keep && !forgotten {
		fate.KeptFor = v.Record.Longest().KeepFor.Duration
	}
	return fate
}

// Span writes a keepFor as kubectl writes an age, such as 24h or 7d.
func Span(keepFor time.Duration) string { return duration.HumanDuration(keepFor) }
