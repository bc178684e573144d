package diagnose

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
)

// maxTargets keeps a command short enough to read before pasting it.
const maxTargets = 20

// Shell says how a suggested command reaches the cluster that was examined.
func (o Options) Shell() change.Shell { return change.Shell{Flags: o.ClusterFlags, Belay: o.Program} }

// Commands writes operations for the cluster that was examined.
func (o Options) Commands(operations ...change.Operation) []change.Command {
	return o.Shell().Commands(operations...)
}

// targets names the first few objects, which are of one namespace.
func targets(objects []*kube.Object) []change.Target {
	return change.OnAll(objects[:min(maxTargets, len(objects))])
}

// quoted is a JSON string.
func quoted(s string) string {
	encoded, _ := json.Marshal(s) // A string always encodes.
	return string(encoded)
}

func removal(group []*kube.Object, finalizer string) change.RemoveFinalizer {
	return change.RemoveFinalizer{Targets: targets(group), Finalizer: finalizer, Position: slices.Index(group[0].Finalizers, finalizer)}
}

// force is the last resort for terminating objects of one namespace that have the same finalizers.
func (x *Examiner) force(group []*kube.Object, finalizer, leak string) Fix {
	fix := Fix{
		Risk: RiskForce, Summary: fmt.Sprintf("Remove finalizer %s from %s by force.", finalizer, names(group)),
		Cost: leak, Commands: x.Commands(removal(group, finalizer)),
	}
	if len(group) > maxTargets {
		fix.Summary += fmt.Sprintf(" This covers the first %d; ask again for the rest.", maxTargets)
	}
	return fix
}

// SetReclaimPolicy is the operation that decides whether a volume's disk outlives its claim.
func SetReclaimPolicy(volume change.Target, policy corev1.PersistentVolumeReclaimPolicy) change.Patch {
	return change.Patch{Target: volume, Body: `{"spec":{"persistentVolumeReclaimPolicy":` + quoted(string(policy)) + `}}`}
}
