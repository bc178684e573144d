package ownership

import (
	"fmt"
	"slices"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
)

// maxEvaluated is for how many children, or owners of one child, one review runs an expression twice.
const maxEvaluated = 100

// changesResult says whether an update of the object behind a variable changes, for one
// child, the result of an expression that computes the keys that it reads. Guarding every
// key instead would lock out the controllers that label and annotate such objects.
// A read that fails counts as a change, and the writer's next try settles it.
func (s *Set) changesResult(p *Policy, expressions []*expr.Expression, variable string, old, now, child *object.Object, c object.Cluster) bool {
	for _, e := range expressions {
		if !expr.InputsOf(variable, e).Computed || changedAnything(old, now) == "" {
			continue
		}
		owners := []*object.Object{nil}
		if variable != expr.Owner && e.Reads(expr.Owner) {
			owners = cachedOwners(p, child, c)
		}
		for _, owner := range owners {
			in, err := s.scopeOf(p, e, child, owner, c)
			if err != nil {
				return true
			}
			before, beforeErr := result(p, e, in.With(variable, old), c)
			after, afterErr := result(p, e, in.With(variable, now), c)
			if beforeErr != nil || afterErr != nil || before != after {
				return true
			}
		}
	}
	return false
}

func cachedOwners(p *Policy, child *object.Object, c object.Cluster) []*object.Object {
	var owners []*object.Object
	stored, _ := ReadBinding(child)
	for _, claim := range stored.Claims {
		if slices.Contains(claim.Policies, p.Name) && len(owners) < maxEvaluated {
			if owner := c.Cached(object.Mark{Ref: claim.Owner, UID: claim.UID}); owner != nil {
				owners = append(owners, owner)
			}
		}
	}
	return owners
}

// scopeOf collects the objects that an expression reads about a child.
func (s *Set) scopeOf(p *Policy, e *expr.Expression, child, owner *object.Object, c object.Cluster) (expr.Scope, error) {
	in := expr.Scope{Child: child, Owner: owner}
	var err error
	if e.Reads(expr.Namespace) && child.Namespace != "" {
		in.Namespace, err = object.NamespaceOf(c, child.Namespace)
	}
	if err == nil && e.Reads(expr.Related) {
		in.Related, err = s.relatedTo(p, child, c)
		if expr.Failed(err) {
			return in, nil
		}
	}
	return in, err
}

// result evaluates an expression to something that can be compared. That it fails is a result too, since that keeps a child.
func result(p *Policy, e *expr.Expression, in expr.Scope, c object.Cluster) (string, error) {
	if e == p.sharedKeys {
		keys, err := e.Strings(c, in)
		return valueOrFailure(fmt.Sprintf("%q", slices.Sorted(slices.Values(keys))), err)
	}
	holds, err := e.Bool(c, in)
	return valueOrFailure(fmt.Sprint(holds), err)
}

func valueOrFailure(value string, err error) (string, error) {
	if expr.Failed(err) {
		return "failed", nil
	}
	return value, err
}
