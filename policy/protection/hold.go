package protection

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// This file has a ProtectionPolicy's part in the hold of a terminating namespace, which package teardown builds.

// Holds says whether the policy holds objects in a terminating namespace. It holds one only while
// dependents need it: one that is always protected would block the namespace until the timeout.
func (p *Policy) Holds() bool {
	hasDependents := len(p.dependents) > 0 || p.operators != nil
	return hasDependents && len(p.Errors) == 0 && !p.Audit()
}

// Timeout is how long after a namespace's deletion the policy stops holding.
func (p *Policy) Timeout() time.Duration { return p.timeout }

// Covers says whether the policy may hold objects of a kind.
func (p *Policy) Covers(kind schema.GroupKind) bool {
	withSupport := slices.ContainsFunc(p.entries, func(en *entry) bool { return en.withSupport })
	kinds := p.objectKinds()
	if withSupport || p.operators != nil {
		kinds = slices.Concat(kinds, graph.SupportKinds, runningKinds)
	}
	if p.operators != nil {
		kinds = append(kinds, operatorKinds...)
	}
	return slices.Contains(kinds, kind)
}

// Needed lists those of a terminating namespace's objects that dependents need. It goes on to the dependents
// that are needed in other terminating namespaces, so that the caller can tell when two namespaces wait for each other.
func (s *Set) Needed(p *Policy, namespace string, contents []*object.Object, world World, now time.Time) []*Need {
	e := s.evaluate(world, now, namespace)
	var needs []*Need
	asked := map[types.UID]bool{}
	for queue := slices.Clone(contents); len(queue) > 0; queue = queue[1:] {
		o := queue[0]
		mayHold := p.mayProtect(o) || e.mayServeOperator(p, o)
		if asked[o.UID] || !mayHold {
			continue
		}
		asked[o.UID] = true
		n, err := e.needInTeardown(p, o)
		if err != nil {
			n = cmp.Or(n, &Need{Object: o})
			n.Blind = err
		}
		if n == nil || !n.needed() {
			continue
		}
		needs = append(needs, n)
		for _, dependent := range n.Dependents {
			if dependent.Namespace != namespace && e.inTerminatingNamespace(dependent) {
				queue = append(queue, dependent)
			}
		}
	}
	return needs
}

func (e *evaluation) inTerminatingNamespace(o *object.Object) bool {
	if o.Namespace == "" {
		return false
	}
	namespace, _ := e.get(object.NamespaceRef(o.Namespace))
	return namespace.Terminating()
}
