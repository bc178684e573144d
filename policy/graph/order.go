package graph

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Order is a way to make a deletion finish, by deleting some of what it takes by name, in stages.
// It changes when things go, never which.
type Order struct {
	// Stages lists what to delete by name, owners before what they own. A stage
	// begins once the operators have finished with all that goes in the one before.
	Stages [][]*Taken
	// StageOf has, for all that goes, the index of the stage that begins its deletion.
	StageOf map[*Taken]int
	// Early has what goes ahead of the rest: finalized objects other than workloads, volumes, access, Namespaces
	// and CRDs, those that own or use them, and all that they take along.
	Early map[*Taken]bool
	// Stuck lists what finalized objects lose too early in any order, as when one owner takes both an operator and its objects.
	Stuck []Need
	// Cycles lists the objects that would have waited for each other, and go together instead.
	Cycles [][]*Taken
}

// ordering works one Order out.
type ordering struct {
	*Deletion
	Order
	err error

	needs map[*Taken][]Need
	// byName has the objects that get a delete of their own.
	byName map[*Taken]bool
	// after has, for each of those, the others that it must wait for, and the strongest reason for each.
	after    map[*Taken]map[*Taken]wait
	triggers map[*Taken][]*Taken
}

// wait is why one delete comes after another. Where waits form a cycle, the weakest are dropped.
type wait int

const (
	// waitForReader: the other's clean-up may read this object.
	waitForReader wait = iota + 1
	// waitForDependent: the other needs an operator or a server that goes with this object.
	waitForDependent
	// waitForExtent: the other order would delete more or less than was forecast.
	waitForExtent
)

// Order puts all that Explore has found in order. Only targets are deleted by name and, with contents, also what
// is in a Namespace or under a CRD that is a target: a plain delete is certain to take those, and only forecast to take the rest.
// With an error the order rests on what is known.
func (d *Deletion) Order(contents bool) (Order, error) {
	o := &ordering{
		Deletion: d, Order: Order{StageOf: map[*Taken]int{}, Early: map[*Taken]bool{}},
		needs: map[*Taken][]Need{}, byName: map[*Taken]bool{}, after: map[*Taken]map[*Taken]wait{}, triggers: map[*Taken][]*Taken{},
	}
	for _, t := range d.all {
		needs, err := d.Needs(t.Object)
		o.needs[t], o.err = needs, cmp.Or(o.err, err)
	}
	ranks := o.rank(contents)
	for _, t := range d.all {
		o.addWaits(t)
	}
	o.sort(ranks)
	for _, t := range d.all {
		o.Early[t] = true
		for _, starter := range o.starters(t) {
			o.StageOf[t] = max(o.StageOf[t], o.StageOf[starter])
			o.Early[t] = o.Early[t] && ranks[starter] == rankFinalized
		}
	}
	for _, t := range d.all {
		early := func(need Need) bool { return need.Role != RoleServer && o.goesEarly(d.taken[need.On], t) }
		o.Stuck = append(o.Stuck, lostAmong(o.needs[t], early, d.isTaken)...)
	}
	return o.Order, o.err
}

// The ranks say which objects go first where no need decides. An operator may need more than the graph knows of,
// so finalized objects go while all else is still there.
const (
	rankFinalized = iota
	// Workloads and volumes go together even if they are finalized, since a volume waits for its Pods.
	rankOrdinary
	rankFinalizedAccess
	rankContainers
	rankOperators
	rankSupport
)

var (
	workloadKinds = []schema.GroupKind{
		object.KindPod, object.KindReplicaSet, object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet,
		{Kind: "ReplicationController"}, {Group: "batch", Kind: "Job"}, {Group: "batch", Kind: "CronJob"},
	}
	volumeKinds = []schema.GroupKind{object.KindClaim, object.KindVolume}
)

// IsWorkload says whether objects of a kind are Pods, or make them.
func IsWorkload(kind schema.GroupKind) bool { return slices.Contains(workloadKinds, kind) }

// rank chooses the objects that are deleted by name, and ranks them.
func (o *ordering) rank(contents bool) map[*Taken]int {
	// leading has what is finalized or takes something finalized along, and operating the same for operators.
	leading, operating, supporting := map[*Taken]bool{}, map[*Taken]bool{}, map[*Taken]bool{}
	finalizedVolumes := false
	for _, t := range o.all {
		// Belay is the operator of its own policies.
		if t.Finalized() || t.HasFinalizer(v1alpha1.FinalizerPolicy) {
			o.markUpward(t, leading)
			finalizedVolumes = finalizedVolumes || slices.Contains(volumeKinds, t.Kind)
		}
		for _, need := range o.needs[t] {
			switch needed := o.taken[need.On]; {
			case needed == nil:
			case need.Role == RoleOperator:
				o.markUpward(needed, operating)
			case need.Role == RoleSupport:
				supporting[needed] = true
			}
		}
	}

	ranks := map[*Taken]int{}
	for _, t := range o.all {
		// Deleted by name, an object that goes with its CRD would take its children along.
		keepsChildren := t.withDefinition && t.Owning()
		isContent := contents && len(o.targetContainers(t)) > 0 && !keepsChildren
		if t.Relation != Asked && !isContent {
			continue
		}
		isWorkload, first := IsWorkload(t.Kind), leading[t] || o.usesFinalized(t)
		usesVolumes := finalizedVolumes && isWorkload && !operating[t]
		if t.Relation != Asked && !first && !usesVolumes {
			continue
		}
		o.byName[t] = true
		switch {
		case operating[t] && (isWorkload || !t.Finalized()):
			ranks[t] = rankOperators
		case object.IsContainer(t.Kind):
			ranks[t] = rankContainers
		case object.GrantsAccess(t.Kind) && first:
			ranks[t] = rankFinalizedAccess
		case first && !isWorkload && !slices.Contains(volumeKinds, t.Kind):
			ranks[t] = rankFinalized
		case supporting[t], object.GrantsAccess(t.Kind), t.Kind == object.KindNetworkPolicy:
			// A Pod must not outlive its NetworkPolicies.
			ranks[t] = rankSupport
		default:
			ranks[t] = rankOrdinary
		}
	}
	return ranks
}

