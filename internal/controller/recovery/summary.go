package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// A status lists this many of the kept volumes.
const listedVolumes = 50

// tally gathers the findings for one policy.
type tally struct {
	bound, kept int32
	bytes       int64
	// listed has the kept volumes that expire first, in that order.
	listed   []keptVolume
	problems []report.Problem
	// unretained says that a selected volume has yet to be set to Retain, and owed that one which names the policy waits for a write.
	unretained, owed bool
}

type keptVolume struct {
	*recovery.Volume
	// until is zero for a volume that doesn't expire, and reason then says why.
	until  time.Time
	reason string
}

// compare puts the volume first that expires first, to the second, as a status shows it.
func (k keptVolume) compare(other keptVolume) int {
	expiry := func(k keptVolume) int64 {
		if k.until.IsZero() {
			return math.MaxInt64
		}
		return k.until.Unix()
	}
	return cmp.Or(cmp.Compare(expiry(k), expiry(other)), cmp.Compare(k.Name, other.Name))
}

// summarize works out the policies' status and the metrics, from memory.
func (c *Controller) summarize(ctx context.Context, _ struct{}) (time.Duration, error) {
	w := c.watches.Load()
	if w == nil {
		setGauges(nil, nil)
		c.Status.SetRecovery(nil)
		return 0, nil
	}
	set, unreadable := &c.inv.Set().Recovery, w.problem()
	if errors.Is(unreadable, inventory.ErrSyncing) {
		return gatherEvents, nil
	}
	policies, tallies := slices.Concat(set.Policies, set.Deleting), map[types.UID]*tally{}
	for _, p := range policies {
		tallies[p.UID] = &tally{}
	}
	if unreadable == nil {
		c.count(w, set, tallies)
	}
	found := map[types.UID]report.Recovery{}
	var (
		again time.Duration
		errs  []error
	)
	for _, p := range policies {
		t := tallies[p.UID]
		r := report.Recovery{Status: t.status(p), Unreadable: unreadable, Covered: p.InForce() && !t.unretained, Problems: t.problems}
		slices.SortFunc(r.Problems, func(a, b report.Problem) int { return cmp.Compare(a.Message, b.Message) })
		leaving := p.DeletionTimestamp != nil || !p.Enforcing()
		if leaving && slices.Contains(p.Finalizers, v1alpha1.FinalizerPolicy) && unreadable == nil && !t.owed {
			var err error
			r.GivenBack, err = c.givenBack(ctx, w, set, p)
			errs = append(errs, err)
			if !r.GivenBack {
				again = gatherEvents
			}
		}
		found[p.UID] = r
	}
	c.Status.SetRecovery(found)
	return again, errors.Join(errs...)
}

// count adds each volume to the tallies of its policies, and sets the metrics.
func (c *Controller) count(w *watches, set *recovery.Set, tallies map[types.UID]*tally) {
	now := c.clock.Now()
	volumes, bytes := map[bool]int{}, map[bool]int64{}
	for _, v := range w.volumes.all() {
		d, m := w.forecast(set, v, now), c.memory.get(v.Name)
		if d.Action == recovery.Expire && m.protected != "" {
			d.Until, d.Reason = time.Time{}, m.protected
		}
		if d.State == recovery.Kept {
			volumes[!d.Until.IsZero()]++
			bytes[!d.Until.IsZero()] += v.Size
		}
		for uid, t := range tallies {
			named := v.Retained() && v.Record.Names(uid)
			if named || slices.ContainsFunc(d.Policies, func(p *recovery.Policy) bool { return p.UID == uid }) {
				t.add(v, d, m)
			}
			t.owed = t.owed || owes(v, d, uid)
		}
	}
	setGauges(volumes, bytes)
}

