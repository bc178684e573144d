package protection

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

const (
	// successorStarts is how long a delete waits for a new copy of an operator to become ready. An
	// installer that renames a workload deletes the old one right after it has made the new one.
	successorStarts = 90 * time.Second
	// confirmedMembers is how many objects are listed live before a refusal. With more, one that has just gone changes nothing.
	confirmedMembers = 1000
)

// Wait is the time for which a refusal may end by itself, so that a client's delete can wait for that.
type Wait struct{ Since, Deadline time.Time }

// threat is one deletion, as it concerns one policy's operators.
type threat struct {
	*evaluation
	policy  *Policy
	request Request
	// spreads says that the deletion may take more than its targets, of what the policy protects.
	spreads bool
}

// operatorLosses yields a Need for each object that the deletion would take from an operator
// which still has work to do, and each error on the way.
func (e *evaluation) operatorLosses(p *Policy, r Request, yield func(*Need, error) bool) {
	all, err := e.operatorsOf(p)
	if err != nil && !yield(nil, err) {
		return
	}
	t := threat{e, p, r, slices.ContainsFunc(r.targets(), func(o *object.Object) bool { return p.mayTakeAlong(o.Kind, r.Caller) })}
	for _, op := range all {
		if !t.mayReach(op) {
			continue
		}
		losses, err := t.lossesOf(op)
		if err != nil && !yield(nil, err) {
			return
		}
		for _, lost := range losses {
			n, err := t.needFor(op, lost)
			found := n != nil || err != nil
			if found && !yield(n, err) {
				return
			}
		}
	}
}

// mayReach is a quick test that spares most deletes a look at an operator's support.
func (t threat) mayReach(op operator) bool {
	return t.spreads || slices.ContainsFunc(t.request.targets(), func(o *object.Object) bool { return o.Namespace == "" || op.mayRunOn(o) })
}

// takes says how an object goes, or is nil.
func (t threat) takes(o *object.Object) (*graph.Taken, error) {
	targets := t.request.targets()
	// What is remembered of an object may be of an earlier one of its name.
	if i := slices.IndexFunc(targets, func(target *object.Object) bool { return target.Ref == o.Ref }); i >= 0 {
		o = targets[i]
	} else if !t.spreads {
		return nil, nil
	}
	if t.set.exempt(o) {
		return nil, nil
	}
	return t.deletion.Takes(o)
}

// lossesOf lists what the deletion takes of an operator, of its support, and of the CRDs of its objects.
func (t threat) lossesOf(op operator) (losses []*graph.Taken, err error) {
	going := func(o *object.Object) bool {
		taken, _ := t.takes(o)
		return taken != nil || o.Terminating()
	}
	beside := slices.ContainsFunc(t.request.targets(), func(o *object.Object) bool { return namespaceOf(o) == op.Namespace })
	support, err := t.directory().Indispensable(op.Object, op.cohorts, going, beside, t.request.Now)
	definitions, failed := t.definitionsOf(op)
	err = cmp.Or(err, failed)
	for _, o := range slices.Concat([]*object.Object{op.Object}, support, definitions) {
		taken, failed := t.takes(o)
		err = cmp.Or(err, failed)
		if taken != nil {
			losses = append(losses, taken)
		}
	}
	return losses, err
}

// definitionsOf lists the CRDs of an operator's objects.
func (e *evaluation) definitionsOf(op operator) (definitions []*object.Object, err error) {
	asked := map[object.Ref]bool{}
	for _, f := range op.cohorts {
		ref := object.DefinitionOf(e.set.kinds, f.Kind)
		if asked[ref] {
			continue
		}
		asked[ref] = true
		definition, failed := e.graph.Find(object.Mark{Ref: ref})
		err = cmp.Or(err, failed)
		if definition != nil {
			definitions = append(definitions, definition)
		}
	}
	return definitions, err
}

// needFor says which objects would be stranded by an operator's loss. It is nil if none would, or if the delete is not one to refuse.
func (t threat) needFor(op operator, lost *graph.Taken) (*Need, error) {
	op, err := t.reconsider(t.policy, op)
	if len(op.cohorts) == 0 {
		return nil, err
	}
	cohorts := t.cohortsThatNeed(op, lost.Object)
	refusable, err := t.refusable(op, cohorts, lost)
	if !refusable {
		return nil, err
	}
	var successor *object.Object
	if lost.Kind != object.KindDefinition {
		cohorts, successor = t.withoutOtherWorkload(op, cohorts)
	}
	if len(cohorts) == 0 {
		return nil, nil
	}

	count := 0
	for _, f := range cohorts {
		count += f.Count
	}
	// Whether an object goes with an owner can be told only from all its metadata.
	dependents, err := t.directory().Members(cohorts, count <= confirmedMembers || lost.Cause != nil)
	if err != nil {
		dependents, _ = t.directory().Members(cohorts, false)
	}
	dependents = slices.DeleteFunc(dependents, func(dependent *object.Object) bool { return t.finishesFirst(dependent, lost) })
	if len(dependents) == 0 {
		return nil, err
	}
	n := &Need{Object: lost.Object, Dependents: dependents, Operator: op.Object}
	for _, f := range cohorts {
		n.Finalizers = append(n.Finalizers, f.Finalizer)
	}
	slices.Sort(n.Finalizers)
	n.Finalizers, n.Wait = slices.Compact(n.Finalizers), t.waitFor(dependents, successor)
	return n, nil
}

