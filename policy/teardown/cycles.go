package teardown

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"belay.dev/belay/policy/object"
)

// Cycle is some objects that would have been held for each other.
type Cycle struct {
	// Objects leaves out those in other namespaces, which Outside counts.
	Objects []object.Ref
	Outside int
	// Policies names the policies that hold them, and GaveWay those whose holds were dropped.
	Policies, GaveWay []string
}

// String names the objects and the policies.
func (c Cycle) String() string {
	return c.describe(func(ref object.Ref) string { return ref.Kind.Kind + "/" + ref.Name })
}

// Summary is String with the objects' kinds alone, for readers outside the namespace.
func (c Cycle) Summary() string {
	return c.describe(func(ref object.Ref) string { return "a " + ref.Kind.Kind })
}

func (c Cycle) describe(name func(object.Ref) string) string {
	const shown = 4
	var names []string
	for _, ref := range c.Objects[:min(len(c.Objects), shown)] {
		names = append(names, name(ref))
	}
	if more := len(c.Objects) - len(names) + c.Outside; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	gaveWay := cmp.Or(strings.Join(c.GaveWay, " and "), "the wait of the NetworkPolicy")
	return fmt.Sprintf("%s would wait for each other under %s, so %s gives way between them", strings.Join(names, " and "), strings.Join(c.Policies, " and "), gaveWay)
}

// breakCycles drops waits until no held object waits, by way of others, for itself.
func (j *judgement) breakCycles() (cycles []Cycle) {
	for {
		knots := findKnots(j.reasons)
		if len(knots) == 0 {
			return cycles
		}
		for _, k := range knots {
			cycle := j.untie(k)
			if len(cycle.Objects) > 0 {
				cycles = append(cycles, cycle)
			}
		}
	}
}

// knot is a strongly connected component of the graph that leads from each held object to its reasons, and on to their dependents.
type knot struct {
	objects map[object.Ref]bool
	reasons []*Reason
}

// untie ends the waits inside a knot that its weakest reasons give. Their waits for other objects stay.
func (j *judgement) untie(k knot) Cycle {
	weakest := slices.MinFunc(k.reasons, func(a, b *Reason) int { return cmp.Compare(a.strength, b.strength) }).strength
	dropped := filter(k.reasons, func(r *Reason) bool { return r.strength == weakest })
	// Objects outside the knot may share a reason, so those inside get a narrower copy.
	narrowed := map[*Reason]*Reason{}
	for _, r := range dropped {
		narrower := *r
		narrower.Dependents = filter(r.Dependents, func(d Dependent) bool { return !k.objects[d.Object.Ref] })
		narrowed[r] = &narrower
	}
	cycle := Cycle{Policies: policiesOf(k.reasons), GaveWay: policiesOf(dropped)}
	for _, ref := range sortedRefs(k.objects) {
		var left []*Reason
		for _, r := range j.reasons[ref] {
			if kept := cmp.Or(narrowed[r], r); !kept.empty() {
				left = append(left, kept)
			}
		}
		j.reasons[ref] = left
		if j.byRef[ref] != nil {
			cycle.Objects = append(cycle.Objects, ref)
		} else {
			cycle.Outside++
		}
	}
	return cycle
}

func sortedRefs[V any](m map[object.Ref]V) []object.Ref {
	return slices.SortedFunc(maps.Keys(m), func(a, b object.Ref) int { return cmp.Compare(a.String(), b.String()) })
}

// vertex is a held object or, if reason is set, a reason.
type vertex struct {
	object object.Ref
	reason *Reason
}

// findKnots is Tarjan's algorithm.
func findKnots(reasons map[object.Ref][]*Reason) (knots []knot) {
	successors := func(v vertex) (next []vertex) {
		if v.reason == nil {
			for _, r := range reasons[v.object] {
				next = append(next, vertex{reason: r})
			}
			return next
		}
		for _, dependent := range v.reason.Dependents {
			if len(reasons[dependent.Object.Ref]) > 0 {
				next = append(next, vertex{object: dependent.Object.Ref})
			}
		}
		return next
	}

	var stack []vertex
	index, finished := map[vertex]int{}, map[vertex]bool{}
	// visit returns the lowest index that can be reached from a vertex, among those on the stack.
	var visit func(v vertex) int
	visit = func(v vertex) int {
		index[v] = len(index) + 1
		lowest, depth := index[v], len(stack)
		stack = append(stack, v)
		for _, next := range successors(v) {
			if index[next] == 0 {
				lowest = min(lowest, visit(next))
			} else if !finished[next] {
				lowest = min(lowest, index[next])
			}
		}
		if lowest < index[v] {
			return lowest
		}
		k := knot{objects: map[object.Ref]bool{}}
		for _, member := range stack[depth:] {
			finished[member] = true
			if member.reason != nil {
				k.reasons = append(k.reasons, member.reason)
			} else {
				k.objects[member.object] = true
			}
		}
		if len(stack[depth:]) > 1 {
			knots = append(knots, k)
		}
		stack = stack[:depth]
		return lowest
	}
	for _, ref := range sortedRefs(reasons) {
		if start := (vertex{object: ref}); index[start] == 0 {
			visit(start)
		}
	}
	return knots
}
