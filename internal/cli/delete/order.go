package delete

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// phase is an object's place in the order. A stage is a phase that has objects.
type phase int

const (
	// Objects with an operator's finalizer go while all that the operator may need is still there.
	phaseFinalized phase = iota
	// Workloads and volumes go together even if they are finalized: a volume waits for its Pods.
	// Webhook configurations and APIServices go here too, before the Services behind them.
	phaseRest
	// An operator's finalizer on access must be removed while the operator runs.
	phaseFinalizedAccess
	// A CRD may need its operator's conversion webhook, and a Namespace may have a finalizer.
	phaseContainers
	// An operator that another operator manages goes before that one.
	phaseManagedOperators
	phaseOperators
	phaseAccess
	// The Namespaces that operators run in go last of all.
	phaseOperatorHomes
)

var (
	workloadKinds = []schema.GroupKind{
		{Kind: "Pod"}, {Kind: "ReplicationController"}, {Group: "batch", Kind: "Job"}, {Group: "batch", Kind: "CronJob"},
		{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
	}
	volumeKinds = []schema.GroupKind{{Kind: "PersistentVolumeClaim"}, {Kind: "PersistentVolume"}}
	// supportKinds are what a running Pod may need beside its account. It must not outlive its NetworkPolicies either.
	supportKinds = []schema.GroupKind{
		{Kind: "Secret"}, {Kind: "ConfigMap"}, {Kind: "Service"}, {Kind: "Endpoints"}, {Group: "discovery.k8s.io", Kind: "EndpointSlice"},
		{Group: "coordination.k8s.io", Kind: "Lease"}, {Group: "networking.k8s.io", Kind: "NetworkPolicy"},
	}
)

func isContainer(o *policy.Object) bool {
	return o.Kind == policy.KindNamespace || o.Kind == policy.KindDefinition
}

func isAccess(o *policy.Object) bool {
	return o.Kind.Group == rbacv1.GroupName || o.Kind == schema.GroupKind{Kind: rbacv1.ServiceAccountKind}
}

// finalized says that an operator has work to do when the object is deleted. Belay's
// finalizers on owners and children don't count, or each stamped Secret would go first.
func finalized(o *policy.Object) bool {
	return slices.ContainsFunc(finalizers.Awaited(o), func(name string) bool {
		return name != v1alpha1.FinalizerChild && name != v1alpha1.FinalizerCascade
	})
}

// node is a step while its phase is being chosen.
type node struct {
	*Step
	// cause is the node whose deletion takes this one along, and container the named Namespace or CRD that it is in.
	cause, container *node
	// owners are the nodes above it, without containers.
	owners []*node
	// operator: it is one, or takes one along. leads: it is finalized, or takes something finalized along.
	operator, leads bool
}

// order turns a forecast into stages. Of the other objects, users picks those that a finalized one may be waiting for.
func order(forecast *plan.Plan, users func(finalized, others []*policy.Object) []*policy.Object) []*Step {
	nodes := link(forecast)
	mark(nodes, forecast.Operators)
	first := firstUsers(nodes, users)
	volumes := slices.ContainsFunc(nodes, func(n *node) bool { return n.leads && slices.Contains(volumeKinds, n.object.Kind) })
	for _, n := range nodes {
		n.leads = n.leads || first[n.object.UID]
		// The plain delete would certainly take a target and the contents of one. That it
		// would take anything else is only forecast, so that is left to whoever owns it.
		early := n.leads || volumes && !n.operator && slices.Contains(workloadKinds, n.object.Kind)
		if n.named || n.container != nil && early {
			n.Action, n.phase = actionDelete, n.ownPhase()
		}
	}
	var steps []*Step
	for _, n := range nodes {
		n.phase = n.root().phase
		steps = append(steps, n.Step)
	}
	for _, o := range forecast.Departing {
		steps = append(steps, &Step{
			Action: actionFollow, Object: kube.RefTo(o.Ref), Reason: "it is already being deleted, and needs an operator that goes",
			Finalizers: o.OtherFinalizers(), object: o, phase: phaseFinalized,
		})
	}
	return number(steps, forecast)
}

// link makes a node of each step that deletes.
func link(forecast *plan.Plan) []*node {
	var nodes []*node
	byUID, causes, namespaces := map[types.UID]*node{}, map[*node]*policy.Object{}, map[string]*node{}
	instances := map[*node]bool{}
	for _, s := range forecast.Steps {
		if s.Deleted == nil {
			continue
		}
		n := &node{Step: &Step{Action: actionFollow, Object: s.Object, Reason: s.Reason, Finalizers: s.Finalizers, object: s.Deleted, named: s.Cause == nil}}
		nodes, byUID[s.Deleted.UID], causes[n] = append(nodes, n), n, s.Cause
		instances[n] = s.Instance
		if n.named && n.object.Kind == policy.KindNamespace {
			namespaces[n.object.Name] = n
		}
	}
	for _, n := range nodes {
		n.container = namespaces[n.object.Namespace]
		if causes[n] != nil {
			n.cause = byUID[causes[n].UID]
		}
		for _, reference := range n.object.OwnerReferences {
			if owner := byUID[reference.UID]; owner != nil && !isContainer(owner.object) {
				n.owners = append(n.owners, owner)
			}
		}
		switch {
		case n.cause == nil:
		case !isContainer(n.cause.object):
			n.owners = append(n.owners, n.cause)
		case n.container == nil && n.cause.named && instances[n]:
			n.container = n.cause
		}
	}
	return nodes
}

// mark passes "operator" and "leads" up from each object to its owners.
func mark(nodes []*node, operators []kube.Ref) {
	for _, n := range nodes {
		operator, leads := slices.Contains(operators, n.Object), finalized(n.object)
		seen := map[*node]bool{n: true}
		for queue := []*node{n}; len(queue) > 0; queue = queue[1:] {
			above := queue[0]
			above.operator, above.leads = above.operator || operator, above.leads || leads
			if operator && above.container != nil {
				above.container.operator = true
			}
			for _, owner := range above.owners {
				if !seen[owner] {
					seen[owner], queue = true, append(queue, owner)
				}
			}
		}
		n.depth = len(seen) - 1
	}
}

func firstUsers(nodes []*node, users func(finalized, others []*policy.Object) []*policy.Object) map[types.UID]bool {
	var leading, others []*policy.Object
	for _, n := range nodes {
		switch {
		case finalized(n.object):
			leading = append(leading, n.object)
		case !n.leads && !n.operator && (n.named || n.container != nil) && n.ownPhase() == phaseRest:
			others = append(others, n.object)
		}
	}
	first := map[types.UID]bool{}
	for _, o := range users(leading, others) {
		first[o.UID] = true
	}
	return first
}

func (n *node) ownPhase() phase {
	switch kind := n.object.Kind; {
	case isContainer(n.object) && n.operator:
		return phaseOperatorHomes
	case isContainer(n.object):
		return phaseContainers
	case n.operator && finalized(n.object):
		return phaseManagedOperators
	case n.operator:
		return phaseOperators
	case isAccess(n.object) && n.leads:
		return phaseFinalizedAccess
	case slices.Contains(workloadKinds, kind) || slices.Contains(volumeKinds, kind):
		return phaseRest
	case n.leads:
		return phaseFinalized
	case isAccess(n.object) || slices.Contains(supportKinds, kind):
		return phaseAccess
	}
	return phaseRest
}

// root is the nearest node, from this one upwards, for which the command sends a delete.
// Each chain of causes ends at a target.
func (n *node) root() *node {
	for n.Action != actionDelete {
		n = n.cause
	}
	return n
}

// number sorts the steps, gives them their stages, and adds the objects that stay to the last.
func number(steps []*Step, forecast *plan.Plan) []*Step {
	// An owner goes before what it owns, so that it doesn't create that again.
	slices.SortStableFunc(steps, func(a, b *Step) int {
		return cmp.Or(cmp.Compare(a.phase, b.phase), cmp.Compare(a.Action, b.Action), cmp.Compare(a.depth, b.depth), a.Object.Compare(b.Object))
	})
	stage := 0
	for i, step := range steps {
		if i == 0 || step.phase != steps[i-1].phase {
			stage++
		}
		step.Stage = stage
	}
	for _, s := range forecast.Steps {
		if s.Deleted == nil {
			steps = append(steps, &Step{Stage: stage, Action: Action(s.Action), Object: s.Object, Reason: s.Reason})
		}
	}
	return steps
}
