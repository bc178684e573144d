package kept

import (
	"context"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy"
)

// markProtected takes the expiry from the disks that a ProtectionPolicy keeps.
func markProtected(ctx context.Context, c *kube.Reader, disks []*Disk) {
	expiring := slices.DeleteFunc(slices.Clone(disks), func(d *Disk) bool { return d.Until.IsZero() })
	if len(expiring) == 0 {
		return
	}
	w, err := world.Load(ctx, c, func(in *policy.Input) { *in = policy.Input{Namespace: in.Namespace, Protection: in.Protection} })
	if err != nil {
		return
	}
	for _, d := range expiring {
		if refusal, _ := w.CheckDisk(d.Object, d.Record, c.Now()); refusal != nil && refusal.Blind == nil {
			d.Until, d.Reason = time.Time{}, fmt.Sprintf("ProtectionPolicy %s protects %s", refusal.Policy, refusal.Object.Ref)
		}
	}
}