// refusable is false for an operator's own work, for a step of an upgrade, and for what a tenant's workload must have no say over.
func (t threat) refusable(op operator, cohorts []graph.Finalized, lost *graph.Taken) (bool, error) {
	if len(cohorts) == 0 {
		return false, nil
	}
	target := lost.Target()
	// A workload whose Pods stay is being made again, as it must be to change a selector or a claim template.
	if target.UID == op.UID && t.request.Propagation == metav1.DeletePropagationOrphan {
		return false, nil
	}
	state, err := t.directory().Describe(op.Object, cohorts)
	if err != nil || state.Username == t.request.User {
		return false, err
	}
	// Anyone can run a workload that finalizes objects in their own namespaces, bind it to a ClusterRole, or give it any owner.
	local := lost.Namespace != "" && namespaceOf(target.Object) == lost.Namespace
	if !local && !state.ClusterWide {
		return false, nil
	}
	// An operator may remove whatever it made, another operator too.
	if owner := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: target.OwnerReferences}); owner != nil {
		controls, err := t.directory().Controls(t.request.User, object.ReferenceKind(*owner))
		return !controls && err == nil, err
	}
	return true, nil
}

// withoutOtherWorkload keeps the cohorts that no other ready workload would go on serving.
// If each of those has one that has just been made and is starting, successor is the newest.
func (t threat) withoutOtherWorkload(op operator, cohorts []graph.Finalized) (left []graph.Finalized, successor *object.Object) {
	allHaveOne := true
	for _, f := range cohorts {
		ready, starting := t.otherWorkload(op, f)
		if ready {
			continue
		}
		left, allHaveOne = append(left, f), allHaveOne && starting != nil
		if starting != nil && (successor == nil || starting.Created.After(successor.Created)) {
			successor = starting
		}
	}
	if !allHaveOne {
		return left, nil
	}
	return left, successor
}

func (t threat) otherWorkload(op operator, f graph.Finalized) (ready bool, starting *object.Object) {
	for _, workload := range f.Operator.Workloads {
		if workload.UID == op.UID || workload.Terminating() {
			continue
		}
		other := operator{workload, []graph.Finalized{f}}
		losses, err := t.lossesOf(other)
		state, unknown := t.directory().Describe(workload, other.cohorts)
		switch {
		case len(losses) > 0 || err != nil || unknown != nil:
		case state.Ready:
			return true, nil
		case state.Wanted && !workload.Created.Before(op.Created):
			starting = workload
		}
	}
	return false, starting
}

// finishesFirst says whether an object goes in the same deletion as something that its operator
// needs, by way of an owner or a namespace. What is needed is then held until the object has gone.
func (t threat) finishesFirst(dependent *object.Object, lost *graph.Taken) bool {
	switch {
	case dependent.UID == lost.UID:
		return true
	case t.request.Ordered && (slices.ContainsFunc(t.request.targets(), sameUID(dependent)) || !t.departingSince(dependent).IsZero()):
		return true
	case lost.Cause == nil:
		return false
	case dependent.UID == lost.Target().UID:
		return true
	}
	edges, _ := t.graph.GoesWith(dependent)
	if goes, _ := t.deletion.Takes(dependent); goes == nil {
		return false
	}
	// A CRD takes everybody's objects, and what is lost can't be held for an object that goes only after it.
	return slices.ContainsFunc(edges, func(edge graph.Edge) bool {
		above, _ := t.deletion.Named(edge.To.Ref)
		for cause := above; cause != nil; cause = cause.Cause {
			if cause.UID == lost.UID {
				return false
			}
		}
		return above != nil && edge.Relation != graph.OfDefinition
	})
}

// waitFor says for how long a client's delete may wait: while all the dependents are on their way out, or a successor starts.
func (t threat) waitFor(dependents []*object.Object, successor *object.Object) *Wait {
	if t.request.Caller != Anyone {
		return nil
	}
	var wait *Wait
	if since, all := t.allDeparting(dependents); all {
		wait = &Wait{Since: since, Deadline: since.Add(t.policy.timeout)}
	} else if successor != nil {
		wait = &Wait{Since: successor.Created, Deadline: successor.Created.Add(successorStarts)}
	}
	if wait == nil || !t.request.Now.Before(wait.Deadline) {
		return nil
	}
	return wait
}

// allDeparting says whether every object is being deleted or is about to be, and when the last of them began.
func (t threat) allDeparting(objects []*object.Object) (since time.Time, all bool) {
	for _, o := range objects {
		began := t.departingSince(o)
		if began.IsZero() {
			return began, false
		}
		if began.After(since) {
			since = began
		}
	}
	return since, true
}

// departingSince is zero for an object that stays. One whose owners are all going, or have gone, is about to follow them.
func (t threat) departingSince(o *object.Object) (since time.Time) {
	if o.Terminating() {
		return o.Deleted
	}
	for _, reference := range o.OwnerReferences {
		mark := t.graph.NativeOwner(o, reference)
		_, served := t.set.kinds[mark.Kind]
		owner, err := t.get(mark.Ref)
		switch {
		case err != nil || !served:
			return time.Time{}
		case owner == nil || owner.UID != mark.UID:
			since = t.request.Now
		case owner.Terminating() && !owner.Orphaning:
			since = owner.Deleted
		default:
			return time.Time{}
		}
	}
	return since
}
