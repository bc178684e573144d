package graph

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// This file has the sequence in which things go when the targets are simply deleted, all at once.

// The phases of one object's deletion, in which what goes with it is deleted. Each waits for the one before.
const (
	phasePods = iota
	phaseContents
	phaseHeld
	// A child's wave is added to these two.
	phaseChildren   = 10
	phaseAfterwards = 20
)

// Hold tells the forecast that a policy holds an object in its terminating namespace, until the awaited objects have gone.
func (d *Deletion) Hold(held *object.Object, awaited map[types.UID]bool) {
	if d.holds == nil {
		d.holds = map[types.UID]map[types.UID]bool{}
	}
	d.holds[held.UID] = awaited
}

// phase says when, in the deletion of its cause, an object is deleted.
func (t *Taken) phase() int {
	switch t.Relation {
	case InNamespace:
		if t.Kind == object.KindPod {
			return phasePods
		}
	case BelayOwner:
		if afterOwner, _ := t.Cascade.timing(); afterOwner {
			return phaseAfterwards + t.Cascade.Wave
		}
		return phaseChildren + t.Cascade.Wave
	case NativeOwner, BoundClaim:
		if !t.foreground {
			return phaseAfterwards
		}
	}
	return phaseContents
}

// awaited says whether an object's cause stays until the object has gone.
func (t *Taken) awaited() bool { return t.phase() < phaseAfterwards+ownership.WaveFirst }

// afterFinalizers says whether an object is deleted only once its cause's operators have finished.
func (t *Taken) afterFinalizers() bool {
	if t.Relation == BelayOwner {
		_, immediately := t.Cascade.timing()
		return !immediately
	}
	return !t.awaited()
}

// Stages numbers all that Explore has found, from 1. An object's stage comes after that of its cause, and after all that it waits for.
func (d *Deletion) Stages() map[*Taken]int {
	phase := func(t *Taken) int {
		if d.holds[t.UID] != nil {
			return phaseHeld
		}
		return t.phase()
	}
	below := map[*Taken][]*Taken{}
	for _, t := range d.all {
		below[t.Cause] = append(below[t.Cause], t)
	}
	stages := map[*Taken]int{}
	// place numbers an object and what goes with it, and returns the last stage that they take.
	var place func(t *Taken, stage int) int
	place = func(t *Taken, stage int) int {
		stages[t] = stage
		along, last := below[t], stage
		slices.SortStableFunc(along, func(a, b *Taken) int { return cmp.Compare(phase(a), phase(b)) })
		for i, next := range along {
			if i == 0 || phase(next) != phase(along[i-1]) {
				stage = last + 1
			}
			last = max(last, place(next, stage))
		}
		return last
	}
	for _, target := range below[nil] {
		place(target, 1)
	}
	return stages
}

// Outlasts says whether an object is sure to be there until a dependent's operators have finished with it.
// Where that is a race, it is false.
func (d *Deletion) Outlasts(needed, dependent *Taken) bool {
	if d.holds[needed.UID][dependent.UID] {
		return true
	}
	// Go up from the dependent for as long as each object waits for the one below it.
	var awaited *Taken
	for above := dependent; above != nil; above = above.Cause {
		switch branch := needed.branchUnder(above); {
		case above == needed:
			return true
		case branch != nil && above == dependent:
			return branch.afterFinalizers()
		case branch != nil:
			return awaited.phase() < branch.phase()
		case !above.awaited():
			return false
		}
		awaited = above
	}
	return false
}

// branchUnder returns the object among t and its causes whose own cause is the ancestor, or nil.
func (t *Taken) branchUnder(ancestor *Taken) *Taken {
	for ; t != nil; t = t.Cause {
		if t.Cause == ancestor {
			return t
		}
	}
	return nil
}
