package protection

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Caller says who asks for a delete, as far as that matters.
type Caller int

// The callers.
const (
	// Anyone is a person, an operator or Belay itself.
	Anyone Caller = iota
	// Sweeper is the namespace controller or the garbage collector, which carry out a deletion that is already under way.
	Sweeper
	// WorkloadController is a part of Kubernetes that replaces Pods.
	WorkloadController
)

// Request is a delete.
type Request struct {
	Object *object.Object
	Caller Caller
	// Orphan says that the object's dependents and children are to stay.
	Orphan bool
	// Along lists what Belay's cascade would delete with the object.
	Along []*object.Object
	Now   time.Time
}

// Refusal is one policy's objection to a delete.
type Refusal struct {
	Need
	Policy string
	// Audit says that the policy only warns.
	Audit bool
	// Until is when the object is let go in any case. It is zero outside a terminating namespace.
	Until time.Time
}

// Check lists the policies' objections to a delete, one for each at most. An error means that there may be more.
func (s *Set) Check(r Request, world World) (refusals []Refusal, err error) {
	if s.exempt(r.Object) || r.Caller == WorkloadController || len(s.Policies) == 0 {
		return nil, nil
	}
	e := &evaluation{set: s, world: world}
	for _, p := range s.valid() {
		n, until, failed := e.objection(p, r)
		if err = cmp.Or(err, failed); n != nil {
			refusals = append(refusals, Refusal{Need: *n, Policy: p.Name, Audit: p.Audit(), Until: until})
		}
	}
	return refusals, err
}

// objection says why a policy objects to a delete and, in a terminating namespace, until when.
func (e *evaluation) objection(p *Policy, r Request) (n *Need, until time.Time, err error) {
	if r.Caller != Sweeper {
		// Most deletes are harmless whatever state their namespace is in, which spares them a read of it.
		own, ownErr := e.need(p, r.Object)
		if n, err = e.threatened(p, r); own == nil && n == nil && ownErr == nil && err == nil {
			return nil, until, nil
		}
	}
	if r.Object.Namespace == "" {
		return n, until, err
	}
	namespace, unread := e.get(object.NamespaceRef(r.Object.Namespace))
	switch {
	case unread != nil:
		return nil, until, unread
	case namespace.Terminating():
		n, err = e.held(p, r.Object, namespace, r.Now)
		until = namespace.Deleted.Add(p.timeout)
	}
	return n, until, err
}

// held says why an object in a terminating namespace has to stay for now. Only a need can end, so only a need holds.
func (e *evaluation) held(p *Policy, o, namespace *object.Object, now time.Time) (*Need, error) {
	if !now.Before(namespace.Deleted.Add(p.timeout)) || namespace.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased {
		return nil, nil
	}
	n, err := e.need(p, o)
	if n == nil || !n.needed() {
		return nil, err
	}
	return n, nil
}

// threatened finds a protected object that a delete would take: the target, or one that goes with it.
func (e *evaluation) threatened(p *Policy, r Request) (*Need, error) {
	loss := e.lossOf(r)
	protected := func(o *object.Object) (*Need, error) {
		if slices.Contains(runningKinds, o.Kind) && !slices.Contains(p.objectKinds(), o.Kind) {
			return nil, nil
		}
		n, err := e.need(p, o)
		if n == nil || len(p.dependents) == 0 {
			return n, err
		}
		if n.Dependents = slices.DeleteFunc(n.Dependents, func(d *object.Object) bool { return loss.precedes(d, o) }); !n.needed() {
			return nil, nil
		}
		return n, nil
	}
	for _, o := range loss.roots {
		if n, err := protected(o); n != nil || err != nil {
			return n, err
		}
	}
	for _, kind := range p.objectKinds() {
		along, err := e.takenAlong(p, loss, kind)
		if err != nil {
			return nil, err
		}
		for _, o := range along {
			if n, err := protected(o); n != nil || err != nil {
				return n, err
			}
		}
	}
	return nil, nil
}

// loss is what a delete takes, before the garbage collector adds to it.
type loss struct {
	kinds object.Kinds
	// roots are the target and what Belay deletes with it.
	roots []*object.Object
	// containers has the Namespaces and CRDs among the roots, and owners the roots whose dependents are collected.
	containers map[object.Ref]bool
	owners     map[types.UID]bool
}

func (e *evaluation) lossOf(r Request) loss {
	l := loss{kinds: e.set.kinds, roots: []*object.Object{r.Object}, containers: map[object.Ref]bool{}, owners: map[types.UID]bool{}}
	if !r.Orphan {
		l.roots = append(l.roots, r.Along...)
	}
	for _, o := range l.roots {
		if l.owners[o.UID] = !r.Orphan; object.IsContainer(o.Kind) {
			l.containers[o.Ref] = true
		}
	}
	return l
}

// precedes says whether a dependent goes in the same deletion as an object that it needs, and is sure to have gone first.
// An owner goes before what it owns, and a terminating namespace holds what is needed in it.
func (l loss) precedes(dependent, needed *object.Object) bool {
	inside := func(o *object.Object) bool { return l.containers[object.NamespaceRef(o.Namespace)] }
	return dependent.UID == l.roots[0].UID || inside(dependent) && (inside(needed) || needed.Kind == object.KindNamespace && needed.Name == dependent.Namespace)
}

// takenAlong lists the objects of a kind that go with their Namespace, their CRD or their native owners.
func (e *evaluation) takenAlong(p *Policy, l loss, kind schema.GroupKind) (along []*object.Object, err error) {
	if l.containers[object.DefinitionOf(l.kinds, kind)] {
		return e.list(kind, "")
	}
	namespaced, searched := l.kinds[kind].Namespaced, map[string]bool{}
	for _, root := range l.roots {
		var candidates []*object.Object
		if root.Kind == object.KindNamespace && namespaced {
			if candidates, err = e.list(kind, root.Name); err != nil {
				return nil, err
			}
			along = append(along, candidates...)
		}
		if !l.owners[root.UID] || !p.hasOwnerKind(root.Kind) || searched[root.Namespace] || root.Namespace != "" && !namespaced {
			continue
		}
		if searched[root.Namespace] = true; root.Namespace == "" {
			candidates, err = e.world.Known(kind)
		} else {
			candidates, err = e.list(kind, root.Namespace)
		}
		if err != nil {
			return nil, err
		}
		for _, o := range candidates {
			if len(o.OwnerReferences) == 0 || !p.mayProtect(o) {
				continue
			}
			if goes, err := e.ownedBy(o, l.owners, map[types.UID]bool{}); err != nil {
				return nil, err
			} else if goes {
				along = append(along, o)
			}
		}
	}
	return along, nil
}

// mayProtect is a quick test that spares the reads of most objects' owners.
func (p *Policy) mayProtect(o *object.Object) bool {
	return slices.ContainsFunc(p.entries, func(en *entry) bool {
		return en.matches(o) || en.withSupport && (o.Kind.Group == object.RBACGroup || cmp.Or(en.namespace.fixed(), o.Namespace) == o.Namespace)
	})
}
