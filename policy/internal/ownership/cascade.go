package ownership

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// The waves of a cascade. Access goes last, because the finalizers of the others may need it.
const (
	waveOrdinary = iota
	waveContainers
	waveAccess
	waves
)

// Wave gives the place of a kind in the order of deletion: ordinary objects (0),
// then Namespaces and CRDs (1), then RBAC and ServiceAccounts (2).
func Wave(kind schema.GroupKind) int {
	switch {
	case object.GrantsAccess(kind):
		return waveAccess
	case object.IsContainer(kind):
		return waveContainers
	}
	return waveOrdinary
}

// Step is one child's part in a cascade.
type Step struct {
	Child    *object.Object
	Decision Decision
	Wave     int
}

// Cascade is where the deletion of one owner stands.
type Cascade struct {
	// Now lists the children to write at once, and Later those of later waves, in order.
	Now, Later []Step
	// Awaited lists the children that are going by other hands: already deleted, or left to a namespace's teardown.
	Awaited []Step
	// Undecided lists the children whose claims stay open: the owner has other
	// finalizers left, or a question went unanswered, as Err then says.
	Undecided []Step
	Err       error
	// Deferred lists the children that go only after the owner has, and don't keep it.
	Deferred []Step
	// Deadline is when to stop waiting for the awaited children; zero if no clock runs.
	Deadline time.Time
	// Timeout is the longest timeout among the children's policies.
	Timeout time.Duration
}

// Done says whether the owner may go.
func (c Cascade) Done() bool {
	return len(c.Now)+len(c.Later)+len(c.Awaited)+len(c.Undecided) == 0
}

// Cascade orders the decisions about the children of an owner whose deletion has
// begun. Objects that turn out not to be its children are passed over. Held says whether
// a namespace is held by a TeardownPolicy.
func (s *Set) Cascade(owner *object.Object, children []*object.Object, c object.Cluster, now time.Time, held func(namespace *object.Object) bool) Cascade {
	var out Cascade
	var steps []Step
	doomed := map[string]bool{}
	for _, child := range children {
		d, err := s.Decide(child, c, Circumstances{Now: now})
		claim := slices.IndexFunc(d.Claims, func(claim Claim) bool { return claim.UID == owner.UID && claim.State.Binds() })
		departing := slices.Contains(d.Departing, owner.UID)
		step := Step{Child: child, Decision: d, Wave: Wave(child.Kind)}
		if claim >= 0 {
			out.Timeout = max(out.Timeout, s.timeout(d.Claims[claim]))
		}
		switch {
		case departing && d.Action != Stay:
			steps = append(steps, step)
			if child.Kind == object.KindNamespace && d.Action == Delete {
				doomed[child.Name] = true
			}
		case d.Action == Stay && d.Changed && !child.Terminating() && (departing || claim >= 0):
			// What a Namespace or a CRD would take along is known only once the first wave has gone.
			if !d.Spared || step.Wave != waveContainers {
				step.Wave = -1
			}
			steps = append(steps, step)
		case slices.Contains(d.Deferred, owner.UID):
			out.Deferred = append(out.Deferred, step)
		case claim >= 0 && (departing || err != nil), claim < 0 && err != nil && len(d.Claims) == 0:
			out.Undecided, out.Err = append(out.Undecided, step), cmp.Or(out.Err, err)
		}
	}
	out.Timeout = cmp.Or(out.Timeout, spec.DefaultTimeout)
	s.schedule(&out, owner, steps, doomed, c, held)
	return out
}

// schedule finds the first wave that isn't over, and splits the steps around it.
func (s *Set) schedule(out *Cascade, owner *object.Object, steps []Step, doomed map[string]bool, c object.Cluster, held func(*object.Object) bool) {
	current, above := waves, s.above(owner, c)
	var writes []Step
	for _, step := range steps {
		if step.Decision.Action == Delete && doomed[step.Child.Namespace] {
			step.Decision.Action = Leave
		}
		switch step.Decision.Action {
		case Stay, Delete:
			writes = append(writes, step)
		case Leave:
			step.Wave = max(step.Wave, waveContainers)
			fallthrough
		case Await:
			// A child that can't go before this owner does is not waited for. If it is a namespace
			// on hold, its dependents are, since they may need the access that goes next.
			if above[step.Child.Ref] && (step.Child.Kind != object.KindNamespace || !held(step.Child)) {
				continue
			}
			out.Awaited = append(out.Awaited, step)
			if since := awaitedSince(step.Child, c); !since.IsZero() && (out.Deadline.IsZero() || since.Add(out.Timeout).Before(out.Deadline)) {
				out.Deadline = since.Add(out.Timeout)
			}
		}
		if step.Wave >= 0 {
			current = min(current, step.Wave)
		}
	}
	for _, step := range out.Undecided {
		if out.Err != nil {
			current = min(current, step.Wave)
		}
	}
	slices.SortStableFunc(writes, func(a, b Step) int { return cmp.Compare(a.Wave, b.Wave) })
	for _, step := range writes {
		if step.Wave = max(step.Wave, waveOrdinary); step.Wave <= current {
			out.Now = append(out.Now, step)
		} else {
			out.Later = append(out.Later, step)
		}
	}
}

// awaitedSince says when the wait for a child began. No clock runs on a child
// that only Belay's own finalizer keeps: a hold has no timeout.
func awaitedSince(child *object.Object, c object.Cluster) time.Time {
	if child.Terminating() {
		if len(child.Finalizers) == 1 && child.Finalizers[0] == v1alpha1.FinalizerChild && !object.IsContainer(child.Kind) {
			return time.Time{}
		}
		return child.Deleted
	}
	if ns := c.Cached(object.Mark{Ref: object.NamespaceRef(child.Namespace)}); ns != nil {
		return ns.Deleted
	}
	return time.Time{}
}

// above lists the objects whose deletion waits for this one's: its namespace, its CRD and its owners, and theirs.
func (s *Set) above(o *object.Object, c object.Cluster) map[object.Ref]bool {
	above, seen := map[object.Ref]bool{}, map[types.UID]bool{o.UID: true}
	for queue := []*object.Object{o}; len(queue) > 0; queue = queue[1:] {
		marks := []object.Mark{{Ref: object.NamespaceRef(queue[0].Namespace)}, {Ref: object.DefinitionOf(s.kinds, queue[0].Kind)}}
		stored, _ := ReadBinding(queue[0])
		for _, claim := range stored.Claims {
			if claim.State.Binds() {
				marks = append(marks, object.Mark{Ref: claim.Owner, UID: claim.UID})
			}
		}
		for _, mark := range marks {
			if next := c.Cached(mark); next.Terminating() && !seen[next.UID] {
				seen[next.UID], above[next.Ref], queue = true, true, append(queue, next)
			}
		}
	}
	return above
}

func (s *Set) timeout(claim Claim) time.Duration {
	var longest time.Duration
	for _, name := range claim.Policies {
		if p := s.Policy(name); p != nil {
			longest = max(longest, p.timeout)
		}
	}
	return longest
}
