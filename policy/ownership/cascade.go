package ownership

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// The waves of a cascade, in order.
const (
	// WaveFirst has the children of policies with order: First.
	WaveFirst = iota - 1
	// WaveOrdinary has every kind that no other wave has.
	WaveOrdinary
	// WaveContainers has Namespaces and CRDs.
	WaveContainers
	// WaveAccess has RBAC and ServiceAccounts. They go last, because the finalizers of the others may need them.
	WaveAccess
)

// Wave gives the wave in which objects of a kind go, unless their policy puts them first.
func Wave(kind schema.GroupKind) int {
	switch {
	case object.GrantsAccess(kind):
		return WaveAccess
	case object.IsContainer(kind):
		return WaveContainers
	}
	return WaveOrdinary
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
	// Where a decision is a change, it records that on the child, and should be written before the owner goes.
	Deferred []Step
	// Started is when the cascade's wait began, as the owner or its children record it; zero if they don't.
	Started time.Time
	// Deadline is when to stop waiting for the awaited children; zero if none is waited for against the clock.
	Deadline time.Time
	// Policies names the policies of the children's claims, and Timeout is the longest of their timeouts.
	Policies []string
	Timeout  time.Duration
}

// Done says whether the owner may go.
func (c Cascade) Done() bool {
	return len(c.Now)+len(c.Later)+len(c.Awaited)+len(c.Undecided) == 0
}

// Cascade orders the decisions about the children of an owner whose deletion has
// begun. Objects that turn out not to be its children are passed over. Held says whether
// a namespace is held by a TeardownPolicy.
func (s *Set) Cascade(owner *object.Object, children []*object.Object, c object.Cluster, now time.Time, decide func(child *object.Object) (Decision, error), held func(namespace *object.Object) bool) Cascade {
	var out Cascade
	var ordered []Step
	for _, child := range children {
		d, err := decide(child)
		claim := slices.IndexFunc(d.Claims, func(claim Claim) bool { return claim.UID == owner.UID && claim.State.Binds() })
		ownerDeleted := slices.Contains(d.DeletedOwners, owner.UID)
		step := Step{Child: child, Decision: d, Wave: Wave(child.Kind)}
		if claim >= 0 {
			out.addPolicies(d.Claims[claim].Policies)
		}
		switch rewrite := d.Action == Stay && d.Changed && !child.Terminating() && (ownerDeleted || claim >= 0); {
		case ownerDeleted && d.Action != Stay:
			if d.First() {
				step.Wave = WaveFirst
			}
			ordered = append(ordered, step)
		case child.Terminating() && slices.ContainsFunc(d.Claims, func(claim Claim) bool {
			return claim.UID == owner.UID && claim.State == Orphaned && !claim.Final && !claim.Undefined
		}):
			// A child that was going when its owner was let go has no record of that, but later waves still wait for it.
			step.Decision.Action = Await
			ordered = append(ordered, step)
		case slices.Contains(d.Deferred, owner.UID):
			out.Deferred = append(out.Deferred, step)
		case rewrite && d.Spared && step.Wave == WaveContainers:
			// What a Namespace or a CRD would take along is known only once the ordinary children have gone.
			ordered = append(ordered, step)
		case rewrite:
			// A child that stays waits for no wave.
			step.Wave = WaveOrdinary
			out.Now = append(out.Now, step)
		case claim >= 0 && (ownerDeleted || err != nil), claim < 0 && err != nil && len(d.Claims) == 0:
			out.Undecided, out.Err = append(out.Undecided, step), cmp.Or(out.Err, err)
		}
	}
	s.splitWaves(&out, owner, ordered, c, held)
	out.Timeout, out.Started = s.Timeout(owner.Kind, out.Policies), started(owner, ordered, now)
	if slices.ContainsFunc(out.Awaited, func(step Step) bool { return timed(step, c) }) {
		out.Deadline = cmp.Or(out.Started, now).Add(out.Timeout)
	}
	return out
}

func (c *Cascade) addPolicies(names []string) {
	for _, name := range names {
		if i, found := slices.BinarySearch(c.Policies, name); !found {
			c.Policies = slices.Insert(c.Policies, i, name)
		}
	}
}

// splitWaves finds the first wave that isn't over, and sorts the steps into Now, Later and Awaited.
func (s *Set) splitWaves(out *Cascade, owner *object.Object, steps []Step, c object.Cluster, held func(*object.Object) bool) {
	deletedNamespaces := map[string]bool{}
	for _, step := range steps {
		if step.Child.Kind == object.KindNamespace && step.Decision.Action == Delete {
			deletedNamespaces[step.Child.Name] = true
		}
	}
	current := WaveAccess
	waiting := sync.OnceValue(func() map[types.UID]bool {
		if index, ok := c.(Index); ok && !s.mayLeadBack(steps, owner, index) {
			return nil
		}
		return s.waitingFor(owner, c)
	})
	var writes []Step
	for _, step := range steps {
		if step.Decision.Action == Delete && deletedNamespaces[step.Child.Namespace] && step.Wave != WaveFirst {
			step.Decision.Action = Leave
		}
		if step.Decision.Action == Leave {
			step.Wave = max(step.Wave, WaveContainers)
		}
		switch {
		case step.Decision.Action == Stay || step.Decision.Action == Delete:
			writes = append(writes, step)
		case leftToKubernetes(step.Child):
			continue
		case waiting()[step.Child.UID] && (step.Child.Kind != object.KindNamespace || !held(step.Child)):
			// Waiting for a child that itself waits for this owner would never end. A held namespace
			// is waited for all the same, since its dependents may need the access that goes next.
			continue
		default:
			out.Awaited = append(out.Awaited, step)
		}
		current = min(current, step.Wave)
	}
	if out.Err != nil {
		for _, step := range out.Undecided {
			current = min(current, max(step.Wave, WaveOrdinary))
		}
	}
	slices.SortStableFunc(writes, func(a, b Step) int { return cmp.Compare(a.Wave, b.Wave) })
	for _, step := range writes {
		if step.Wave <= current {
			out.Now = append(out.Now, step)
		} else {
			out.Later = append(out.Later, step)
		}
	}
}

// leftToKubernetes says whether only the control plane's finalizers keep a deleted child. They need nothing
// that a later wave removes, and may be waiting for the owner to go, as a claim does for a StatefulSet's Pod.
func leftToKubernetes(child *object.Object) bool {
	return child.Terminating() && !object.IsContainer(child.Kind) && len(child.Finalizers) > 0 &&
		!slices.ContainsFunc(child.Finalizers, func(name string) bool { return !object.ControlPlaneFinalizer(name) })
}
