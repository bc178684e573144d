package policy_test

import (
	"maps"
	"slices"
)

// model says what must become of a child, from the history alone. It knows
// nothing of stamps, caches or policies, and shares no code with the package.
// It holds for a Belay that catches up after each event.
type model struct {
	// living has the names of the owners that exist.
	living map[string]bool
	// children gives, for each child that exists, what became of each owner that it names.
	children map[string]map[string]fate
	kept     map[string]bool
	enforced bool
}

type fate int

const (
	unseen fate = iota
	alive
	deleted
	vanished
	// spared: the owner asked that its children stay.
	spared
	// borrowed: the mark was copied from another child.
	borrowed
)

func newModel() *model {
	return &model{living: map[string]bool{}, children: map[string]map[string]fate{}, kept: map[string]bool{}, enforced: true}
}

func (m *model) mark(child string, owners []string) {
	fates := map[string]fate{}
	for _, owner := range owners {
		fates[owner] = m.children[child][owner]
	}
	m.children[child] = fates
	m.bind()
}

func (m *model) bind() {
	for _, fates := range m.children {
		for owner, f := range fates {
			switch {
			case f == spared || f == borrowed:
			case !m.enforced:
				fates[owner] = unseen
			case m.living[owner]:
				fates[owner] = alive
			}
		}
	}
}

// dropPolicies forgets every fate. A child that one of them kept gets the keep annotation, unless it still carries its source's binding.
func (m *model) dropPolicies(carriesCopy func(child string) bool) {
	for child, fates := range m.children {
		for owner, f := range fates {
			if !carriesCopy(child) {
				m.kept[child], fates[owner] = m.kept[child] || f == spared || f == borrowed, unseen
			}
		}
	}
}

// copyChild makes a copy whose binding, which came from the source, lists some owners.
func (m *model) copyChild(from, to string, listed []string) {
	m.children[to], m.kept[to] = map[string]fate{}, m.kept[from]
	for owner := range m.children[from] {
		if m.children[to][owner] = unseen; slices.Contains(listed, owner) {
			m.children[to][owner] = borrowed
		}
	}
	m.bind()
}

// restore forgets which owners vanished: a restored child has never seen them.
func (m *model) restore(child string) {
	for owner, f := range m.children[child] {
		if f == vanished {
			m.children[child][owner] = unseen
		}
	}
}

func (m *model) end(owner string, how fate) {
	delete(m.living, owner)
	for child, fates := range m.children {
		if fates[owner] != alive {
			continue
		}
		fates[owner] = how
		if !m.kept[child] && !slices.ContainsFunc(slices.Collect(maps.Values(fates)), func(f fate) bool { return f != deleted }) {
			delete(m.children, child)
		}
	}
}
