package protection

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/object"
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
	// User is the caller's name, if it is known.
	User string
	// With lists other objects that are deleted at the same time, as by a Helm uninstall. A refusal is then of them all.
	With []*object.Object
	// Ordered says that the dependents among them are deleted first, and waited for.
	Ordered bool
	// Propagation may be empty, which means background.
	Propagation metav1.DeletionPropagation
	Now         time.Time
}

func (r Request) targets() []*object.Object { return append([]*object.Object{r.Object}, r.With...) }

// Refusal is one policy's objection to a delete.
type Refusal struct {
	Need
	Policy string
	// Target is the delete that would take the protected object.
	Target *object.Object
	// Audit says that the policy only warns.
	Audit bool
	// Until is when the object is let go in any case. It is zero unless a terminating namespace or an owner waits for it.
	Until time.Time
	// ByCollector says that the delete is the garbage collector's, and not in a terminating namespace.
	ByCollector bool
	// Message is the policy's own.
	Message string
	// Overrides has a list from each policy that restricts who may set the allow-delete label on the objects in ToLabel.
	Overrides Overrides

	pruned []*object.Object
}

// Check lists the policies' objections to a delete, one for each at most. An error means that there may be more.
func (s *Set) Check(r Request, world World) (refusals []Refusal, err error) {
	checked := slices.DeleteFunc(r.targets(), s.exempt)
	if len(checked) == 0 || r.Caller == WorkloadController || len(s.Policies) == 0 {
		return nil, nil
	}
	e := s.evaluate(world, r.Now, r.Object.Namespace)
	e.deletion = e.graph.Delete(r.Propagation, checked...)
	if r.Ordered {
		e.goFirst = r.targets()
	}
	for _, p := range s.valid() {
		refusal, failed := e.objection(p, r)
		err = cmp.Or(err, failed)
		if refusal != nil {
			refusal.Policy, refusal.Audit, refusal.Message = p.Name, p.Audit(), p.Spec.Message
			refusal.Target = e.targetOf(refusal.Object, r)
			refusal.pruned = e.prunedLosses(p, r, refusal)
			refusals = append(refusals, *refusal)
		}
	}
	for i := range refusals {
		refusals[i].Overrides = e.overridesFor(refusals[i].ToLabel(), refusals)
	}
	return refusals, err
}

func (e *evaluation) targetOf(protected *object.Object, r Request) *object.Object {
	taken, _ := e.deletion.Takes(protected)
	if taken == nil {
		return r.Object
	}
	return taken.Target().Object
}

// objection says why a policy objects to a delete, or is nil.
func (e *evaluation) objection(p *Policy, r Request) (*Refusal, error) {
	// The namespace is read before the dependents, whose lists may use up the time.
	var namespace *object.Object
	if r.Object.Namespace != "" && (p.mayProtect(r.Object) || e.mayServeOperator(p, r.Object) || p.mayTakeAlong(r.Object.Kind, r.Caller)) {
		var err error
		namespace, err = e.get(object.NamespaceRef(r.Object.Namespace))
		if err != nil {
			return nil, err
		}
	}
	if namespace.Terminating() {
		n, err := e.held(p, r.Object, namespace, r.Now)
		if n == nil {
			return nil, err
		}
		return &Refusal{Need: *n, Until: namespace.Deleted.Add(p.timeout)}, nil
	}
	n, err := e.threatened(p, r)
	switch {
	case n == nil:
		return nil, err
	case r.Caller == Sweeper:
		return e.objectionToCollector(p, r, n)
	}
	return &Refusal{Need: *n}, nil
}

// held says why an object in a terminating namespace has to stay for now. It is held only while dependents
// need it. Holding one that is always protected would block the namespace until the timeout.
func (e *evaluation) held(p *Policy, o, namespace *object.Object, now time.Time) (*Need, error) {
	if !now.Before(namespace.Deleted.Add(p.timeout)) || namespace.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased {
		return nil, nil
	}
	n, err := e.needInTeardown(p, o)
	if n == nil || !n.needed() {
		return nil, err
	}
	return n, nil
}

// mayProtect is a quick test that spares the reads of most objects' owners.
func (p *Policy) mayProtect(o *object.Object) bool {
	return slices.ContainsFunc(p.entries, func(en *entry) bool { return en.matches(o) || en.maySupport(o) })
}
