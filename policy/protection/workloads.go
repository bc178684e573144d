package protection

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

var (
	// workloadKinds are those that withSupport is for.
	workloadKinds = []schema.GroupKind{
		object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet, object.KindReplicaSet, object.KindPod,
		{Group: "batch", Kind: "Job"}, {Group: "batch", Kind: "CronJob"},
	}
	// runningKinds are held with a workload in a terminating namespace, where it can't replace a Pod. Anywhere else they come and go.
	runningKinds = []schema.GroupKind{object.KindPod, object.KindReplicaSet}
)

// maySupport is a quick test of whether an object could be something that the entry's workloads run on.
func (en *entry) maySupport(o *object.Object) bool {
	ofSuchKind := slices.Contains(graph.SupportKinds, o.Kind) || slices.Contains(runningKinds, o.Kind)
	inReach := o.Kind.Group == object.RBACGroup || en.allowsNamespace(o.Namespace)
	return en.withSupport && ofSuchKind && inReach
}

// supports says whether a workload runs on an object.
func (e *evaluation) supports(o, workload *object.Object) (bool, error) {
	elsewhere := o.Namespace != "" && o.Namespace != workload.Namespace
	if elsewhere && o.Kind.Group != object.RBACGroup {
		return false, nil
	}
	deletion, err := e.deletionAround(o)
	if err != nil {
		return false, err
	}
	parts := deletion.Support
	if slices.Contains(runningKinds, o.Kind) {
		parts = deletion.Pods
	}
	found, err := parts(workload)
	return slices.ContainsFunc(found, func(part *object.Object) bool { return part.Ref == o.Ref }), err
}

// dispensable says whether a part of a protected workload's support is one that an upgrade removes, by the same rule
// as for an operator. N is the workload's own need. In a terminating namespace nothing can take a part's place.
func (e *evaluation) dispensable(part *object.Object, n *Need) (bool, error) {
	if n.Blind != nil || slices.Contains(runningKinds, part.Kind) || e.inTerminatingNamespace(part) {
		return false, nil
	}
	if part.Kind.Group != object.RBACGroup {
		state, err := e.directory().Describe(n.Object, nil)
		if !state.Upgrading(e.graph.Now) {
			return false, err
		}
	}
	going := func(o *object.Object) bool {
		taken, err := e.deletion.Named(o.Ref)
		return taken != nil || err != nil || o.Terminating()
	}
	kept, err := e.directory().Indispensable(n.Object, cohortsOf(n.Dependents), going, true, e.graph.Now)
	return !slices.ContainsFunc(kept, func(o *object.Object) bool { return o.Ref == part.Ref }), err
}

// cohortsOf has a cohort for each kind and namespace among some dependents.
func cohortsOf(dependents []*object.Object) (cohorts []graph.Finalized) {
	seen := map[graph.Cohort]bool{}
	for _, d := range dependents {
		if cohort := (graph.Cohort{Kind: d.Kind, Namespace: d.Namespace}); !seen[cohort] {
			seen[cohort], cohorts = true, append(cohorts, graph.Finalized{Cohort: cohort})
		}
	}
	return cohorts
}

// deletionAround is the deletion that an object is part of. In a terminating namespace that is the
// namespace's, so that one binding isn't let go on the strength of another that is about to follow it.
func (e *evaluation) deletionAround(o *object.Object) (*graph.Deletion, error) {
	if o.Namespace == "" {
		return e.deletion, nil
	}
	namespace, err := e.get(object.NamespaceRef(o.Namespace))
	if !namespace.Terminating() {
		return e.deletion, err
	}
	return e.teardowns.get(o.Namespace, func() (*graph.Deletion, error) { return e.graph.Delete("", namespace), nil })
}

// support lists what the workloads that a policy protects with their support run on.
func (e *evaluation) support(p *Policy) (support []*object.Object, err error) {
	for _, en := range p.entries {
		if !en.withSupport {
			continue
		}
		workloads, failed := e.workloadsOf(en)
		err = cmp.Or(err, failed)
		for _, workload := range workloads {
			selected, failed := e.selectsNamespace(en, workload)
			var parts []*object.Object
			if selected {
				parts, failed = e.deletion.Support(workload)
			}
			support, err = append(support, parts...), cmp.Or(err, failed)
		}
	}
	return support, err
}
