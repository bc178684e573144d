// Package report carries what the controllers find to the people who need to
// know: as Kubernetes Events, and through a board that policies' status is written from.
package report

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"unique"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Board holds the leader's current findings, by policy name. It is safe for concurrent use.
type Board struct {
	// Changed is called when a finding changes, and Refused when a write was forbidden. Neither may block.
	Changed, Refused func()

	mu        sync.Mutex
	standings map[policy.Ref][]unique.Handle[Standing]
	counts    map[Standing]int32
	prunes    map[string]Prunes
	held      map[string][]v1alpha1.HeldNamespace
}

// Standing is a child's state under one policy.
type Standing struct {
	Policy string
	State  policy.State
}

// Prunes is what a policy has to prune.
type Prunes struct {
	Count int
	Brake policy.Brake
}

// NewBoard returns an empty board.
func NewBoard() *Board {
	return &Board{
		Changed: func() {}, Refused: func() {},
		standings: map[policy.Ref][]unique.Handle[Standing]{}, counts: map[Standing]int32{},
	}
}

// SetChild replaces a child's standings, and returns those that are new.
func (b *Board) SetChild(child policy.Ref, standings ...Standing) (fresh []Standing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	was := map[Standing]bool{}
	for _, handle := range b.standings[child] {
		was[handle.Value()] = true
		if b.counts[handle.Value()]--; b.counts[handle.Value()] == 0 {
			delete(b.counts, handle.Value())
		}
	}
	delete(b.standings, child)
	for _, standing := range standings {
		b.standings[child] = append(b.standings[child], unique.Make(standing))
		if b.counts[standing]++; !was[standing] {
			fresh = append(fresh, standing)
		}
	}
	if len(fresh) > 0 || len(was) != len(standings) {
		b.Changed()
	}
	return fresh
}

// Children lists the children that have a standing.
func (b *Board) Children() []policy.Ref {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.standings))
}

// SetPrunes replaces what every policy has to prune.
func (b *Board) SetPrunes(prunes map[string]Prunes) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !maps.Equal(prunes, b.prunes) {
		b.prunes = prunes
		b.Changed()
	}
}

// SetHeld replaces the namespaces that every policy holds.
func (b *Board) SetHeld(held map[string][]v1alpha1.HeldNamespace) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !reflect.DeepEqual(held, b.held) {
		b.held = held
		b.Changed()
	}
}

// Count returns the number of a policy's children in a state.
func (b *Board) Count(name string, state policy.State) int32 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.counts[Standing{name, state}]
}

// Prunes returns what a policy has to prune.
func (b *Board) Prunes(name string) Prunes {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.prunes[name]
}

// Held returns the namespaces that a policy holds, oldest first.
func (b *Board) Held(name string) []v1alpha1.HeldNamespace {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held[name]
}
