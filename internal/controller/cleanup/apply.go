package cleanup

import (
	"cmp"
	"context"
	"time"

	"github.com/go-logr/logr"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
)

// A chained owner's cascade begins when its other finalizers have cleared, which is rarely later than this.
const chainMemory = 24 * time.Hour

// apply carries out a confirmed decision, and reports a refusal in the status of the child's policies.
// User is who deleted the owner, if the child goes for that reason and that is known.
func (c *controller) apply(ctx context.Context, confirmed inventory.Confirmed, user string) (write.Result, error) {
	set, child, d := confirmed.Live().Set, confirmed.Child(), confirmed.Decision()
	cause := write.Cause{Trigger: write.Cascade, Reason: d.Reason, Owner: policy.Mark{Ref: d.Cause.Owner, UID: d.Cause.UID}, Policy: cmp.Or(d.Cause.Policies...), User: user}
	if d.Pruned {
		cause.Trigger = write.Prune
	}
	if d.Action == policy.Delete && len(set.AsOwner(child.Kind)) > 0 {
		c.chained.Set(child.UID, user, chainMemory)
	}
	result, err := c.writer.Apply(ctx, confirmed, cause)
	if len(result.Passed) > 0 {
		c.inv.Outdate(child, result.Passed...)
	}
	if result.Patched && d.Spared && child.Kind == policy.KindNamespace && !child.Kept() {
		c.events.OnObject(set.Kinds(), child, report.Spared, "not deleted with its owner: "+d.Reason)
	}
	if d.Changed || d.Action == policy.Delete {
		c.status.NoteWrite(policykind.Ownership, answerable(set, child, d), child.Ref, err)
	}
	return result, err
}

// answerable names the policies whose status should tell of trouble with a child.
func answerable(set *policy.Set, child *policy.Object, d policy.Decision) []string {
	if len(d.Policies) > 0 {
		return d.Policies
	}
	// The write removes the stamps of a policy that no longer applies.
	stored, _ := policy.ReadBinding(child)
	var names []string
	for _, claim := range stored.Claims {
		names = append(names, claim.Policies...)
	}
	if len(names) == 0 {
		return namesOf(set.AsChild(child.Kind))
	}
	return names
}

func namesOf(policies []*policy.Ownership) []string {
	names := make([]string, len(policies))
	for i, p := range policies {
		names[i] = p.Name
	}
	return names
}

// requester returns the user whose delete began an owner's cascade, or is empty if that is not known.
func (c *controller) requester(ctx context.Context, owner *policy.Object) string {
	if user, ok := c.chained.Get(owner.UID); ok {
		return user.(string)
	}
	user, err := c.users.Of(ctx, owner)
	if err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "The record of a cascade will lack its user")
	}
	return user
}
