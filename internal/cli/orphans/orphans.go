// Package orphans lists the children that are not bound to a living owner, and
// deletes, on request, those that package policy lets go.
package orphans

import (
	"context"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// unwanted is the state of a bound child that no owner wants any more, and whose prune is still to come.
const unwanted ownership.State = "unwanted"

var listed = []ownership.State{unwanted, ownership.Pending, ownership.Orphaned, ownership.Scheduled, ownership.Copied, ownership.Contested, ownership.Unreadable}

// List is the children that need someone's attention.
type List struct {
	Items      []*Orphan        `json:"items"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`

	world *world.World
	api   *kube.Client
	// absent says what to print in place of an empty table.
	absent string
}

// Orphan is one such child.
type Orphan struct {
	Object   kube.Ref        `json:"object"`
	State    ownership.State `json:"state"`
	Reason   string          `json:"reason"`
	Policies []string        `json:"policies"`
	// Since is when it was found orphaned, or else when it was created.
	Since time.Time `json:"since"`
	// Due is when Belay deletes it unasked, if it is going to.
	Due time.Time `json:"due,omitzero"`
	// Deletable says that --delete would take it.
	Deletable bool `json:"deletable"`
	// Outcome is what --delete did: "deleted", or "skipped: " or "failed: " and why.
	Outcome string `json:"outcome,omitempty"`

	child *object.Object
}

// Find covers one namespace, or with an empty name the whole cluster.
func Find(ctx context.Context, c *kube.Reader, namespace string, olderThan time.Duration) (*List, error) {
	g, err := world.Load(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	l := &List{Items: []*Orphan{}, world: g, api: c.API, absent: "No orphans were found."}
	if namespace != "" {
		l.absent = "No orphans were found in namespace " + namespace + ". -A looks in every namespace."
	}
	if len(g.Set.Ownership.Policies) == 0 && g.Unsure == nil {
		l.absent = "This cluster has no OwnershipPolicy, so nothing is a child."
	}
	children, _ := g.Involved()
	for _, child := range world.Sorted(children) {
		if namespace != "" && child.Namespace != namespace || child.Terminating() {
			continue
		}
		if o, err := examine(g, child); err != nil {
			c.Note("the claims of "+kube.RefTo(child.Ref).String(), err)
		} else if o != nil && (olderThan == 0 || time.Since(o.Since) >= olderThan) {
			l.Items = append(l.Items, o)
		}
	}
	l.BlindSpots = c.BlindSpots()
	return l, nil
}

func examine(g *world.World, child *object.Object) (*Orphan, error) {
	now, audit := time.Now(), false
	d, err := g.Set.Ownership.Decide(child, g.View, ownership.Circumstances{Now: now})
	if err == nil && d.StateUnder("") == "" {
		audit = true
		d, err = g.Set.Audited().Ownership.Decide(child, g.View, ownership.Circumstances{Now: now})
	}
	o := &Orphan{Object: kube.RefTo(child.Ref), State: stateOf(d), Policies: d.Policies, Since: child.Created.UTC(), child: child}
	if err != nil || !slices.Contains(listed, o.State) {
		return nil, err
	}
	if o.State == ownership.Unreadable {
		o.Reason = d.Problems[0]
		return o, nil
	}
	claim := tellingClaim(d, o.State)
	if o.Reason = reason(claim); !claim.Since.IsZero() {
		o.Since = claim.Since
	}
	o.Due = d.Due.UTC()
	for _, candidate := range d.PruneCandidates {
		o.Due = candidate.Due.UTC()
	}
	switch due := o.Due.Format("2006-01-02 15:04:05 UTC"); {
	case o.Due.IsZero():
	case o.Due.Before(now):
		o.Reason += "; its deletion has been due since " + due + ", and `belay why` says what that waits for"
	case claim.Final || claim.Undefined:
		o.Reason += "; it goes at " + due + " if that is approved"
	default:
		o.Reason += "; it goes at " + due
	}
	if audit {
		o.Reason += "; its policy is in Audit mode, or not in force"
		return o, nil
	}
	asked, err := g.Set.Ownership.Decide(child, g.View, ownership.Circumstances{Now: now, Asked: true})
	if o.Deletable = err == nil && asked.Action == ownership.Delete; asked.Spared {
		o.Reason += "; " + asked.Reason
	}
	return o, nil
}

func stateOf(d ownership.Decision) ownership.State {
	wants := func(claim ownership.Claim) bool {
		return claim.State == ownership.Bound && !slices.ContainsFunc(d.PruneCandidates, func(candidate ownership.PruneCandidate) bool { return candidate.UID == claim.UID })
	}
	if state := d.StateUnder(""); state != ownership.Bound || slices.ContainsFunc(d.Claims, wants) {
		return state
	}
	return unwanted
}

// tellingClaim returns the claim that puts a child in that state.
func tellingClaim(d ownership.Decision, state ownership.State) ownership.Claim {
	if state == unwanted {
		state = ownership.Bound
	}
	// A child whose claims have all ended is an orphan with no orphaned claim.
	return d.Claims[max(0, slices.IndexFunc(d.Claims, func(c ownership.Claim) bool { return c.State == state }))]
}

func reason(claim ownership.Claim) string {
	owner := object.Mark{Ref: claim.Owner, UID: claim.UID}
	switch {
	case claim.State == ownership.Bound:
		return fmt.Sprintf("keepWhile is false for its owner %s; if it isn't pruned within a minute, see its policy's Paused and Degraded conditions", claim.Owner)
	case claim.State == ownership.Pending:
		return fmt.Sprintf("its owner %s has not been seen", owner)
	case claim.State == ownership.Copied:
		return fmt.Sprintf("its claim by %s was copied from another object", owner)
	case claim.State == ownership.Contested:
		return fmt.Sprintf("it was created again after a prune, and %s has not changed since", owner)
	case claim.State == ownership.Pruned:
		return fmt.Sprintf("it outlived the prune of its claim by %s", owner)
	case claim.State == ownership.Ended:
		return fmt.Sprintf("it outlived the deletion of its owner %s", owner)
	case claim.State == ownership.Scheduled:
		return fmt.Sprintf("its owner %s was deleted, and can still be put back", owner)
	case claim.Final:
		return fmt.Sprintf("its owner %s was deleted, but that cascade was not approved or may have been an orphaning one", owner)
	case claim.Undefined:
		return fmt.Sprintf("its owner %s went with its CRD", owner)
	}
	return fmt.Sprintf("its owner %s vanished unseen", owner)
}

// Print writes the list for people.
func (l *List) Print(p *display.Printer) {
	rows := make([][]string, len(l.Items))
	for i, o := range l.Items {
		deletable := "no"
		if o.Deletable {
			deletable = "yes"
		}
		rows[i] = []string{o.Object.String(), string(o.State), display.Age(o.Since), deletable, o.Reason}
	}
	if len(rows) == 0 {
		p.Linef("%s", l.absent)
	} else {
		p.Table([]string{"OBJECT", "STATE", "AGE", "DELETABLE", "REASON"}, rows)
	}
	p.BlindSpots(l.BlindSpots)
}