// setGauges takes the number and size of the kept volumes, by whether they expire.
func setGauges(volumes map[bool]int, bytes map[bool]int64) {
	for _, expires := range []bool{true, false} {
		metrics.KeptVolumes.WithLabelValues(strconv.FormatBool(expires)).Set(float64(volumes[expires]))
		metrics.KeptVolumeBytes.WithLabelValues(strconv.FormatBool(expires)).Set(float64(bytes[expires]))
	}
}

// owes says whether a volume whose record names a policy waits for a write that the policy's removal calls for.
func owes(v *recovery.Volume, d recovery.Decision, policy types.UID) bool {
	return v.Retained() && v.Record.Names(policy) && d.Action != recovery.None && d.Action != recovery.Expire
}

func (t *tally) add(v *recovery.Volume, d recovery.Decision, m memory) {
	switch d.State {
	case recovery.Bound:
		t.bound++
	case recovery.Kept:
		t.kept, t.bytes = t.kept+1, t.bytes+v.Size
		t.list(keptVolume{v, d.Until, d.Reason})
	}
	unretained := d.Action == recovery.Retain && !v.Retained()
	switch {
	case d.Fault != nil && d.State == recovery.Kept:
		t.report("UntrustedRecord", "volume %[1]s will not expire, since %[2]s; belay restore pv/%[1]s brings its claim back, and belay purge pv/%[1]s destroys its disk", v.Name, d.Fault)
	case d.Fault != nil:
		t.report("UntrustedRecord", "volume %s will not expire after its claim goes, since %s; set its reclaim policy to Delete while it is bound, and Belay writes a new record, "+
			"or remove the annotation %s to leave it at Retain", v.Name, d.Fault, v1alpha1.AnnotationRecoveryRecord)
	case d.Action == recovery.Expire && m.protected != "":
		t.report("Protected", "volume %[1]s is past its time, but %[2]s; restore it, or let it expire: kubectl label pv/%[1]s %[3]s=true", v.Name, m.protected, v1alpha1.LabelAllowDelete)
	case unretained && m.undone >= undoneLimit:
		t.report("Contested", "something keeps setting volume %s back to reclaim policy Delete, so its disk may not be kept; take that field out of the volume's manifest", v.Name)
	case unretained:
		t.unretained = true
	}
}

func (t *tally) list(k keptVolume) {
	place, _ := slices.BinarySearchFunc(t.listed, k, keptVolume.compare)
	t.listed = slices.Insert(t.listed, place, k)
	t.listed = t.listed[:min(len(t.listed), listedVolumes)]
}

func (t *tally) report(reason, format string, args ...any) {
	t.problems = append(t.problems, report.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (t *tally) status(p *recovery.Policy) v1alpha1.RecoveryPolicyStatus {
	status := v1alpha1.RecoveryPolicyStatus{
		ObservedGeneration: p.Generation, BoundCount: new(t.bound), KeptCount: new(t.kept), KeptSize: resource.NewQuantity(t.bytes, resource.BinarySI),
	}
	for _, k := range t.listed {
		kept := v1alpha1.KeptVolume{Name: k.Name, Claim: k.Claim.String(), Size: *resource.NewQuantity(k.Size, resource.BinarySI), Reason: k.reason}
		if !k.until.IsZero() {
			kept.Until = new(metav1.NewTime(k.until).Rfc3339Copy())
		}
		status.Kept = append(status.Kept, kept)
	}
	return status
}

// givenBack checks with a live list that a policy may go, since the watch may not show the latest writes yet.
func (c *Controller) givenBack(ctx context.Context, w *watches, set *recovery.Set, p *recovery.Policy) (bool, error) {
	c.awaitWrites()
	owed := false
	_, err := eachListed(ctx, w.volumes.from, func(pv *corev1.PersistentVolume) {
		v := recovery.NewVolume(pv, c.key)
		owed = owed || owes(v, w.forecast(set, v, c.clock.Now()), p.UID)
	})
	return err == nil && !owed, err
}

// awaitWrites returns once the writes that were decided under earlier policies have ended.
func (c *Controller) awaitWrites() {
	c.writing.Lock()
	defer c.writing.Unlock()
}
