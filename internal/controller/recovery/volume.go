package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
)

const (
	// Kubernetes writes a volume several times as it binds it. Its claim could go
	// during a back-off, so a write that loses to one of those is tried again at once.
	attempts = 6
	// Someone who sets a volume back to Delete this often, each time within undoneWindow, is answered only after undoneWait.
	undoneLimit              = 3
	undoneWindow, undoneWait = 5 * time.Minute, time.Minute
	// No event tells that the last dependent of a protected volume has gone.
	recheckDependents = 10 * time.Minute
)

func (c *Controller) reconcile(ctx context.Context, name string) (again time.Duration, err error) {
	defer c.summarizeSoon()
	w := c.watches.Load()
	if w == nil || w.problem() != nil {
		// Every volume is added again when that changes.
		return 0, nil
	}
	ref := object.Ref{Kind: object.KindVolume, Name: name}
	if err := c.replaceDeleted(ctx, w, name); err != nil {
		return 0, err
	}
	v := w.volume(name)
	if v == nil {
		c.memory.forget(name)
		c.Status.ClearProblem(policykind.Recovery, ref)
		return 0, nil
	}
	now, m := c.clock.Now(), c.memory.get(name)
	d := w.forecast(&c.inv.Set().Recovery, v, now)
	if w.claims.get(v.Claim.NamespacedName) != nil {
		m.auditing = slices.DeleteFunc(slices.Clone(d.Policies), func(p *recovery.Policy) bool { return !p.Audit() })
	}
	if !d.Until.IsZero() {
		again = max(d.Until.Sub(now), d.Terms.Longest().KeepFor.Duration-m.elapsed(d.Terms.Since, now))
	}
	m.protected = ""
	switch other := w.sharerOfExpiring(v, d); {
	case other != nil:
		err = c.keepShared(ctx, v, other, d)
	case d.Action != recovery.None:
		again, err = c.settle(ctx, name, &m)
	}
	c.memory.set(name, m)
	var policies []string
	for _, term := range d.Terms.Policies {
		policies = append(policies, term.Name)
	}
	if d.Action == recovery.GiveBack {
		policies = append(policies, v.Record.Longest().Name)
	}
	c.Status.NoteWrite(policykind.Recovery, policies, ref, err)
	return again, err
}

// settle decides a volume live and carries the decision out. It says when to come back, if no event would tell.
func (c *Controller) settle(ctx context.Context, name string, m *memory) (again time.Duration, err error) {
	c.writing.RLock()
	defer c.writing.RUnlock()
	for range attempts {
		var d *confirmed
		if d, err = c.confirm(ctx, name); err != nil {
			return 0, err
		}
		again, err = c.carryOut(ctx, d, m)
		if !apierrors.IsConflict(err) {
			break
		}
	}
	if kube.Gone(err, object.Ref{Kind: object.KindVolume, Name: name}) {
		return 0, nil
	}
	return again, err
}

func (c *Controller) carryOut(ctx context.Context, d *confirmed, m *memory) (time.Duration, error) {
	switch d.Action {
	case recovery.Retain:
		return c.retain(ctx, d, m)
	case recovery.Amend:
		return 0, c.amend(ctx, d)
	case recovery.GiveBack:
		return 0, c.giveBack(ctx, d)
	case recovery.Expire:
		return c.expire(ctx, d, m)
	}
	if d.Until.IsZero() {
		return 0, nil
	}
	return max(d.Until.Sub(c.clock.Now()), time.Millisecond), nil
}

func (c *Controller) retain(ctx context.Context, d *confirmed, m *memory) (time.Duration, error) {
	now := c.clock.Now()
	// A tool that manages the volume, such as a GitOps controller, may keep setting it back.
	undone := !d.volume.Retained() && now.Sub(m.retaken) < undoneWindow
	if wait := m.retaken.Add(undoneWait).Sub(now); undone && m.undone >= undoneLimit && wait > 0 {
		return wait, nil
	}
	record := recovery.NewRecord(d.pv, d.claim, d.namespace)
	record.Terms = d.Terms
	if err := c.Writer.RetainVolume(ctx, d.pv, record, c.key); err != nil || d.volume.Retained() {
		return 0, err
	}
	m.retaken = now
	if undone {
		m.undone++
	} else {
		m.undone = 0
	}
	return 0, nil
}

func (c *Controller) amend(ctx context.Context, d *confirmed) error {
	record, err := recovery.ReadRecord(d.pv)
	if err != nil {
		return err
	}
	begins := record.Since.IsZero() && !d.Until.IsZero()
	record.Amend(d.volume, d.Terms)
	if err := c.Writer.RetainVolume(ctx, d.pv, record, c.key); err != nil {
		return err
	}
	if begins {
		claim := d.volume.Claim
		c.announce(d, report.VolumeKept, fmt.Sprintf("claim %s has gone, and its disk (volume %s) is kept until %s: belay restore -n %s pvc/%s",
			claim.NamespacedName, d.pv.Name, d.Until.Format(time.RFC3339), claim.Namespace, claim.Name))
	}
	return nil
}

// expire is the one place where the service destroys data.
func (c *Controller) expire(ctx context.Context, d *confirmed, m *memory) (time.Duration, error) {
	if d.serverTime.IsZero() {
		return 0, errors.New("the API server's answer has no Date, so the time that the disk was kept can't be confirmed")
	}
	now, term := c.clock.Now(), d.Terms.Longest()
	if left := max(term.KeepFor.Duration-m.elapsed(d.Terms.Since, now), d.LeftByServer(d.volume, d.serverTime)); left > 0 {
		return left, nil
	}
	record, err := recovery.ReadRecord(d.pv)
	if err != nil {
		return 0, err
	}
	refusal, err := d.view.CheckDisk(d.pv, record, now)
	if err != nil {
		return 0, fmt.Errorf("asking whether volume %s is protected: %w", d.pv.Name, err)
	}
	if refusal != nil {
		m.protected = fmt.Sprintf("ProtectionPolicy %s protects %s", refusal.Policy, refusal.Object.Ref)
		if len(refusal.Dependents) > 0 || refusal.Blind != nil {
			return recheckDependents, nil
		}
		return 0, nil
	}
	if err := c.confirmPolicies(ctx, d.view, policykind.Recovery, policykind.Protection); err != nil {
		return 0, err
	}
	claim := d.volume.Claim
	cause := write.Cause{
		Trigger: write.Expiry, Policy: term.Name, Reason: fmt.Sprintf("its claim has been gone for %s", term.KeepFor.Duration),
		Owner: object.Mark{Ref: object.Ref{Kind: object.KindClaim, Namespace: claim.Namespace, Name: claim.Name}, UID: claim.UID},
	}
	if deletion := recovery.ReadDeletion(d.pv, claim.UID); deletion != nil {
		cause.User = deletion.User
	}
	if err := c.Writer.DestroyDisk(ctx, d.pv, cause); err != nil {
		return 0, err
	}
	c.announce(d, report.VolumeExpired, fmt.Sprintf("the disk of claim %s (volume %s) was kept for %s, and is now destroyed", claim.NamespacedName, d.pv.Name, term.KeepFor.Duration))
	return 0, nil
}

func (c *Controller) announce(d *confirmed, reason report.Reason, note string) {
	for _, p := range d.Policies {
		if p.InForce() {
			c.Events.OnPolicy(policykind.Recovery, p, d.pv.Name, reason, note)
		}
	}
}
