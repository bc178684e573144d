package protection

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// This file has spec.operators: which workloads a policy protects, and for which objects' sake.

// Directory knows the cluster's finalized objects and their operators.
type Directory interface {
	// Finalized lists them by cohort, with operators that may be a few seconds out of date. With an error it lists those that are known.
	// The list must not be changed.
	Finalized() ([]graph.Finalized, error)
	// Reconsider returns a cohort with its operator as it is now.
	Reconsider(graph.Finalized) (graph.Finalized, error)
	// Members lists the cohorts' objects. Unless they are confirmed live, they have no labels and no owners.
	Members(cohorts []graph.Finalized, confirm bool) ([]*object.Object, error)
	// Named returns the workload of a name, or nil if it knows of none.
	Named(workload object.Ref) *object.Object
	// Describe gives the state of the workload behind some cohorts.
	Describe(workload *object.Object, cohorts []graph.Finalized) (graph.Workload, error)
	// Indispensable is the part of a workload's support that no upgrade or change of roles would remove. Unless it is fresh it may be a minute old.
	Indispensable(workload *object.Object, cohorts []graph.Finalized, going func(*object.Object) bool, fresh bool, now time.Time) ([]*object.Object, error)
	// Controls says whether a user is the account of a custom kind's controller.
	Controls(username string, kind schema.GroupKind) (bool, error)
}

// operatorKinds are those of the workloads that a policy protects. A Pod is never one: it has to come and go.
var operatorKinds = []schema.GroupKind{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}

// operators is spec.operators, compiled.
type operators struct {
	selector, namespaces labels.Selector
	corrections          []correction
}

func compileOperators(written *v1alpha1.Operators, at *field.Path, errs *field.ErrorList) *operators {
	if written == nil {
		return nil
	}
	compiled := &operators{
		selector:   spec.CompileSelector(written.Selector, at.Child("selector"), errs),
		namespaces: spec.CompileSelector(written.NamespaceSelector, at.Child("namespaceSelector"), errs),
	}
	for i, c := range written.Corrections {
		compiled.corrections = append(compiled.corrections, compileCorrection(c, at.Child("corrections").Index(i), errs))
	}
	return compiled
}

// ProtectsOperators says whether the policy is valid, and has spec.operators.
func (p *Policy) ProtectsOperators() bool { return p.operators != nil && len(p.Errors) == 0 }

// selecting lists a policy's entries, and the like of them for its selectors of operators, whose labels are guarded in the same way.
func (p *Policy) selecting() []*entry {
	entries := slices.Clone(p.entries)
	if p.operators == nil || (p.operators.selector.Empty() && p.operators.namespaces.Empty()) {
		return entries
	}
	for _, kind := range operatorKinds {
		entries = append(entries, &entry{KindSelector: spec.KindSelector{Kind: kind, Selector: p.operators.selector}, namespaces: p.operators.namespaces})
	}
	return entries
}

// operator is a workload that a policy protects, with the cohorts that it is certain to finalize.
type operator struct {
	*object.Object
	cohorts []graph.Finalized
}

// finalized lists the cluster's cohorts as a policy sees them. With an error it lists those that are known.
func (e *evaluation) finalized(p *Policy) ([]graph.Finalized, error) {
	return e.cohorts.get(p, func() ([]graph.Finalized, error) {
		cohorts, err := e.directory().Finalized()
		if len(p.operators.corrections) == 0 {
			return cohorts, err
		}
		cohorts = slices.Clone(cohorts)
		for i := range cohorts {
			var failed error
			cohorts[i], failed = p.operators.correct(cohorts[i], e.recallWorkload)
			err = cmp.Or(failed, err)
		}
		return cohorts, err
	})
}

// operatorsOf lists the workloads that a policy may protect, a few seconds out of date. With an error it lists those that are known.
func (e *evaluation) operatorsOf(p *Policy) ([]operator, error) {
	if p.operators == nil {
		return nil, nil
	}
	return e.operators.get(p, func() ([]operator, error) {
		cohorts, err := e.finalized(p)
		// A kind that can't be listed shows in the policy's status. It must not stand in the way of every workload's delete.
		if errors.Is(err, graph.ErrSomeKinds) {
			err = nil
		}
		var all []operator
		position := map[types.UID]int{}
		for _, f := range cohorts {
			if !f.Operator.Attribution.Certain() {
				continue
			}
			for _, workload := range f.Operator.Workloads {
				i, known := position[workload.UID]
				if !known {
					i, position[workload.UID] = len(all), len(all)
					all = append(all, operator{Object: workload})
				}
				all[i].cohorts = append(all[i].cohorts, f)
			}
		}
		return slices.DeleteFunc(all, func(op operator) bool {
			selected, failed := e.selectsOperator(p, op.Object, e.recall)
			err = cmp.Or(err, failed)
			return !selected
		}), err
	})
}

// selectsOperator applies a policy's selectors to a workload. Get reads its namespace.
func (e *evaluation) selectsOperator(p *Policy, workload *object.Object, get func(object.Ref) (*object.Object, error)) (bool, error) {
	if !slices.Contains(operatorKinds, workload.Kind) || e.set.partOfBelay(workload) || !p.operators.selector.Matches(labels.Set(workload.Labels)) {
		return false, nil
	}
	if p.operators.namespaces.Empty() {
		return true, nil
	}
	namespace, err := get(object.NamespaceRef(workload.Namespace))
	return namespace != nil && p.operators.namespaces.Matches(labels.Set(namespace.Labels)), err
}

