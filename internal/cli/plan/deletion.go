package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// deletion is one forecast. Its methods take the stage at which something
// begins, and return the last stage that it takes.
type deletion struct {
	*future
	client *kube.Reader
	graph  *graph.Graph
	steps  map[types.UID]Step
	begun  map[types.UID]bool
	notes  []string
}

// doomed is an object with the cause of its deletion.
type doomed struct {
	object *policy.Object
	action Action
	reason string
}

// Request is a deletion to forecast.
type Request struct {
	Targets []*kube.Object
	// Orphan is --cascade=orphan.
	Orphan bool
	// Proposal may be nil.
	Proposal *Proposal
	// Ordered says that the caller deletes the finalized objects before their operators, and finds
	// out for itself whether each delete is refused.
	Ordered bool
	// Options shape the fixes.
	Options why.Options
}

// Deletion forecasts what a deletion takes along, and whether it finishes.
func Deletion(ctx context.Context, c *kube.Reader, r Request) (*Plan, error) {
	g, err := r.Proposal.load(ctx, c)
	if err != nil {
		return nil, err
	}
	d := &deletion{
		future: &future{present: g.View, changed: map[types.UID]*policy.Object{}, gone: map[types.UID]bool{}, now: time.Now()},
		client: c, graph: g, steps: map[types.UID]Step{}, begun: map[types.UID]bool{}, notes: r.Proposal.notes(g.Set),
	}
	var batch []doomed
	for _, target := range r.Targets {
		o, reason := new(target.Object), "as asked"
		if o.Orphaning = o.Orphaning || r.Orphan; o.Terminating() {
			reason = "it is already being deleted"
		}
		batch = append(batch, doomed{o, actionDelete, reason})
	}
	d.remove(ctx, 1, nil, batch)
	p := &Plan{Steps: slices.Collect(maps.Values(d.steps))}
	p.order()
	d.assess(ctx, p, r)
	p.Notes, p.BlindSpots = d.notes, c.BlindSpots()
	return p, nil
}

func (d *deletion) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(d.notes, note) {
		d.notes = append(d.notes, note)
	}
}

// remove begins all the deletions before it finishes any, as a controller would.
// The cause is the object whose deletion leads to these, or nil.
func (d *deletion) remove(ctx context.Context, stage int, cause *policy.Object, batch []doomed) int {
	var begun []*policy.Object
	for _, next := range batch {
		if o := d.of(next.object); o != nil && !d.begun[o.UID] {
			d.begun[o.UID], begun = true, append(begun, o)
			if o.Kept() && stage > 1 {
				next.reason += ", which keep doesn't prevent"
			}
			d.steps[o.UID] = Step{
				Stage: stage, Action: next.action, Object: kube.RefTo(o.Ref), Reason: next.reason, Finalizers: o.OtherFinalizers(),
				Deleted: o, Cause: cause, Instance: d.defines(cause, o),
			}
			d.terminate(o)
		}
	}
	last := stage - 1
	for _, o := range begun {
		last = max(last, d.finish(ctx, stage, d.of(o)))
	}
	return last
}

func (d *deletion) defines(definition, o *policy.Object) bool {
	if definition == nil || definition.Kind != policy.KindDefinition {
		return false
	}
	kind, served := d.client.Kind(o.Kind)
	return served && kind.Resource() == definition.Name
}

func (d *deletion) finish(ctx context.Context, stage int, o *policy.Object) int {
	last := stage
	switch o.Kind {
	case policy.KindNamespace:
		last = d.teardown(ctx, stage+1, o)
	case policy.KindDefinition:
		last = d.remove(ctx, stage+1, o, all(d.graph.Instances(ctx, o), actionDelete, "its CRD is deleted"))
	}
	handled := map[types.UID]bool{}
	last = max(last, d.cascade(ctx, stage+1, o, handled))
	d.gone[o.UID] = true
	// Some policies delete children only once the owner has gone.
	last = max(d.cascade(ctx, last+1, o, handled), d.collect(ctx, last+1, o))
	for _, child := range d.ofAll(d.graph.Children(o)) {
		if _, explained := d.steps[child.UID]; !explained {
			d.passedOver(stage+1, o, child)
		}
	}
	return last
}

func all(objects []*policy.Object, action Action, reason string) []doomed {
	batch := make([]doomed, len(objects))
	for i, o := range objects {
		batch[i] = doomed{o, action, reason}
	}
	return batch
}

