package diagnose

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

func pausesCascades(p *v1alpha1.OwnershipPolicy) bool {
	paused := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionPaused)
	return paused != nil && paused.Reason == "CascadeLimit"
}

// limitsChain says whether something that an owner takes along, at any depth, counts against a policy's cascadeLimit.
func (x *Examiner) limitsChain(ctx context.Context, policy string, owner object.Mark) bool {
	o, _ := x.loadWorld(ctx).Lookup(owner)
	if o == nil {
		return false
	}
	g := x.graph(ctx)
	deletion := g.Delete("", o)
	// What can't be read has been noted as a blind spot.
	_ = deletion.Explore(ctx, g)
	return len(deletion.Limited()[policy]) > 0
}

// pausedCascade offers to approve one owner's cascade, and then all that are paused with it. The policy's
// status has only its oldest batch. If that is another, neither its text nor its token is shown.
func (x *Examiner) pausedCascade(ctx context.Context, p *v1alpha1.OwnershipPolicy, owner object.Mark) *Finding {
	approve := func(token, summary string) Fix {
		return Fix{
			Risk: RiskTradeoff, Summary: summary, Cost: "The children are deleted.", Assumes: "the deletion is meant",
			Commands: x.Commands(change.Annotate{Target: x.policyTarget(p), Key: v1alpha1.AnnotationApprovePrune, Value: token}),
		}
	}
	f := guess(causeBelayPaused, "OwnershipPolicy %s has paused other cascades for its cascadeLimit, and weighs that of %s too", p.Name, owner.Ref)
	text, batch := ownership.PausedBatch(meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionPaused).Message, owner.Ref)
	if text != "" {
		f = confirmed(causeBelayPaused, "OwnershipPolicy %s reports: %s", p.Name, text)
	}
	compiled := x.loadWorld(ctx).Set.Ownership.Policy(p.Name)
	if compiled == nil {
		return f
	}
	own := compiled.OwnerToken(owner.UID)
	f.fix(approve(own, fmt.Sprintf("If the deletion of %s is meant, approve it. `belay plan` lists what goes.", owner.Ref)))
	if batch != "" && batch != own {
		f.fix(approve(batch, "If all the deletions that the policy reports are meant, approve them together."))
	}
	return f
}

// pausedPrunes quotes those of the named policies whose prunes wait for approval.
func (x *Examiner) pausedPrunes(ctx context.Context, names []string) (findings []*Finding) {
	for _, p := range x.policies(ctx).Ownership {
		paused := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionPaused)
		if paused == nil || !slices.Contains(names, p.Name) {
			continue
		}
		if text := ownership.PausedPrunes(paused.Message); text != "" {
			findings = append(findings, confirmed(causeBelayPaused, "OwnershipPolicy %s reports: %s", p.Name, text))
		}
	}
	return findings
}
