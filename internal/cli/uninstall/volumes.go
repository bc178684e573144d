package uninstall

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
)

// volumes is what RecoveryPolicies have left on PersistentVolumes.
type volumes struct {
	// bound has those that get their reclaim policy back.
	bound []*kube.Object
	// shared tells of those among them that stay at Retain, since another volume names the disk.
	shared []string
	// kept has those whose claims have gone, and leaving those whose claims are going. Both stay as they are.
	kept    []*kept.Disk
	leaving []string
}

// sortVolumes reads the volumes that have a record, and sorts them by what becomes of them.
func sortVolumes(ctx context.Context, c *kube.Reader) (found volumes, _ error) {
	recorded, err := kept.Volumes(ctx, c)
	if err != nil {
		return found, err
	}
	staying := map[types.UID]bool{}
	claimKind, _ := c.Kind(object.KindClaim)
	namespaceKind, _ := c.Kind(object.KindNamespace)
	objects, failures := c.List(ctx, kube.Query{Kinds: []kube.Kind{claimKind, namespaceKind}})
	if len(failures) > 0 {
		return found, failures[0].Err
	}
	terminating := map[string]bool{}
	for _, o := range objects {
		if o.Kind.GroupKind == object.KindNamespace {
			terminating[o.Name] = o.Terminating()
		} else {
			staying[o.UID] = !o.Terminating()
		}
	}
	volumeKind, _ := c.Kind(object.KindVolume)
	var sharers kept.Sharers
	for i := range recorded {
		pv := &recorded[i]
		v := recovery.NewVolume(pv, nil)
		switch disk := kept.Describe(pv, nil, time.Now()); {
		case disk != nil:
			found.kept = append(found.kept, disk)
		case v.Fault != nil || v.Unclaimed():
			// Only a record of Belay's own says that the volume once had reclaim policy Delete.
		case staying[v.Claim.UID] && !terminating[v.Claim.Namespace]:
			found.bound = append(found.bound, kube.NewObject(volumeKind, corev1.SchemeGroupVersion.Version, &pv.ObjectMeta))
			other, err := sharers.Of(ctx, c, pv)
			if err != nil {
				return found, err
			}
			if other != nil && v.Retained() {
				found.shared = append(found.shared, "pv/"+pv.Name+" at Retain, since "+other.AsSharer())
			}
		default:
			found.leaving = append(found.leaving, pv.Name)
		}
	}
	return found, nil
}

// giveBack decides a volume again on live reads, as the service would with no policy left.
func (u *uninstaller) giveBack(ctx context.Context, o *kube.Object) error {
	pv, err := kube.Whole[corev1.PersistentVolume](ctx, u.client, o.Ref())
	if kube.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	d, err := kept.Decide(ctx, u.client, &u.sharers, &recovery.Set{}, pv)
	if d.Action != recovery.GiveBack {
		return err
	}
	// A running service gives volumes back too. The next pass sees what is left.
	if err := u.writer.GiveBackVolume(ctx, pv, d.Reclaim); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// printLeft lists the disks that stay for good.
func (v volumes) printLeft(p *display.Printer) {
	left := len(v.kept) + len(v.leaving)
	if left == 0 {
		return
	}
	p.Line(display.Yellow.Text("%s, and will no longer expire. belay restore and belay purge work without the service:", display.Count(left, "kept disk stays", "kept disks stay")))
	for _, d := range v.kept {
		p.Linef("  pv/%s (%s), of claim %s", d.Volume, d.Size.String(), d.Name())
	}
	for _, name := range v.leaving {
		p.Linef("  pv/%s, whose claim is being deleted", name)
	}
}
