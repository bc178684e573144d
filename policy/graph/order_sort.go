package graph

import (
	"cmp"
	"maps"
	"slices"
)

// sort makes stages: each has, of the deletes that wait for no other, those of the lowest rank.
func (o *ordering) sort(ranks map[*Taken]int) {
	left := slices.SortedFunc(maps.Keys(ranks), func(a, b *Taken) int {
		// An owner goes before what it owns, so that it doesn't make that again.
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(len(o.triggersOf(a)), len(o.triggersOf(b))), compareTaken(a, b))
	})
	o.breakCycles(left)
	for len(left) > 0 {
		var stage []*Taken
		for _, t := range left {
			if len(stage) > 0 && ranks[t] != ranks[stage[0]] {
				break
			}
			if o.ready(t) {
				stage = append(stage, t)
			}
		}
		for _, t := range stage {
			o.StageOf[t] = len(o.Order.Stages)
		}
		o.Order.Stages = append(o.Order.Stages, stage)
		left = slices.DeleteFunc(left, o.placed)
	}
}

func (o *ordering) placed(t *Taken) bool {
	_, placed := o.StageOf[t]
	return placed
}

func (o *ordering) ready(t *Taken) bool {
	for first := range o.after[t] {
		if !o.placed(first) {
			return false
		}
	}
	return true
}

// breakCycles drops the weakest waits of each cycle, and records it.
func (o *ordering) breakCycles(deletes []*Taken) {
	acyclic := map[*Taken]bool{}
	for _, t := range deletes {
		for cycle := o.findCycle([]*Taken{t}, acyclic); cycle != nil; cycle = o.findCycle([]*Taken{t}, acyclic) {
			next := func(i int) *Taken { return cycle[(i+1)%len(cycle)] }
			weakest := waitForExtent
			for i, member := range cycle {
				weakest = min(weakest, o.after[member][next(i)])
			}
			for i, member := range cycle {
				if o.after[member][next(i)] == weakest {
					delete(o.after[member], next(i))
				}
			}
			o.Cycles = append(o.Cycles, cycle)
		}
	}
}

// findCycle follows the waits on from the end of a path. In the cycle that it returns, each delete waits for the next.
func (o *ordering) findCycle(path []*Taken, acyclic map[*Taken]bool) []*Taken {
	last := path[len(path)-1]
	if acyclic[last] {
		return nil
	}
	for _, first := range slices.SortedFunc(maps.Keys(o.after[last]), compareTaken) {
		if i := slices.Index(path, first); i >= 0 {
			return slices.Clone(path[i:])
		}
		if cycle := o.findCycle(append(path, first), acyclic); cycle != nil {
			return cycle
		}
	}
	acyclic[last] = true
	return nil
}
