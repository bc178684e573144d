// Package report carries what the controllers find to the people who need to
// know: as Kubernetes Events, and through a store that policies' status is written from.
package report

import (
	"maps"
	"reflect"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// StatusStore has the leader's current findings, by policy name. The controllers fill
// it, and registration writes the policies' status from it. It is safe for concurrent use.
type StatusStore struct {
	// Changed is called when a finding changes, Urgent when the webhook entries depend
	// on one that has changed, and Refused when a write was forbidden. None may block.
	Changed, Urgent, Refused func()

	clock clock.PassiveClock

	mu     sync.Mutex
	states map[object.Ref][]unique.Handle[ChildState]
	counts map[ChildState]int32
	// stateless has the objects that were examined and turned out to be nobody's children. It is nil after [StatusStore.CaughtUp].
	stateless map[object.Ref]struct{}
	prunes    map[string]Prunes
	cascades  map[string]Prunes
	// held lacks a scope until its controller has reported.
	held      map[v1alpha1.TeardownScope]map[string][]v1alpha1.HeldNamespace
	protected map[types.UID]v1alpha1.ProtectionPolicyStatus
	recovery  map[types.UID]Recovery
	problems  map[subject]problem
}

// ChildState is a child's state under one policy.
type ChildState struct {
	Policy string
	State  ownership.State
}

// Prunes is what a policy has to delete under its brake.
type Prunes struct {
	Count int
	Brake ownership.Brake
}

// NewStatusStore returns an empty store.
func NewStatusStore(clock clock.PassiveClock) *StatusStore {
	return &StatusStore{
		Changed: func() {}, Urgent: func() {}, Refused: func() {}, clock: clock,
		states: map[object.Ref][]unique.Handle[ChildState]{}, counts: map[ChildState]int32{},
		stateless: map[object.Ref]struct{}{}, problems: map[subject]problem{},
		held: map[v1alpha1.TeardownScope]map[string][]v1alpha1.HeldNamespace{},
	}
}

// SetChild replaces a child's states, and returns those that are new.
func (s *StatusStore) SetChild(child object.Ref, states ...ChildState) (fresh []ChildState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := map[ChildState]bool{}
	for _, handle := range s.states[child] {
		was[handle.Value()] = true
		if s.counts[handle.Value()]--; s.counts[handle.Value()] == 0 {
			delete(s.counts, handle.Value())
		}
	}
	delete(s.states, child)
	for _, state := range states {
		s.states[child] = append(s.states[child], unique.Make(state))
		if s.counts[state]++; !was[state] {
			fresh = append(fresh, state)
		}
	}
	if len(states) == 0 && s.stateless != nil {
		s.stateless[child] = struct{}{}
	}
	if len(fresh) > 0 || len(was) != len(states) {
		s.Changed()
	}
	return fresh
}

// ChildrenExcept lists the children that have a state and fail a test, which must not use the store.
func (s *StatusStore) ChildrenExcept(test func(object.Ref) bool) (children []object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for child := range s.states {
		if !test(child) {
			children = append(children, child)
		}
	}
	return children
}

// IsChild says whether an object has a state under any policy.
func (s *StatusStore) IsChild(ref object.Ref) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.states[ref]) > 0
}

// Examined says whether SetChild has been called for an object, which is how a new leader tells that its counts are complete.
func (s *StatusStore) Examined(ref object.Ref) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, stateless := s.stateless[ref]
	return stateless || s.stateless == nil || len(s.states[ref]) > 0
}

// CaughtUp frees the memory that Examined needs, which from now on is true for every object.
func (s *StatusStore) CaughtUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stateless = nil
}

// Count returns the number of a policy's children in a state.
func (s *StatusStore) Count(name string, state ownership.State) int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[ChildState{name, state}]
}

// SetPrunes replaces what every policy has to prune.
func (s *StatusStore) SetPrunes(prunes map[string]Prunes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !maps.Equal(prunes, s.prunes) {
		s.prunes = prunes
		s.Changed()
	}
}

// Prunes returns what a policy has to prune.
func (s *StatusStore) Prunes(name string) Prunes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.prunes[name]
}

// SetCascades replaces every policy's paused cascades. Count is the number of their owners.
func (s *StatusStore) SetCascades(cascades map[string]Prunes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !maps.Equal(cascades, s.cascades) {
		s.cascades = cascades
		s.Changed()
	}
}

// Cascades returns a policy's paused cascades.
func (s *StatusStore) Cascades(name string) Prunes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cascades[name]
}

// SetHeld replaces the namespaces, or Helm releases, that every policy of a scope holds.
func (s *StatusStore) SetHeld(scope v1alpha1.TeardownScope, held map[string][]v1alpha1.HeldNamespace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held == nil {
		held = map[string][]v1alpha1.HeldNamespace{}
	}
	if !reflect.DeepEqual(held, s.held[scope]) {
		s.held[scope] = held
		s.Changed()
	}
}

// Held returns the namespaces that a policy holds, oldest first. They are not known before the first SetHeld.
func (s *StatusStore) Held(scope v1alpha1.TeardownScope, name string) (held []v1alpha1.HeldNamespace, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[scope][name], s.held[scope] != nil
}

// SetProtected replaces what every ProtectionPolicy, by its UID, protects. Each ObservedGeneration is the one that was looked at.
func (s *StatusStore) SetProtected(protected map[types.UID]v1alpha1.ProtectionPolicyStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(protected, s.protected) {
		s.protected = protected
		s.Urgent()
	}
}

// Protected returns what a ProtectionPolicy protects. It is zero until that is known.
func (s *StatusStore) Protected(uid types.UID) v1alpha1.ProtectionPolicyStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.protected[uid]
}
