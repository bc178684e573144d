package ownership

import (
	"errors"
	"fmt"
	"slices"

	"belay.dev/belay/policy/internal/expr"
	"belay.dev/belay/policy/internal/object"
)

// departedKeys lists the shared keys that go with the claims that end now: those
// that no remaining owner yields too. If any owner's keys are unknown, all stay.
func (d *evaluation) departedKeys() ([]string, error) {
	if d.child.Kept() || d.set.protected(d.child) || d.child.Terminating() || len(d.unreadable) > 0 {
		return nil, nil
	}
	keys, err := d.sharedKeys(func(t *claimState) bool { return t.ending && t.owner != nil && d.enforced(t) && t.doubt == nil })
	if err == nil && len(keys) > 0 {
		var wanted []string
		wanted, err = d.sharedKeys(func(t *claimState) bool { return !t.ending && t.State != Ended && t.State != Pruned })
		keys = slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(wanted, key) })
	}
	if expr.Failed(err) {
		d.problems = append(d.problems, "shared keys stay: "+err.Error())
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

func (d *evaluation) sharedKeys(of func(*claimState) bool) ([]string, error) {
	var keys []string
	for _, t := range d.ties {
		for _, p := range t.policies {
			if p.sharedKeys == nil || !of(t) {
				continue
			}
			owner := t.owner
			if !t.ending {
				// A remaining owner may have just taken the key over.
				live, err := d.cluster.Read(object.Mark{Ref: t.Owner, UID: t.UID})
				if errors.Is(err, object.ErrNotServed) {
					return nil, expr.Failure(fmt.Errorf("%s: %w", t.mark, err))
				}
				if err != nil {
					return nil, err
				}
				if owner = live; owner == nil {
					continue
				}
			}
			yielded, err := p.sharedKeys.Strings(d.cluster, expr.Scope{Child: d.child, Owner: owner})
			if err != nil {
				return nil, policyError(p, err)
			}
			keys = append(keys, yielded...)
		}
	}
	return keys, nil
}
