package ownership

import (
	"cmp"
	"fmt"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
)

// keepIfFailure is the doubt that a failing keepIf casts on a claim.
type keepIfFailure struct{ error }

// keepIf asks every policy of the claim whether the child should outlive it.
// An expression that fails casts doubt on the claim.
func (e *evaluation) keepIf(cs *claimState, owner *object.Object) (bool, error) {
	for _, p := range cs.policies {
		keep, err := e.evalKeepIf(p, owner)
		if expr.Failed(err) && cs.State == Scheduled && p.keepIf.Reads(expr.Owner) {
			// It was false when the claim was scheduled, and the owner may be past reading now.
			// What it reads on the child and elsewhere can still make it true.
			if keep, err = e.evalKeepIf(p, nil); expr.Failed(err) {
				continue
			}
		}
		if expr.Failed(err) {
			cs.doubt = keepIfFailure{cmp.Or(cs.doubt, policyError(p, err))}
		} else if keep || err != nil {
			return keep, err
		}
	}
	return false, nil
}

func (e *evaluation) evalKeepIf(p *Policy, owner *object.Object) (bool, error) {
	if p.keepIf == nil {
		return false, nil
	}
	in, err := e.scope(p.keepIf, owner, true)
	if err == nil && p.keepIf.Reads(expr.Related) {
		in.Related, err = e.set.relatedTo(p, e.child, e.cluster)
	}
	if err != nil {
		return false, err
	}
	return p.keepIf.Bool(e.cluster, in)
}

// scope collects an expression's objects. With live it reads the namespace from the API server.
func (e *evaluation) scope(expression *expr.Expression, owner *object.Object, live bool) (expr.Scope, error) {
	in := expr.Scope{Child: e.child, Owner: owner}
	if !expression.Reads(expr.Namespace) || e.child.Namespace == "" {
		return in, nil
	}
	var err error
	if live {
		in.Namespace, err = e.cluster.Read(object.Mark{Ref: object.NamespaceRef(e.child.Namespace)})
	} else {
		in.Namespace, err = object.NamespaceOf(e.cluster, e.child.Namespace)
	}
	if in.Namespace == nil && err == nil {
		err = fmt.Errorf("namespace %s is not known", e.child.Namespace)
	}
	return in, err
}

func policyError(p *Policy, err error) error { return fmt.Errorf("policy %s: %w", p.Name, err) }
