package protection

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// threatened finds a protected object that the deletion would take: a target, or one that goes with it.
func (e *evaluation) threatened(p *Policy, r Request) (*Need, error) {
	var doubt error
	for n, err := range e.losses(p, r) {
		if n != nil {
			return n, nil
		}
		doubt = cmp.Or(doubt, err)
	}
	return nil, doubt
}

// losses yields each protected object that the deletion would take, the targets first, and each error on the way.
// It asks the graph about every object that the policy may protect.
func (e *evaluation) losses(p *Policy, r Request) iter.Seq2[*Need, error] {
	sources := []func() ([]*object.Object, error){func() ([]*object.Object, error) { return r.targets(), nil }}
	owners := slices.DeleteFunc(r.targets(), func(o *object.Object) bool { return !p.mayTakeAlong(o.Kind, r.Caller) })
	if len(owners) > 0 {
		for _, kind := range p.objectKinds() {
			sources = append(sources, func() ([]*object.Object, error) { return e.candidates(p, kind, owners) })
		}
		sources = append(sources,
			func() ([]*object.Object, error) { return e.support(p) },
			func() ([]*object.Object, error) { return e.selectedInside(p, owners) })
	}
	return func(yield func(*Need, error) bool) {
		for _, target := range r.targets() {
			n, err := e.boundClaim(p, target)
			found := n != nil || err != nil
			if found && !yield(n, err) {
				return
			}
		}
		for _, source := range sources {
			candidates, err := source()
			if err != nil && !yield(nil, err) {
				return
			}
			for _, o := range candidates {
				n, err := e.lost(p, r, o)
				found := n != nil || err != nil
				if found && !yield(n, err) {
					return
				}
			}
		}
		e.operatorLosses(p, r, yield)
	}
}

// candidates lists the objects of a kind that the policy may protect. Those right beside
// or below the targets are read up to date, since one may have been made a moment ago.
func (e *evaluation) candidates(p *Policy, kind schema.GroupKind, targets []*object.Object) (candidates []*object.Object, err error) {
	listed := map[string]bool{}
	for _, target := range targets {
		var near []*object.Object
		var failed error
		switch namespace := namespaceOf(target); {
		case target.Ref == object.DefinitionOf(e.set.kinds, kind):
			return e.selectable(kind, "")
		case target.Kind == object.KindClaim && kind == object.KindVolume:
			near, failed = e.volumeOf(target)
		case target.Kind == object.KindNamespace && kind == object.KindVolume:
			near, failed = e.volumesIn(target.Name)
		case namespace != "" && e.set.kinds[kind].Namespaced && !listed[namespace]:
			near, failed = e.selectable(kind, namespace)
			listed[namespace] = true
		}
		candidates, err = append(candidates, near...), cmp.Or(err, failed)
	}
	known, failed := e.world.Known(kind)
	upToDate := map[types.UID]bool{}
	for _, o := range candidates {
		upToDate[o.UID] = true
	}
	known = slices.DeleteFunc(known, func(o *object.Object) bool { return listed[o.Namespace] || upToDate[o.UID] || !p.mayProtect(o) })
	slices.SortFunc(known, func(a, b *object.Object) int { return cmp.Compare(a.UID, b.UID) })
	return append(candidates, known...), cmp.Or(err, failed)
}

func sameUID(o *object.Object) func(*object.Object) bool {
	return func(other *object.Object) bool { return other.UID == o.UID }
}

// namespaceOf is the namespace that an object is in, or that it is.
func namespaceOf(o *object.Object) string {
	if o.Kind == object.KindNamespace {
		return o.Name
	}
	return o.Namespace
}

func (e *evaluation) volumeOf(claim *object.Object) ([]*object.Object, error) {
	spec, err := e.graph.Spec(claim)
	if spec.Volume == "" {
		return nil, err
	}
	volume, err := e.get(object.Ref{Kind: object.KindVolume, Name: spec.Volume})
	if volume == nil {
		return nil, err
	}
	return []*object.Object{volume}, nil
}

func (e *evaluation) volumesIn(namespace string) (volumes []*object.Object, err error) {
	claims, err := e.list(object.KindClaim, namespace)
	for _, claim := range claims {
		volume, failed := e.volumeOf(claim)
		volumes, err = append(volumes, volume...), cmp.Or(err, failed)
	}
	return volumes, err
}

// lost says why the policy protects an object that the deletion takes. It is nil if either is not so.
func (e *evaluation) lost(p *Policy, r Request, o *object.Object) (*Need, error) {
	// A workload's Pods come and go in a live namespace, so they count only for a policy that selects them.
	replaceable := slices.Contains(runningKinds, o.Kind) && !slices.ContainsFunc(p.entries, func(en *entry) bool { return en.matches(o) })
	if replaceable || !p.mayProtect(o) || e.set.exempt(o) {
		return nil, nil
	}
	taken, doubt := e.deletion.Takes(o)
	if taken == nil && doubt == nil {
		return nil, nil
	}
	n, err := e.need(p, o)
	switch {
	case n == nil:
		return nil, err
	case taken == nil:
		return nil, doubt
	case len(p.dependents) == 0:
		return n, nil
	}
	n.Dependents = slices.DeleteFunc(n.Dependents, func(dependent *object.Object) bool { return e.goesFirst(r, dependent, taken) })
	if !n.needed() {
		return nil, nil
	}
	return n, nil
}

// goesFirst says whether a dependent goes in the same deletion as an object that it needs, and is sure to have finished before that goes.
func (e *evaluation) goesFirst(r Request, dependent *object.Object, needed *graph.Taken) bool {
	if r.Ordered && slices.ContainsFunc(r.targets(), sameUID(dependent)) {
		return true
	}
	goes, _ := e.deletion.Takes(dependent)
	if goes == nil {
		return false
	}
	// Protection itself holds what is needed in a terminating namespace.
	namespace, _ := e.deletion.Named(object.NamespaceRef(namespaceOf(needed.Object)))
	held := namespace != nil && goes.Relation == graph.InNamespace
	return held || collectedSideBySide(needed, goes) || e.deletion.Outlasts(needed, goes)
}
