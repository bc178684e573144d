package diagnose

import (
	"context"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// dependents lists the objects that stand in a relation of the graph's to an owner.
func (x *Examiner) dependents(ctx context.Context, owner *kube.Object, related func(owner, dependent *object.Object) bool) []*kube.Object {
	return filter(x.contentsOf(ctx, owner.Namespace).objects, func(o *kube.Object) bool { return related(&owner.Object, &o.Object) })
}

func (x *Examiner) foreground(ctx context.Context, o *kube.Object) (f *Finding, leak string) {
	leak = "It goes before its dependents, which the garbage collector still deletes."
	blocking := x.dependents(ctx, o, graph.WaitsFor)
	if len(blocking) == 0 {
		return confirmed(causeForeground, "a foreground deletion waits for the garbage collector").because(x.controllerManager(o)), leak
	}
	f = confirmed(causeForeground, "a foreground deletion waits for %s", count(len(blocking), "dependent", "dependents"))
	if recreated := x.recreated(ctx, o, blocking); recreated != nil {
		// Forcing a dependent away would only make room for the next.
		return f.because(recreated), ""
	}
	return f.because(x.mustGo(ctx, o, blocking)...), leak
}

// recreated is nil unless something makes the owner's dependents again as they go. An operator
// that doesn't check whether its object is terminating does, and a foreground deletion then never ends.
func (x *Examiner) recreated(ctx context.Context, owner *kube.Object, dependents []*kube.Object) *Finding {
	young := filter(dependents, func(o *kube.Object) bool {
		// One that is long overdue is stuck, whenever it was made.
		overdue := o.Terminating() && x.cluster.Now().Sub(o.Deleted) > time.Minute
		return o.Created.After(Began(owner)) && !overdue
	})
	if len(young) == 0 {
		return nil
	}
	maker := "something"
	if whole := x.lookUp(ctx, young[0].Ref()); whole != nil && ownerReferenceManager(whole, owner.UID) != "" {
		maker = fmt.Sprintf("field manager %q", ownerReferenceManager(whole, owner.UID))
	}
	f := confirmed(causeRecreated, "%s younger than the deletion: %s makes the dependents again as they go", subject(young, "is", "are"), maker).about(young...)
	return x.offerDelete(ctx, f, []*kube.Object{owner}, Fix{
		Risk: RiskSafe, Summary: "Let " + owner.String() + " go first. Nothing is made for it after that, and the garbage collector deletes its dependents.",
	}, change.Delete{EndsForeground: true})
}

func (x *Examiner) orphaning(ctx context.Context, o *kube.Object) *Finding {
	f := confirmed(causeFinalizer, "finalizer orphan waits for the garbage collector to detach the dependents")
	dependents := x.dependents(ctx, o, graph.Owns)
	for _, dependent := range firstOfEachKind(dependents) {
		f.because(x.BlockedUpdate(ctx, dependent))
	}
	if len(f.Because) == 0 {
		f.because(x.controllerManager(o))
	}
	return f
}

func (x *Examiner) instances(ctx context.Context, crd *kube.Object) *Finding {
	f := confirmed(causeInstances, "the API server deletes the CRD's objects first")
	kind, err := x.cluster.Resolve(crd.Name)
	if err != nil {
		x.cluster.Note(crd.Name, err)
		return f
	}
	objects, failures := x.cluster.List(ctx, kube.Query{Kinds: []kube.Kind{kind}})
	f.because(x.unlistable(ctx, failures)...).because(x.mustGo(ctx, crd, objects)...)
	if len(f.Because) == 0 {
		f.because(x.unexplained(crd, "the API server has yet to notice that they are gone"))
	}
	return f
}

// mustGo explains objects that the control plane has to delete before waiter can go.
func (x *Examiner) mustGo(ctx context.Context, waiter *kube.Object, objects []*kube.Object) []*Finding {
	terminating, alive := partition(objects, (*kube.Object).Terminating)
	findings := x.explainEach(ctx, terminating)
	if len(alive) == 0 {
		return findings
	}
	f := confirmed(CauseInProgress, "%s not been deleted yet", subject(alive, "has", "have")).about(alive...)
	for _, o := range firstOfEachKind(alive) {
		f.because(x.Refusal(ctx, o))
	}
	if len(f.Because) == 0 {
		f.because(x.controllerManager(waiter))
	}
	return append(findings, f)
}

func firstOfEachKind(objects []*kube.Object) []*kube.Object {
	var firsts []*kube.Object
	for _, o := range objects {
		if len(firsts) < maxBranches && !slices.ContainsFunc(firsts, func(f *kube.Object) bool { return f.Kind.GroupKind == o.Kind.GroupKind }) {
			firsts = append(firsts, o)
		}
	}
	return firsts
}
