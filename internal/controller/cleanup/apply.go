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
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// ownerMemory is how long Belay remembers things about a deleted owner. Its cascade
// begins when its other finalizers have cleared, which rarely takes longer than this.
const ownerMemory = 24 * time.Hour

// apply carries out a confirmed decision, and reports a refusal in the status of the child's policies.
// User is who deleted the owner, if the child goes for that reason and that is known.
func (c *controller) apply(ctx context.Context, confirmed inventory.Confirmed, user string) (write.Result, error) {
	set, child, decision := confirmed.Live().Set, confirmed.Child(), confirmed.Decision()
	deleting := decision.Action == ownership.Delete
	if deleting && isOwnerKind(set, child) {
		c.deletedFor.Set(child.UID, user, ownerMemory)
	}
	result, err := c.writer.Apply(ctx, confirmed, causeOf(decision, user))
	if len(result.Passed) > 0 {
		c.inv.Outdate(child, result.Passed...)
	}
	sparedForItsContents := decision.Spared && child.Kind == object.KindNamespace && !child.Kept()
	if result.Patched && sparedForItsContents {
		c.events.OnObject(set.Kinds(), child, report.Spared, "not deleted with its owner: "+decision.Reason)
	}
	if decision.Changed || deleting {
		c.status.NoteWrite(policykind.Ownership, policiesAnsweringFor(set, child, decision), child.Ref, err)
	}
	return result, err
}

func causeOf(decision ownership.Decision, user string) write.Cause {
	cause := write.Cause{
		Trigger: write.Cascade,
		Reason:  decision.Reason,
		Owner:   object.Mark{Ref: decision.Cause.Owner, UID: decision.Cause.UID},
		Policy:  cmp.Or(decision.Cause.Policies...),
		User:    user,
	}
	if decision.Pruned {
		cause.Trigger = write.Prune
	}
	return cause
}

func isOwnerKind(set *policy.Set, o *object.Object) bool {
	return len(set.Ownership.AsOwner(o.Kind)) > 0
}

// policiesAnsweringFor names the policies whose status should tell of trouble with a child.
func policiesAnsweringFor(set *policy.Set, child *object.Object, decision ownership.Decision) []string {
	if len(decision.Policies) > 0 {
		return decision.Policies
	}
	// The write removes the stamps of a policy that no longer applies, which the binding still names.
	stored, _ := ownership.ReadBinding(child)
	var names []string
	for _, claim := range stored.Claims {
		names = append(names, claim.Policies...)
	}
	if len(names) == 0 {
		return namesOf(set.Ownership.AsChild(child.Kind))
	}
	return names
}

func namesOf(policies []*ownership.Policy) []string {
	names := make([]string, len(policies))
	for i, p := range policies {
		names[i] = p.Name
	}
	return names
}

// whoDeleted returns the user whose delete began an owner's cascade, or is empty if that is not known.
func (c *controller) whoDeleted(ctx context.Context, owner *object.Object) string {
	if user, ok := c.deletedFor.Get(owner.UID); ok {
		return user.(string)
	}
	user, err := c.users.Of(ctx, owner)
	if err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "The record of a cascade will lack its user")
	}
	return user
}
