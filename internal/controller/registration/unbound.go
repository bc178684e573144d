package registration

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// The search for marks that nothing binds reads every object of the children's kinds, so it is spaced out and bounded.
	searchEvery = 10 * time.Second
	maxSearched = 1000
	// A child often arrives a moment before its owner.
	pendingPatience = time.Minute
)

// unboundSearch paces the search for marks that a policy matches but whose owners it doesn't allow.
type unboundSearch struct {
	// stale is set by the inventory's goroutines when an object with a mark changes.
	stale atomic.Bool
	last  time.Time
	// due says that this run searches, and unclaimed has what it has read so far.
	due       bool
	unclaimed map[schema.GroupKind][]*object.Object
}

// unboundMemory is what is remembered of one generation of a policy while it binds nothing.
type unboundMemory struct {
	searched bool
	// excluded describes a mark whose owner the policy doesn't allow, or is empty.
	excluded     string
	pendingSince time.Time
}

func (s *unboundSearch) beginRun(r *run, now time.Time) {
	s.due, s.unclaimed = false, map[schema.GroupKind][]*object.Object{}
	if wait := searchEvery - now.Sub(s.last); s.stale.Load() && wait > 0 {
		r.comeBack(wait)
	} else if s.stale.Swap(false) {
		s.due, s.last = true, now
	}
}

// bindsNothing says why a policy that is in force has bound no child, unless it simply has none.
func (h ownershipHandler) bindsNothing(r *run, d *draft, p *ownership.Policy, counts *v1alpha1.ChildCounts) []report.Problem {
	memory := &d.tracked.unbound
	if counts.Bound+counts.Scheduled+counts.Kept+counts.Orphaned+counts.Contested > 0 {
		*memory = unboundMemory{}
		return nil
	}
	if h.unbound.due || !memory.searched {
		memory.searched, memory.excluded = true, h.findExcluded(r, p)
	}
	pending, wait := memory.stillPending(counts, h.clock.Now())
	r.comeBack(wait)
	var problems []report.Problem
	for _, cause := range slices.Concat(d.compiled.Warnings, []string{memory.excluded, pending}) {
		if cause != "" {
			problems = append(problems, report.Problem{Reason: "NothingBound", Message: cause})
		}
	}
	return problems
}

// stillPending describes children that have been unable to bind for some time, or says when they will have been.
func (m *unboundMemory) stillPending(counts *v1alpha1.ChildCounts, now time.Time) (string, time.Duration) {
	if counts.Pending+counts.Unreadable+counts.Copied == 0 {
		m.pendingSince = time.Time{}
		return "", 0
	}
	if m.pendingSince.IsZero() {
		m.pendingSince = now
	}
	if wait := pendingPatience - now.Sub(m.pendingSince); wait > 0 {
		return "", wait
	}
	return fmt.Sprintf("the policy matches marks, but no child is bound (%d pending, %d unreadable, %d copied); belay orphans -A says why for each",
		counts.Pending, counts.Unreadable, counts.Copied), 0
}

// findExcluded looks for an object that is no policy's child, and would be this one's if it allowed every owner.
func (h ownershipHandler) findExcluded(r *run, p *ownership.Policy) string {
	var candidates []*object.Object
	for _, kind := range p.ChildKinds {
		candidates = append(candidates, h.unclaimed(r, kind)...)
	}
	if len(candidates) == 0 {
		return ""
	}
	owner := p.Spec.Owner
	owner.Selector, owner.NamespaceSelector = nil, &metav1.LabelSelector{}
	lenient := policy.Compile(policy.Input{Kinds: r.view.Set.Kinds(), Namespace: h.Namespace, Ownership: []v1alpha1.OwnershipPolicy{{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Spec: v1alpha1.OwnershipPolicySpec{Children: p.Spec.Children, Owner: owner},
	}}}).Audited()
	claims := func(set *policy.Set, o *object.Object) ([]ownership.Claim, error) {
		decision, err := set.Ownership.Decide(o, r.view, ownership.Circumstances{Now: h.clock.Now()})
		return decision.Claims, err
	}
	searched := 0
	for _, o := range candidates {
		if !slices.ContainsFunc(lenient.Ownership.Marks(o), func(mark object.Mark) bool { return mark.Kind == p.OwnerKind }) {
			continue
		}
		if searched++; searched > maxSearched {
			break
		}
		possible, _ := claims(lenient, o)
		if len(possible) == 0 {
			continue
		}
		// The cleanup controller may just not have come to the object yet.
		if actual, err := claims(r.view.Set.Audited(), o); len(actual) == 0 && err == nil {
			return fmt.Sprintf("%s names the owner %s, which the policy doesn't allow, and no child is bound; "+
				"check spec.owner.selector, and spec.owner.namespaceSelector, without which the owner must be in the child's namespace", o.Ref, possible[0].Owner)
		}
	}
	return ""
}

// unclaimed lists the objects of a kind that may have a mark and are nobody's children. Their order keeps the message steady.
func (h ownershipHandler) unclaimed(r *run, kind schema.GroupKind) []*object.Object {
	found, read := h.unbound.unclaimed[kind]
	if !read {
		// A kind that can't be read is reported in the Ready condition.
		found, _ = r.view.Select(kind, r.view.Set.Ownership.Concerns)
		found = slices.DeleteFunc(found, func(o *object.Object) bool { return o.Terminating() || h.store.IsChild(o.Ref) })
		slices.SortFunc(found, func(a, b *object.Object) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		h.unbound.unclaimed[kind] = found
	}
	return found
}