// reconsider brings an operator up to date. It has no cohorts if the policy no longer protects it.
// With an error it is as it was known, since a slow API server must not lift its protection.
func (e *evaluation) reconsider(p *Policy, op operator) (operator, error) {
	return e.reconsidered.get(reconsideration{p, op.UID}, func() (operator, error) {
		workload, err := e.get(op.Ref)
		if err != nil && !e.set.exempt(op.Object) {
			return op, err
		}
		if workload == nil || e.set.exempt(workload) {
			return operator{}, err
		}
		selected, err := e.selectsOperator(p, workload, e.get)
		if err != nil {
			return op, err
		}
		if !selected {
			return operator{}, nil
		}
		now := operator{Object: workload}
		for _, f := range op.cohorts {
			f, err = e.directory().Reconsider(f)
			if err == nil {
				f, err = p.operators.correct(f, e.get)
			}
			if err != nil {
				return op, err
			}
			if f.Operator.Attribution.Certain() && slices.ContainsFunc(f.Operator.Workloads, sameUID(workload)) {
				now.cohorts = append(now.cohorts, f)
			}
		}
		return now, nil
	})
}

type reconsideration struct {
	policy   *Policy
	workload types.UID
}

// cohortsThatNeed keeps the cohorts for whose sake the operator needs an object.
func (e *evaluation) cohortsThatNeed(op operator, o *object.Object) []graph.Finalized {
	return slices.DeleteFunc(slices.Clone(op.cohorts), func(f graph.Finalized) bool {
		if o.Kind == object.KindDefinition {
			return o.Ref != object.DefinitionOf(e.set.kinds, f.Kind)
		}
		// Access that is granted inside another namespace serves only the objects there.
		return o.Namespace != "" && o.Namespace != op.Namespace && o.Namespace != f.Namespace
	})
}

// mayRunOn is a quick test of whether an object of a namespace could be an operator's workload, Pod or support.
func (op operator) mayRunOn(o *object.Object) bool {
	if o.Namespace == op.Namespace {
		return slices.Contains(slices.Concat(operatorKinds, graph.SupportKinds, runningKinds), o.Kind)
	}
	return o.Kind.Group == object.RBACGroup && slices.ContainsFunc(op.cohorts, func(f graph.Finalized) bool { return f.Namespace == o.Namespace })
}

// mayServeOperator says whether a policy may hold an object of a namespace for an operator.
func (e *evaluation) mayServeOperator(p *Policy, o *object.Object) bool {
	all, _ := e.operatorsOf(p)
	return slices.ContainsFunc(all, func(op operator) bool { return op.mayRunOn(o) })
}

// needInTeardown is need for an object of a terminating namespace, with what a policy's operators need there.
func (e *evaluation) needInTeardown(p *Policy, o *object.Object) (*Need, error) {
	n, err := e.need(p, o)
	dependents, failed := e.heldForOperators(p, o)
	if len(dependents) > 0 {
		n = cmp.Or(n, &Need{Object: o})
		n.Dependents = append(n.Dependents, slices.DeleteFunc(dependents, func(d *object.Object) bool { return slices.ContainsFunc(n.Dependents, sameUID(d)) })...)
	}
	return n, cmp.Or(err, failed)
}

// heldForOperators lists the finalized objects for which a policy holds an object of a terminating namespace.
// Nothing there can be made again, so that goes for all of an operator's support, and for its Pods.
func (e *evaluation) heldForOperators(p *Policy, o *object.Object) ([]*object.Object, error) {
	all, err := e.operatorsOf(p)
	if e.set.exempt(o) {
		return nil, nil
	}
	var cohorts []graph.Finalized
	for _, op := range all {
		if !op.mayRunOn(o) || Lifted(op.Object) {
			continue
		}
		needed := op.UID == o.UID
		if !needed {
			var failed error
			needed, failed = e.supports(o, op.Object)
			err = cmp.Or(err, failed)
		}
		if needed {
			cohorts = append(cohorts, slices.DeleteFunc(e.cohortsThatNeed(op, o), func(f graph.Finalized) bool { return e.servedFromOutside(f, op, o.Namespace) })...)
		}
	}
	if len(cohorts) == 0 {
		return nil, err
	}
	members, failed := e.directory().Members(cohorts, false)
	return slices.DeleteFunc(members, sameUID(o)), cmp.Or(err, failed)
}

// servedFromOutside says that a cohort has another ready workload, which needs nothing in a namespace.
func (e *evaluation) servedFromOutside(f graph.Finalized, op operator, namespace string) bool {
	return slices.ContainsFunc(f.Operator.Workloads, func(other *object.Object) bool {
		if other.UID == op.UID || other.Namespace == namespace {
			return false
		}
		state, _ := e.directory().Describe(other, []graph.Finalized{f})
		return state.Ready && (state.ClusterWide || f.Namespace != namespace)
	})
}

// operatorConcerns describes the deletes that could take an operator from its objects.
func (s *Set) operatorConcerns(p *Policy) (concerns []Concern) {
	if p.operators == nil {
		return nil
	}
	for _, kind := range append([]schema.GroupKind{object.KindNamespace, object.KindDefinition}, operatorKinds...) {
		concerns = append(concerns, Concern{Kind: kind})
	}
	var namespaces []string
	if p.Status.Operators != nil {
		namespaces = p.Status.Operators.Namespaces
	}
	for _, kind := range slices.Concat(graph.SupportKinds, runningKinds) {
		// An operator's Leases and NetworkPolicies, like its Pods, matter only where it can't get new ones.
		c := Concern{Kind: kind, Swept: slices.Contains(runningKinds, kind) || kind.Kind == "Lease"}
		if s.kinds[kind].Namespaced && kind.Group != object.RBACGroup {
			if len(namespaces) == 0 {
				continue
			}
			c.Namespaces = namespaces
		}
		concerns = append(concerns, c)
	}
	return concerns
}
