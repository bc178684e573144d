package teardown

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// planning works a Plan out.
type planning struct {
	*Plan
	// named is the uninstall without its Namespaces and CRDs. What only those take along is not the release's own:
	// keeping an operator for it would run clean-ups that never run without Belay.
	named      *graph.Deletion
	containers map[object.Ref]*object.Object
	namespaces map[string]bool
	// stranding says, by kind and finalizer, whether the operator goes with the release.
	stranding map[object.Ref]bool
}

// Plan relates a release's objects to the finalized ones that a survey has found around them.
func (u Uninstall) Plan(g *graph.Graph, targets []*object.Object, around Survey) *Plan {
	p := &planning{
		Plan:  &Plan{Targets: targets, Blind: slices.Clone(around.Blind), companions: map[int][]*object.Object{}},
		named: g.Delete(""), containers: map[object.Ref]*object.Object{}, namespaces: map[string]bool{"": true}, stranding: map[object.Ref]bool{},
	}
	isTarget := map[types.UID]bool{}
	for _, o := range targets {
		isTarget[o.UID], p.namespaces[o.Namespace] = true, true
		if object.IsContainer(o.Kind) {
			p.containers[o.Ref] = o
		} else {
			p.named.Add("", o)
		}
	}
	others := slices.DeleteFunc(slices.Clone(around.Objects), func(o *object.Object) bool { return isTarget[o.UID] })
	own := map[types.UID]*graph.Taken{}
	for _, o := range slices.Concat(targets, others) {
		if !group(u.Policies).awaits(o) || !canGoFirst(o) {
			continue
		}
		switch taken := p.takenAsOwn(o, isTarget); {
		case taken != nil:
			own[o.UID] = taken
			p.dependents = append(p.dependents, dependent{Object: o, target: taken.Target().Object, needs: p.needsOf(o, true)})
		case o.Terminating():
			p.addOutsider(o)
		default:
			p.addIfStranded(o)
		}
	}
	if len(own) > 0 {
		p.order(own)
	}
	return p.Plan
}

// canGoFirst is false for a Namespace or a CRD, which would take users' objects along while
// their operator runs, and for a claim or a volume, which waits for the Pods that use it.
func canGoFirst(o *object.Object) bool {
	return !object.IsContainer(o.Kind) && o.Kind != object.KindClaim && o.Kind != object.KindVolume
}

func (p *planning) note(o *object.Object, err error) {
	known := slices.ContainsFunc(p.Blind, func(b BlindSpot) bool { return b.Kind == o.Kind })
	if err != nil && !known {
		p.Blind = append(p.Blind, BlindSpot{Kind: o.Kind, Err: err})
	}
}

// takenAsOwn says how an object goes, if it is a target or has one among its owners.
func (p *planning) takenAsOwn(o *object.Object, isTarget map[types.UID]bool) *graph.Taken {
	// Following the owners of every finalized object in the cluster would take a read for each.
	nearby := p.namespaces[o.Namespace]
	for _, owner := range o.OwnerReferences {
		nearby = nearby || isTarget[owner.UID]
	}
	outsider := o.Terminating() && !isTarget[o.UID]
	if !nearby || outsider {
		return nil
	}
	taken, err := p.named.Takes(o)
	p.note(o, err)
	return taken
}

// needsOf finds the targets whose delete takes something that an object needs. It finds
// none where waiting can't help, and for an outsider none unless its operator needs one.
func (p *planning) needsOf(o *object.Object, own bool) map[types.UID]bool {
	if p.abandoned(o) {
		return nil
	}
	needs, err := p.named.Needs(o)
	p.note(o, err)
	needed, operated := map[types.UID]bool{}, false
	for _, need := range needs {
		if target := p.targetTaking(need); target != nil && target.UID != o.UID {
			needed[target.UID] = true
			operated = operated || need.Role != graph.RoleNamed
		}
	}
	merelyNames := !own && !operated
	if len(needed) == 0 || merelyNames {
		return nil
	}
	// Helm deletes its CRDs before its custom objects. An operator that one of those owns must not see users' objects go with them.
	for _, container := range p.containers {
		needed[container.UID] = true
	}
	return needed
}