// usesFinalized says whether a custom resource names a finalized one. Some finalizers only keep
// an object while it is in use, as a GatewayClass's does for its Gateways, so the users go with it.
func (o *ordering) usesFinalized(t *Taken) bool {
	if builtIn(t.Kind) || object.IsContainer(t.Kind) || object.GrantsAccess(t.Kind) {
		return false
	}
	spec, err := o.Spec(t.Object)
	o.err = cmp.Or(o.err, err)
	return slices.ContainsFunc(spec.References, func(r Reference) bool {
		return slices.ContainsFunc(o.Targets(t.Object, r), func(ref object.Ref) bool {
			return o.taken[ref] != nil && o.taken[ref].Finalized() && !builtIn(ref.Kind)
		})
	})
}

// parents lists the objects that go and that an object goes with, by any edge.
func (o *ordering) parents(t *Taken) (parents []*Taken) {
	edges, _ := o.GoesWith(t.Object)
	if t.Cause != nil {
		edges = append(edges, Edge{t.Relation, markOf(t.Cause.Object)})
	}
	for _, edge := range edges {
		parent := o.taken[edge.To.Ref]
		if parent != nil && means(edge.To, parent.Object) && !slices.Contains(parents, parent) {
			parents = append(parents, parent)
		}
	}
	return parents
}

func (o *ordering) markUpward(t *Taken, marked map[*Taken]bool) {
	if !marked[t] {
		marked[t] = true
		for _, parent := range o.parents(t) {
			o.markUpward(parent, marked)
		}
	}
}

// targetContainers lists the targets that are an object's Namespace or CRD.
func (o *ordering) targetContainers(t *Taken) (containers []*Taken) {
	for _, edge := range o.containers(t.Object) {
		if container := o.taken[edge.To.Ref]; container != nil && container.Relation == Asked {
			containers = append(containers, container)
		}
	}
	return containers
}

// triggersOf lists the deletes by name that may take an object, its own included.
func (o *ordering) triggersOf(t *Taken) []*Taken {
	triggers, known := o.triggers[t]
	if !known {
		above := map[*Taken]bool{}
		o.markUpward(t, above)
		maps.DeleteFunc(above, func(t *Taken, _ bool) bool { return !o.byName[t] })
		triggers = slices.SortedFunc(maps.Keys(above), compareTaken)
		o.triggers[t] = triggers
	}
	return triggers
}

// starters lists the deletes by name that must all be made before an object's deletion begins.
func (o *ordering) starters(t *Taken) []*Taken {
	var starters []*Taken
	visited := map[*Taken]bool{}
	for queue := []*Taken{t}; len(queue) > 0; queue = queue[1:] {
		switch next := queue[0]; {
		case visited[next]:
		case o.byName[next]:
			starters = append(starters, next)
		case next.Relation == NativeOwner, next.Relation == BelayOwner:
			// It goes with the last of its owners.
			owners := slices.DeleteFunc(o.parents(next), func(parent *Taken) bool { return object.IsContainer(parent.Kind) })
			queue = append(append(queue, next.Cause), owners...)
		default:
			queue = append(queue, next.Cause)
		}
		visited[queue[0]] = true
	}
	return starters
}

// addWaits makes the deletes that take what an object needs wait for the deletes that take the object.
func (o *ordering) addWaits(t *Taken) {
	add := func(first, then *Taken, reason wait) {
		if first == then {
			return
		}
		if o.after[then] == nil {
			o.after[then] = map[*Taken]wait{}
		}
		o.after[then][first] = max(o.after[then][first], reason)
	}
	if o.byName[t] {
		for _, container := range o.targetContainers(t) {
			add(t, container, waitForExtent)
		}
	}
	if definition := o.taken[object.DefinitionOf(o.Kinds, t.Kind)]; t.withDefinition && t.Owning() && o.byName[definition] {
		for _, trigger := range o.triggersOf(t) {
			add(definition, trigger, waitForExtent)
		}
	}
	if len(o.needs[t]) == 0 {
		return
	}
	starters, own := o.starters(t), o.triggersOf(t)
	for _, need := range o.needs[t] {
		needed := o.taken[need.On]
		if needed == nil {
			continue
		}
		for _, trigger := range o.triggersOf(needed) {
			for _, starter := range starters {
				switch {
				case need.Role != RoleNamed:
					add(starter, trigger, waitForDependent)
				case !slices.Contains(own, trigger):
					// An owner goes with what it owns even if that names it, or it would make that again.
					add(starter, trigger, waitForReader)
				}
			}
		}
	}
}

// goesEarly says whether, in this order, a needed object may go before its dependent has. It is false for nil.
func (o *ordering) goesEarly(needed, dependent *Taken) bool {
	if needed == nil {
		return false
	}
	if o.StageOf[needed] != o.StageOf[dependent] {
		return o.StageOf[needed] < o.StageOf[dependent]
	}
	return !o.Outlasts(needed, dependent)
}

func compareTaken(a, b *Taken) int { return compareRefs(a.Ref, b.Ref) }
