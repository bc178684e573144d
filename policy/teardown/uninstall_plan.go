package teardown

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// collectorLag is how long the garbage collector may take to delete an object whose owner has gone.
// It learns of a new kind only every 30 s.
const collectorLag = 40 * time.Second

// Plan says which objects of a Helm release must outlast which dependents. It never changes.
type Plan struct {
	// Targets are the objects that the uninstall deletes by name.
	Targets []*object.Object
	// Blind lists what couldn't be read, so that there may be more dependents.
	Blind []BlindSpot
	// Stranded lists the live objects outside the release whose operator goes with it. They are never deleted or awaited.
	Stranded []Dependent

	dependents []dependent
	// companions are the targets without a finalizer that the graph deletes along with the dependents of a stage.
	companions map[int][]*object.Object
}

// dependent is a finalized object that an uninstall may have to wait for.
type dependent struct {
	*object.Object
	// target is the delete that takes it, which is usually its own. It is nil once that has gone, and outside the release.
	target *object.Object
	// stage is that delete's place in the graph's order, or outsideStage.
	stage int
	// needs has the targets whose delete takes something that it needs.
	needs map[types.UID]bool
	// ownerGone is when its target was first missed.
	ownerGone time.Time
}

// outsideStage is the stage of a dependent that was terminating already. Nothing has to be deleted for it.
const outsideStage = -1

// Watched lists the objects whose changes can end a wait.
func (p *Plan) Watched() []*object.Object {
	var watched []*object.Object
	for _, d := range p.dependents {
		watched = append(watched, d.Object)
		if d.target != nil {
			watched = append(watched, d.target)
		}
	}
	for _, companions := range p.companions {
		watched = append(watched, companions...)
	}
	return watched
}

// Updated returns the plan with the watched objects as they are now. Those that are not in live have gone.
func (p *Plan) Updated(live map[types.UID]*object.Object, now time.Time) *Plan {
	next := *p
	next.dependents, next.companions = nil, map[int][]*object.Object{}
	for _, d := range p.dependents {
		was := d.Object
		d.Object = live[was.UID]
		if d.target != nil {
			d.target = live[d.target.UID]
		}
		if d.Object == nil || !d.Finalized() {
			continue
		}
		if d.target == nil && !d.Terminating() {
			d.ownerGone = cmp.Or(d.ownerGone, now)
			orphaned := !object.SameReferences(was, d.Object)
			if orphaned || now.Sub(d.ownerGone) > collectorLag {
				continue
			}
		}
		next.dependents = append(next.dependents, d)
	}
	for stage, companions := range p.companions {
		for _, o := range companions {
			if live[o.UID] != nil {
				next.companions[stage] = append(next.companions[stage], live[o.UID])
			}
		}
	}
	return &next
}

// Without returns the plan without the targets whose delete was refused, and the dependents that go with them.
func (p *Plan) Without(refused map[types.UID]bool) *Plan {
	next := *p
	next.dependents = slices.DeleteFunc(slices.Clone(p.dependents), func(d dependent) bool { return d.target != nil && refused[d.target.UID] })
	next.companions = map[int][]*object.Object{}
	for stage, companions := range p.companions {
		next.companions[stage] = slices.DeleteFunc(slices.Clone(companions), func(o *object.Object) bool { return refused[o.UID] })
	}
	return &next
}

// Underway says whether the deletion of some dependent has begun, and has not ended.
func (p *Plan) Underway() bool {
	return slices.ContainsFunc(p.dependents, func(d dependent) bool { return d.Terminating() || d.target == nil || d.target.Terminating() })
}

// Collecting says whether a dependent has lost its owner, and is yet to be deleted by the garbage collector.
func (p *Plan) Collecting() bool {
	return slices.ContainsFunc(p.dependents, func(d dependent) bool { return d.target == nil && !d.Terminating() })
}

// Remaining counts the dependents.
func (p *Plan) Remaining() int { return len(p.dependents) }

// awaitedBy leaves out held access, as in a namespace: the other dependents can't do without it.
func (d dependent) awaitedBy(p *Policy) bool {
	return p.awaits(d.Object) != "" && !p.keeps(d.Object)
}

// before lists the dependents that must go before a target under a policy: those that need it, and those that need one of these.
func (p *Plan) before(policy *Policy, target *object.Object) []dependent {
	candidates := slices.DeleteFunc(slices.Clone(p.dependents), func(d dependent) bool { return !d.awaitedBy(policy) })
	// A target that takes a dependent has a stage. It waits only for earlier ones, so no two wait for each other.
	if i := slices.IndexFunc(candidates, func(d dependent) bool { return d.target != nil && d.target.UID == target.UID }); i >= 0 {
		own := candidates[i].stage
		candidates = slices.DeleteFunc(candidates, func(d dependent) bool { return d.stage >= own })
	}
	if policy.keeps(target) {
		return candidates
	}
	if !policy.Spec.HoldNeeded {
		return nil
	}
	var found []dependent
	for deleted := []types.UID{target.UID}; len(deleted) > 0; deleted = deleted[1:] {
		candidates = slices.DeleteFunc(candidates, func(d dependent) bool {
			if !d.needs[deleted[0]] {
				return false
			}
			found = append(found, d)
			if d.target != nil {
				deleted = append(deleted, d.target.UID)
			}
			return true
		})
	}
	return found
}

// next lists the targets to delete now: those of the earliest stage that has not finished, but for any that an outsider still needs.
func (p *Plan) next(awaited []dependent) []*object.Object {
	own := slices.DeleteFunc(slices.Clone(awaited), func(d dependent) bool { return d.stage == outsideStage })
	if len(own) == 0 {
		return nil
	}
	stage := slices.MinFunc(own, func(a, b dependent) int { return cmp.Compare(a.stage, b.stage) }).stage
	candidates := slices.Clone(p.companions[stage])
	for _, d := range own {
		if d.stage == stage && d.target != nil {
			candidates = append(candidates, d.target)
		}
	}
	return slices.DeleteFunc(candidates, func(o *object.Object) bool {
		needed := slices.ContainsFunc(awaited, func(d dependent) bool { return d.stage == outsideStage && d.needs[o.UID] })
		return needed || o.Terminating()
	})
}