// spare records that an object stays. A deletion that comes later replaces the step.
func (d *deletion) spare(stage int, o *policy.Object, reason string, keys []string) {
	if d.begun[o.UID] {
		return
	}
	step := Step{Stage: stage, Action: actionKeep, Object: kube.RefTo(o.Ref), Reason: reason}
	if step.Keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.steps[o.UID].Keys, keys)))); len(step.Keys) > 0 {
		step.Action = actionTrim
	}
	d.steps[o.UID] = step
}

// teardown plays the namespace controller: Pods, then the rest, then what Belay held.
func (d *deletion) teardown(ctx context.Context, stage int, namespace *policy.Object) int {
	survey := d.graph.Survey(ctx, namespace.Name)
	survey.Objects = d.ofAll(survey.Objects)
	t := d.graph.Set.Teardown(namespace)
	verdict := t.Judge(survey, d.now)
	until := fmt.Sprintf("deleted last: %s; at most %s", verdict.Wait, duration.HumanDuration(verdict.Deadline.Sub(d.now)))
	var pods, rest []*policy.Object
	var held []doomed
	for _, o := range survey.Objects {
		hold := until
		if !t.Holding() || verdict.Release || !t.Holds(o) {
			hold = d.heldAsNeeded(o, namespace)
		}
		switch {
		case hold != "":
			held = append(held, doomed{o, actionHold, hold})
		case o.Kind == podKind:
			pods = append(pods, o)
		default:
			rest = append(rest, o)
		}
	}
	const reason = "its namespace is deleted"
	last := d.remove(ctx, stage, namespace, all(pods, actionDelete, reason))
	last = d.remove(ctx, last+1, namespace, all(rest, actionDelete, reason))
	last = d.remove(ctx, last+1, namespace, held)
	// Belay refuses the collector too, so a held object outlasts its native owner.
	for _, h := range held {
		if step := d.steps[h.object.UID]; step.Action != actionHold {
			step.Stage, step.Action, step.Reason = last, actionHold, h.reason
			d.steps[h.object.UID] = step
		}
	}
	return last
}

// heldAsNeeded says why a ProtectionPolicy holds an object in its terminating namespace, and is empty if none does.
func (d *deletion) heldAsNeeded(o, namespace *policy.Object) string {
	refusals, err := d.graph.ForecastSweep(o, namespace, d.now)
	if err != nil {
		d.client.Note("the protection of "+kube.RefTo(o.Ref).String(), err)
	}
	for _, r := range refusals {
		if !r.Audit && len(r.Dependents) > 0 {
			return fmt.Sprintf("deleted last: under ProtectionPolicy %s %s; at most %s",
				r.Policy, r.Reason(func(*policy.Object) bool { return true }), duration.HumanDuration(r.Until.Sub(d.now)))
		}
	}
	return ""
}

// collect plays Kubernetes' garbage collector.
func (d *deletion) collect(ctx context.Context, stage int, owner *policy.Object) int {
	var batch []doomed
	for _, o := range d.ofAll(d.graph.Dependents(ctx, owner)) {
		if d.begun[o.UID] || !slices.ContainsFunc(o.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner.UID }) {
			continue
		}
		reason := "its owner is deleted with --cascade=orphan"
		if !owner.Orphaning {
			reason = d.otherOwner(ctx, o)
		}
		if reason == "" {
			batch = append(batch, doomed{o, actionDelete, fmt.Sprintf("Kubernetes collects it after %s", kube.RefTo(owner.Ref))})
		} else if _, explained := d.steps[o.UID]; !explained {
			d.spare(stage, o, reason, nil)
		}
	}
	return d.remove(ctx, stage, owner, batch)
}

// otherOwner says which other ownerReference keeps the object from being collected. It is empty if none does.
func (d *deletion) otherOwner(ctx context.Context, o *policy.Object) string {
	for _, reference := range o.OwnerReferences {
		if d.begun[reference.UID] {
			continue
		}
		ref := d.graph.Referent(o, reference)
		if other, known := d.graph.Find(ctx, ref, reference.UID); other != nil {
			return fmt.Sprintf("%s still owns it", kube.RefTo(ref))
		} else if !known {
			return fmt.Sprintf("%s may still own it", kube.RefTo(ref))
		}
	}
	return ""
}
