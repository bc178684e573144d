package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
)

const (
	concurrency = 8
	pollEvery   = 200 * time.Millisecond
)

// Run restores the claims that can be, and waits at most so long for each to be bound. It fails if any is left.
func (p *Plan) Run(ctx context.Context, timeout time.Duration, out *display.Printer) error {
	writer := write.New(p.client.API, concurrency)
	var due []*Item
	for _, item := range p.Items {
		if item.Action == Create || item.Action == Swap {
			due = append(due, item)
		}
	}
	// The question may have been open for a long time.
	sharers := &kept.Sharers{}
	failed := each(due, out, func(item *Item) (string, error) {
		r := &restorer{Item: item, client: p.client, writer: writer, sharers: sharers}
		if err := r.run(ctx, timeout); err != nil {
			return "", fmt.Errorf("%s is not restored: %w", item.target(), err)
		}
		return fmt.Sprintf("Restored claim %s on volume %s.", item.target(), item.Volume), nil
	})
	if left := failed + p.Count(Blocked); left > 0 {
		return cmp.Or(ctx.Err(), fmt.Errorf("%s not restored; mend the cause and run this again", display.Count(left, "disk is", "disks are")))
	}
	return out.Err()
}

// each acts on several items at once, prints each outcome, and counts the failures.
func each[T any](items []T, out *display.Printer, act func(T) (string, error)) (failed int) {
	var (
		mu    sync.Mutex
		group errgroup.Group
	)
	group.SetLimit(concurrency)
	for _, item := range items {
		group.Go(func() error {
			outcome, err := act(item)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failed++
				out.Line(display.Red.Text("%s", err))
			} else {
				out.Line(display.Green.Text("%s", outcome))
			}
			return nil
		})
	}
	_ = group.Wait()
	return failed
}

// restorer brings one claim back. It reserves the volume first, which can't succeed once the volume has expired
// and keeps it from expiring later. If a GitOps tool then makes the claim first, that claim gets the volume.
type restorer struct {
	*Item
	client  *kube.Reader
	writer  *write.Writer
	sharers *kept.Sharers
	// awaited is what the last step was waiting for.
	awaited string
}

func (r *restorer) run(ctx context.Context, timeout time.Duration) error {
	other, err := r.sharers.Of(ctx, r.client, r.Object)
	if err != nil {
		return err
	}
	if other != nil {
		return errors.New(sharedWith(other))
	}
	if err := r.ensureNamespace(ctx); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, pollEvery, timeout, true, func(context.Context) (bool, error) {
		done, err := r.step(ctx)
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return false, nil
		}
		return done, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("after %s it still waits for %s", timeout, r.awaited)
	}
	return err
}

func (r *restorer) ensureNamespace(ctx context.Context) error {
	namespace, err := readNamespace(ctx, r.client, r.Namespace)
	if namespace != nil || err != nil {
		return err
	}
	if err := r.writer.CreateNamespace(ctx, r.Record.NewNamespace()); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// step looks at the volume and the claim, makes the next change, and says whether the two are bound.
func (r *restorer) step(ctx context.Context) (bool, error) {
	pv, err := readVolume(ctx, r.client, r.Volume)
	if err != nil {
		return false, err
	}
	if pv == nil || pv.UID != r.Object.UID {
		return false, errors.New("its volume has gone")
	}
	claim, err := readClaim(ctx, r.client, r.target())
	if err != nil {
		return false, err
	}
	v := recovery.NewVolume(pv, nil)
	forTarget := v.Claim.NamespacedName == r.target()
	reserved := forTarget && v.Claim.UID == ""
	r.awaited = "Kubernetes to bind the claim"
	switch {
	case boundTo(pv, claim):
		return claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil, nil
	case !v.Unclaimed() && (forTarget || v.Claim == recovery.NewVolume(r.Object, nil).Claim):
		// The claim that had it has just gone.
		return false, nil
	case !v.Unclaimed():
		return false, fmt.Errorf("its volume is now bound to claim %s", v.Claim.NamespacedName)
	case v.Reclaim != corev1.PersistentVolumeReclaimRetain:
		return false, errors.New("its volume has expired, and the disk is being destroyed")
	case !reserved:
		return false, r.reserve(ctx, pv, claim)
	case pv.Status.Phase != corev1.VolumeAvailable:
		// Until Kubernetes has seen the reservation, it would turn the claim down and try again only much later.
		return false, nil
	case claim == nil:
		return false, r.create(ctx, pv)
	case claim.Spec.VolumeName == pv.Name:
		return false, nil
	case claim.DeletionTimestamp != nil:
		r.awaited = "the new claim to go; see: belay why pvc/" + r.target().String()
		return false, nil
	case claim.UID == r.inTheWay:
		return false, r.swapOut(ctx, claim)
	case claim.Spec.VolumeName == "":
		// Someone else has just made the claim, and it should get the reserved volume.
		return false, nil
	}
	return false, errors.New("a new claim of that name has appeared on another volume")
}

// reserve first checks that the later steps would pass, so that a refusal leaves the volume as it was.
func (r *restorer) reserve(ctx context.Context, pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) error {
	err := r.writer.DryRunCreateClaim(ctx, r.Record.NewClaim(pv, r.RestoreAs))
	swapping := claim != nil && claim.UID == r.inTheWay
	if swapping && (apierrors.IsAlreadyExists(err) || isOverQuota(err)) {
		// The claim in the way takes up the name and the quota.
		err = r.writer.DryRunDelete(ctx, write.Claims, object.NewObject(object.KindClaim, &claim.ObjectMeta), metav1.DeletePropagationBackground)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return r.writer.ReserveVolume(ctx, pv, r.target())
}

func isOverQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

func (r *restorer) create(ctx context.Context, pv *corev1.PersistentVolume) error {
	claim := r.Record.NewClaim(pv, r.RestoreAs)
	// An owner knows its claim by name. The garbage collector would delete a claim whose owners have gone.
	for _, owner := range r.Record.Claim.Owners {
		live, err := r.client.Find(ctx, kube.RefTo(object.Ref{Kind: object.ReferenceKind(owner), Namespace: r.Namespace, Name: owner.Name}))
		if err == nil && live.UID == owner.UID && !live.Terminating() && r.RestoreAs == r.Claim {
			claim.OwnerReferences = append(claim.OwnerReferences, owner)
		}
	}
	err := r.writer.CreateClaim(ctx, claim)
	if r.Action == Swap && isOverQuota(err) {
		r.awaited = "the quota that the deleted claim took up: " + err.Error()
		return nil
	}
	return err
}

// swapOut deletes the claim in the way, once it is certain that its disk stays.
func (r *restorer) swapOut(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	users, err := podsUsing(ctx, r.client, claim)
	if err != nil {
		return err
	}
	if len(users) > 0 {
		return errors.New(inUse(claim, users))
	}
	pv, err := readVolume(ctx, r.client, claim.Spec.VolumeName)
	if err != nil {
		return err
	}
	if boundTo(pv, claim) && pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		// Belay is down, or no policy selects the claim. A command can't seal a record, so this disk stays until it is purged.
		namespace, err := readNamespace(ctx, r.client, claim.Namespace)
		if namespace == nil {
			return err
		}
		return r.writer.RetainVolume(ctx, pv, recovery.NewRecord(pv, claim, namespace), nil)
	}
	return r.writer.DeleteClaimInTheWay(ctx, claim)
}
