package ownership

import (
	"errors"
	"fmt"
	"slices"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
)

// departedKeys lists the shared keys that go with the claims that end now: those
// that no remaining owner yields too. If any owner's keys are unknown, all stay.
func (e *evaluation) departedKeys() ([]string, error) {
	if e.child.Kept() || e.set.exempt(e.child) || e.child.Terminating() || len(e.unreadable) > 0 {
		return nil, nil
	}
	keys, err := e.sharedKeys(func(cs *claimState) bool { return cs.ending() && cs.owner != nil && e.enforced(cs) && cs.doubt == nil })
	if err == nil && len(keys) > 0 {
		var wanted []string
		wanted, err = e.sharedKeys(func(cs *claimState) bool { return !cs.ending() && !cs.State.over() })
		keys = slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(wanted, key) })
	}
	if expr.Failed(err) {
		e.problems = append(e.problems, "shared keys stay: "+err.Error())
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

func (e *evaluation) sharedKeys(of func(*claimState) bool) ([]string, error) {
	var keys []string
	for _, cs := range e.states {
		for _, p := range cs.policies {
			if p.sharedKeys == nil || !of(cs) {
				continue
			}
			owner := cs.owner
			if !cs.ending() {
				// A remaining owner may have just taken the key over.
				live, err := e.cluster.Read(object.Mark{Ref: cs.Owner, UID: cs.UID})
				if errors.Is(err, object.ErrNotServed) {
					return nil, expr.Failure(fmt.Errorf("%s: %w", cs.mark, err))
				}
				if err != nil {
					return nil, err
				}
				if owner = live; owner == nil {
					continue
				}
			}
			yielded, err := p.sharedKeys.Strings(e.cluster, expr.Scope{Child: e.child, Owner: owner})
			if err != nil {
				return nil, policyError(p, err)
			}
			keys = append(keys, yielded...)
		}
	}
	return keys, nil
}
