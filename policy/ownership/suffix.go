package ownership

import (
	"fmt"
	"slices"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
)

// This file has owner.from.suffixMatch. In the claim data-dir-db-0, the StatefulSet may be
// dir-db or db, and only those objects can tell which of them it is. It may be both.

// readings lists the owners that a mark may mean, the whole name first.
func (p *Policy) readings(mark object.Mark) []object.Mark {
	marks := []object.Mark{mark}
	if p.suffixMatch == nil {
		return marks
	}
	for i, r := range mark.Name {
		if r == '-' && i+1 < len(mark.Name) {
			shorter := mark
			shorter.Name = mark.Name[i+1:]
			marks = append(marks, shorter)
		}
	}
	return marks
}

// narrow keeps the readings whose objects are the child's owners. Doubt is set if the expression fails on one.
func (cc *childClaims) narrow(p *Policy, readings []object.Mark) (marks []object.Mark, doubt, err error) {
	if p.suffixMatch == nil || len(readings) == 0 {
		return readings, nil, nil
	}
	stored, _ := ReadBinding(cc.child)
	for _, mark := range readings {
		// An owner that has gone can't be asked again, so the binding's word stands.
		matches := slices.ContainsFunc(stored.Claims, func(c Claim) bool { return c.Owner == mark.Ref && c.State != Pending })
		if owner := cc.cluster.Cached(mark); owner != nil && !matches {
			matches, err = p.suffixMatch.Bool(cc.cluster, expr.Scope{Child: cc.child, Owner: owner})
		}
		if expr.Failed(err) {
			matches, doubt, err = true, policyError(p, err), nil
		}
		if err != nil {
			return nil, nil, err
		}
		if matches {
			marks = append(marks, mark)
		}
	}
	if len(marks) == 0 && cc.cluster.Cached(readings[0]) == nil {
		// A child with no owner yet is pending, so that it is reported.
		return readings[:1], nil, nil
	}
	return marks, doubt, nil
}

// confirmNoOtherReading fails if the API server has an owner of the child's that the cache doesn't show yet.
func (e *evaluation) confirmNoOtherReading() error {
	for _, cs := range e.ending() {
		for _, p := range cs.policies {
			if err := e.confirmReadingsUnder(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *evaluation) confirmReadingsUnder(p *Policy) error {
	if p.suffixMatch == nil {
		return nil
	}
	readings, _ := e.set.marksUnder(p, e.child, nil)
	for _, mark := range readings {
		if e.byMark[mark] != nil {
			continue
		}
		owner, err := e.cluster.Read(mark)
		matches := false
		if owner != nil {
			matches, err = p.suffixMatch.Bool(e.cluster, expr.Scope{Child: e.child, Owner: owner})
		}
		if err != nil {
			return err
		}
		if matches {
			return fmt.Errorf("%s is an owner too, which the cache doesn't show yet", owner.Ref)
		}
	}
	return nil
}
