package plan

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// Request is a deletion to forecast.
type Request struct {
	Targets []*kube.Object
	// Propagation is kubectl's --cascade. Empty means background.
	Propagation metav1.DeletionPropagation
	// Release is set if the targets are what a Helm uninstall deletes.
	Release *Release
	// Proposal may be nil.
	Proposal *Proposal
	// Ordered says that the caller deletes in the graph's order, and finds out for itself whether each delete is refused.
	Ordered bool
	// Options shape the fixes.
	Options diagnose.Options
}

// Forecast is what the graph says of a deletion.
type Forecast struct {
	Plan
	Deletion *graph.Deletion
	// Order is set if the request was for one.
	Order graph.Order
	// Outside has the terminating objects that were added to the deletion, since they need an operator that it takes.
	Outside map[*graph.Taken]bool
	World   *world.World

	request  Request
	client   *kube.Reader
	graph    *world.Graph
	examiner *diagnose.Examiner
	// holds says why each held object goes last.
	holds map[*graph.Taken]string
	// fixes are those that package diagnose knows nothing of.
	fixes []diagnose.Fix
}

// Deletion forecasts what a deletion takes along, and whether it finishes.
func Deletion(ctx context.Context, c *kube.Reader, r Request) (*Forecast, error) {
	w, err := r.Proposal.load(ctx, c)
	if err != nil {
		return nil, err
	}
	f := &Forecast{World: w, Outside: map[*graph.Taken]bool{}, request: r, client: c, examiner: diagnose.NewExaminer(c, r.Options)}
	f.examiner.Use(w)
	f.graph = w.Graph(ctx, f.examiner.Finder(ctx), c.Now())
	r.Proposal.review(ctx, &f.Plan, c, w)

	var targets []*object.Object
	for _, target := range r.Targets {
		targets = append(targets, &target.Object)
	}
	f.Deletion = f.graph.Delete(r.Propagation, targets...)
	f.explore(ctx)
	f.findHolds(ctx)
	f.findStranded(ctx)
	if f.ordered() {
		// What it lacks has been noted as blind spots.
		f.Order, _ = f.Deletion.Order(r.Release == nil)
	}
	f.listSteps()
	f.explainKeptDisks(ctx)
	f.noteCascades()
	f.noteUnseenVolumes()
	f.assess(ctx)
	f.BlindSpots = c.BlindSpots()
	return f, ctx.Err()
}

// ordered says whether someone deletes the dependents first: the caller, or Belay during a Helm uninstall.
func (f *Forecast) ordered() bool {
	return f.request.Ordered || f.request.Release != nil && f.request.Release.ordered(f.World)
}

func (f *Forecast) explore(ctx context.Context) {
	err := f.Deletion.Explore(ctx, f.graph)
	// Most failures have a blind spot of their own by now.
	if err != nil && len(f.client.BlindSpots()) == 0 {
		f.client.Note("all that goes along", err)
	}
}

func (f *Forecast) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(f.Notes, note) {
		f.Notes = append(f.Notes, note)
	}
}

// stages numbers what goes. During an uninstall that Belay orders, the release's dependents go before all that Helm deletes.
func (f *Forecast) stages() map[*graph.Taken]int {
	stages := f.Deletion.Stages()
	if f.request.Release == nil || !f.ordered() {
		return stages
	}
	for t := range stages {
		round := len(f.Order.Stages)
		if f.Order.Early[t] {
			round = f.Order.StageOf[t]
		}
		// No round has more stages than there are objects, and the gaps are closed later.
		stages[t] += round * len(stages)
	}
	return stages
}

func (f *Forecast) listSteps() {
	stages := f.stages()
	f.Steps = []Step{}
	for _, t := range f.Deletion.All() {
		step := Step{Stage: stages[t], Action: actionDelete, Object: kube.RefTo(t.Ref), Reason: f.reason(t), Finalizers: t.OtherFinalizers(), Taken: t}
		if hold := f.holds[t]; hold != "" {
			step.Action, step.Reason = actionHold, hold
		}
		f.Steps = append(f.Steps, step)
	}
	for _, o := range f.Deletion.Spared() {
		survival := f.Deletion.Survives(o)
		if survival == nil {
			continue
		}
		step := Step{Stage: stages[survival.Outlives] + 1, Action: actionKeep, Object: kube.RefTo(o.Ref), Reason: survival.Reason, Keys: survival.Keys, Stays: o}
		if len(step.Keys) > 0 {
			step.Action = actionTrim
		}
		f.Steps = append(f.Steps, step)
	}
	f.order()
}

func (f *Forecast) reason(t *graph.Taken) string {
	var reason string
	switch t.Relation {
	case graph.Asked:
		return f.targetReason(t)
	case graph.InNamespace:
		reason = "its namespace is deleted"
	case graph.OfDefinition:
		reason = "its CRD is deleted"
	case graph.BelayOwner:
		reason = t.Cascade.Reason
	case graph.NativeOwner:
		reason = fmt.Sprintf("Kubernetes collects it after %s", kube.RefTo(t.Cause.Ref))
	case graph.BoundClaim:
		reason = fmt.Sprintf("its disk is destroyed after %s, under reclaim policy Delete", kube.RefTo(t.Cause.Ref))
	case graph.PrunedBy:
		reason = fmt.Sprintf("%s prunes it", kube.RefTo(t.Cause.Ref))
	}
	if t.Kept() {
		reason += ", which keep doesn't prevent"
	}
	return reason
}

func (f *Forecast) targetReason(t *graph.Taken) string {
	switch {
	case f.Outside[t]:
		return "it is already being deleted, and needs an operator that goes"
	case t.Terminating():
		return "it is already being deleted"
	case f.request.Release != nil:
		return "its Helm release is uninstalled"
	}
	return "as asked"
}

// noteCascades says where Belay itself would put the deletion off, or may delete more than the user can see.
func (f *Forecast) noteCascades() {
	var hiding []kube.Ref
	for _, t := range f.Deletion.All() {
		if f.World.HidesChildren(t.Object) && f.request.Propagation != metav1.DeletePropagationOrphan {
			hiding = append(hiding, kube.RefTo(t.Ref))
		}
	}
	if len(hiding) > 0 {
		f.note("Belay has bound children to %s, and you can't list them all: more may go than this shows", display.Names(hiding, shownNames))
	}

	pausing, children := f.Deletion.Pausing()
	for _, p := range pausing {
		f.note("the cascade would pause for approval: it deletes %s, which passes cascadeLimit %d of policy %s",
			display.Count(len(children[p.Name]), "child", "children"), *p.Spec.CascadeLimit, p.Name)
	}
	var delaying []*ownership.Policy
	for _, child := range f.Deletion.Children() {
		for _, p := range child.Cascade.Policies {
			if p.Spec.Delay != nil && !slices.Contains(delaying, p) {
				delaying = append(delaying, p)
				f.note("the children under policy %s go %s after their owner, unless it is put back", p.Name, p.Spec.Delay.Duration)
			}
		}
	}
}
