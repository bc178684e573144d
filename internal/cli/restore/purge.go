package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// PurgeItem is one disk of a purge.
type PurgeItem struct {
	*kept.Disk
	// Spared says why the disk is not destroyed. It is empty if it is.
	Spared string `json:"spared,omitempty"`
}

// Purge is the destruction of kept disks before their time.
type Purge struct {
	Items []*PurgeItem `json:"items"`

	selection Selection
	client    *kube.Reader
	world     *world.World
	sharers   *kept.Sharers
}

// NewPurge finds the selected disks, and which of them may be destroyed. It changes nothing.
func NewPurge(ctx context.Context, c *kube.Reader, s Selection) (*Purge, error) {
	p := &Purge{Items: []*PurgeItem{}, selection: s, client: c, sharers: &kept.Sharers{}}
	disks, err := s.list(ctx, c)
	if err != nil || len(disks) == 0 {
		return p, cmp.Or(err, s.notFound())
	}
	if err := p.loadPolicies(ctx); err != nil {
		return nil, err
	}
	for _, d := range disks {
		spared, err := p.objection(ctx, d)
		if err != nil {
			return nil, err
		}
		p.Items = append(p.Items, &PurgeItem{Disk: d, Spared: spared})
	}
	return p, nil
}

func (p *Purge) loadPolicies(ctx context.Context) (err error) {
	if p.world, err = world.Load(ctx, p.client, nil); err != nil {
		return err
	}
	if p.world.Unsure != nil {
		return fmt.Errorf("it is not known what is protected: %w", p.world.Unsure)
	}
	return nil
}

// objection says why a disk may not be destroyed, or is empty.
func (p *Purge) objection(ctx context.Context, d *kept.Disk) (string, error) {
	v := recovery.NewVolume(d.Object, nil)
	switch {
	case v.Keep:
		return v.WhyKept(), nil
	case v.Phase != corev1.VolumeReleased || v.Claim.UID == "":
		return "it waits for a claim, and Kubernetes destroys only a released volume; finish: belay restore pv/" + d.Volume, nil
	case v.Terminating:
		return "its PersistentVolume is being deleted, so its provisioner may not act on it", nil
	case d.Fault != nil && p.selection.Volume == "":
		return fmt.Sprintf("%s; if you are sure: belay purge pv/%s", d.Fault, d.Volume), nil
	}
	claim, err := readClaim(ctx, p.client, v.Claim.NamespacedName)
	if err != nil {
		return "", err
	}
	if claim != nil && claim.Spec.VolumeName == d.Volume {
		return fmt.Sprintf("claim %s asks for it", v.Claim.NamespacedName), nil
	}
	other, err := p.sharers.Of(ctx, p.client, d.Object)
	if err != nil {
		return "", err
	}
	if other != nil {
		return fmt.Sprintf("%s; to remove this volume and leave the disk: kubectl delete pv/%s", other.AsSharer(), d.Volume), nil
	}
	refusal, err := p.world.CheckDisk(d.Object, d.Record, time.Now())
	if refusal == nil {
		return "", err
	}
	return fmt.Sprintf("ProtectionPolicy %s protects %s; to destroy it all the same: kubectl label pv/%s %s=true",
		refusal.Policy, refusal.Object.Ref, d.Volume, v1alpha1.LabelAllowDelete), nil
}

// Due lists the disks that will be destroyed.
func (p *Purge) Due() (due []*kept.Disk) {
	for _, item := range p.Items {
		if item.Spared == "" {
			due = append(due, item.Disk)
		}
	}
	return due
}

// Print shows the disks, and what will be done with each.
func (p *Purge) Print(out *display.Printer) {
	if len(p.Items) == 0 {
		out.Linef("No disk is kept in %s.", where(p.selection.Namespace))
		return
	}
	var disks []*kept.Disk
	for _, item := range p.Items {
		disks = append(disks, item.Disk)
	}
	printDisks(out, disks)
	for _, item := range p.Items {
		if item.Spared == "" {
			out.Line(display.Red.Text("%s (%s): destroy the disk, for good", item.Name(), item.Volume))
		} else {
			out.Linef("%s (%s): stays: %s", item.Name(), item.Volume, item.Spared)
		}
	}
}

// Run destroys the disks, and waits at most so long for each volume to go. It fails if any selected disk is left.
func (p *Purge) Run(ctx context.Context, timeout time.Duration, out *display.Printer) error {
	due := p.Due()
	if len(due) > 0 {
		// The question may have been open for a long time.
		p.sharers = &kept.Sharers{}
		if err := p.loadPolicies(ctx); err != nil {
			return err
		}
	}
	writer := write.New(p.client.API, concurrency)
	failed := each(due, out, func(d *kept.Disk) (string, error) {
		if err := p.destroy(ctx, writer, d, timeout); err != nil {
			return "", fmt.Errorf("volume %s: %w", d.Volume, err)
		}
		return fmt.Sprintf("Destroyed the disk of claim %s (volume %s).", d.Name(), d.Volume), nil
	})
	if left := failed + len(p.Items) - len(due); left > 0 {
		return cmp.Or(ctx.Err(), fmt.Errorf("%s left", display.Count(left, "disk is", "disks are")))
	}
	return out.Err()
}

func (p *Purge) destroy(ctx context.Context, writer *write.Writer, agreed *kept.Disk, timeout time.Duration) error {
	err := wait.PollUntilContextTimeout(ctx, pollEvery, timeout, true, func(context.Context) (bool, error) {
		pv, err := readVolume(ctx, p.client, agreed.Volume)
		if err != nil {
			return false, err
		}
		if pv == nil || pv.UID != agreed.Object.UID {
			return true, nil
		}
		if pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != agreed.Object.Spec.ClaimRef.UID {
			return false, errors.New("it has been restored meanwhile")
		}
		if pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete || pv.Status.Phase == corev1.VolumeBound {
			// It waits for its provisioner, or for Kubernetes to release it.
			return false, nil
		}
		d := kept.Describe(pv, nil, time.Now())
		if d == nil {
			return false, errors.New("it is no longer one that Belay keeps")
		}
		if spared, err := p.objection(ctx, d); spared != "" || err != nil {
			return false, cmp.Or(err, errors.New(spared))
		}
		if err := writer.DestroyDisk(ctx, pv, write.Cause{Trigger: write.Request, Reason: "belay purge was run"}); !apierrors.IsConflict(err) {
			return false, err
		}
		return false, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("after %s its provisioner has not destroyed it; see: kubectl describe pv/%s", timeout, agreed.Volume)
	}
	return err
}