// abandoned says that nothing is left that could remove any of an object's finalizers.
func (p *planning) abandoned(o *object.Object) bool {
	for _, finalizer := range o.FinalizersBy(object.ByOperator) {
		operator, err := p.named.Operators.Behind(o, finalizer)
		if err != nil || operator.Attribution != graph.Gone {
			return false
		}
	}
	return true
}

func (p *planning) targetTaking(need graph.Need) *object.Object {
	switch need.Role {
	case graph.RolePod:
		// A Pod goes with its workload, or is replaced.
		return nil
	case graph.RoleNamed:
		// Most of what a spec may name doesn't exist, so only the targets are looked at.
		i := slices.IndexFunc(p.Targets, func(o *object.Object) bool { return o.Ref == need.On })
		if i < 0 {
			return nil
		}
		return p.Targets[i]
	}
	taken, err := p.named.Named(need.On)
	p.note(need.Dependent, err)
	if taken == nil {
		return p.containers[object.NamespaceRef(need.On.Namespace)]
	}
	return taken.Target().Object
}

// addOutsider adds an object outside the release that is terminating, unless this uninstall has made it so.
func (p *planning) addOutsider(o *object.Object) {
	namespace, definition := p.containers[object.NamespaceRef(o.Namespace)], p.containers[object.DefinitionOf(p.named.Kinds, o.Kind)]
	if namespace.Terminating() || definition.Terminating() {
		return
	}
	if needs := p.needsOf(o, false); len(needs) > 0 {
		p.dependents = append(p.dependents, dependent{Object: o, stage: outsideStage, needs: needs})
	}
}

// addIfStranded asks about one object of each kind and finalizer. It is only for a warning, so what is unknown is left out.
func (p *planning) addIfStranded(o *object.Object) {
	for _, finalizer := range o.FinalizersBy(object.ByOperator) {
		key := object.Ref{Kind: o.Kind, Name: finalizer}
		stranded, known := p.stranding[key]
		if !known {
			operator, _ := p.named.Operators.Behind(o, finalizer)
			stranded = len(operator.Workloads) > 0 && !slices.ContainsFunc(operator.Workloads, p.stays)
			p.stranding[key] = stranded
		}
		if stranded {
			p.Stranded = append(p.Stranded, Dependent{Object: o, Finalizer: finalizer})
			return
		}
	}
}

func (p *planning) stays(o *object.Object) bool {
	taken, _ := p.named.Takes(o)
	return taken == nil
}

// order gives each of the release's own dependents its stage.
func (p *planning) order(own map[types.UID]*graph.Taken) {
	// An error was noted when the dependents' needs were read. Any other concerns an object that nothing waits for.
	order, _ := p.named.Order(false)
	for i, d := range p.dependents {
		if taken := own[d.UID]; taken != nil {
			p.dependents[i].stage = order.StageOf[taken.Target()]
		}
	}
	// One delete takes both such a dependent and its operator, so it finishes in no order.
	p.dependents = slices.DeleteFunc(p.dependents, func(d dependent) bool {
		return d.target != nil && d.target.UID != d.UID && slices.ContainsFunc(order.Stuck, func(n graph.Need) bool {
			return n.Dependent.UID == d.UID && n.Role == graph.RoleOperator
		})
	})
	for stage, deletes := range order.Stages {
		for _, t := range deletes {
			if p.isCompanion(t.Object) {
				p.companions[stage] = append(p.companions[stage], t.Object)
			}
		}
	}
}

// isCompanion says that a target without a finalizer names a dependent that is a custom object.
// Some finalizers keep an object for as long as it is in use, as a GatewayClass's does for its Gateways.
func (p *planning) isCompanion(o *object.Object) bool {
	needed := slices.ContainsFunc(p.dependents, func(d dependent) bool { return d.needs[o.UID] })
	if needed || o.Finalized() || !isCustom(o.Kind) {
		return false
	}
	// The order was made from this spec, so there is no new error.
	spec, _ := p.named.Spec(o)
	for _, reference := range spec.References {
		named := p.named.Targets(o, reference)
		if slices.ContainsFunc(p.dependents, func(d dependent) bool { return isCustom(d.Kind) && slices.Contains(named, d.Ref) }) {
			return true
		}
	}
	return false
}

func isCustom(kind schema.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && !object.GrantsAccess(kind)
}
