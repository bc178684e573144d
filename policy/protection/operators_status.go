package protection

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// A status lists this many finalizers of each sort, and this many kinds and workloads for each. Its summary has this many finalizers.
const listedFinalizers, listedKinds, listedWorkloads, summarized = 100, 20, 5, 5

// operatorsStatus says what has been learned. With an error it has what could be found.
func (e *evaluation) operatorsStatus(p *Policy) (*v1alpha1.OperatorsStatus, error) {
	if p.operators == nil {
		return nil, nil
	}
	cohorts, err := e.finalized(p)
	protected, failed := e.operatorsOf(p)
	status := &v1alpha1.OperatorsStatus{}
	selected := map[types.UID]bool{}
	for _, op := range protected {
		selected[op.UID], status.Namespaces = true, append(status.Namespaces, op.Namespace)
	}
	slices.Sort(status.Namespaces)
	status.Namespaces = slices.Compact(status.Namespaces)

	var attributed, unattributed []graph.Finalized
	for _, f := range cohorts {
		// A Pod is never protected, however sure it is to be the operator.
		onlyPods := !slices.ContainsFunc(f.Operator.Workloads, func(w *object.Object) bool { return w.Kind != object.KindPod })
		switch {
		case !f.Operator.Attribution.Certain() || onlyPods:
			unattributed = append(unattributed, f)
		case slices.ContainsFunc(f.Operator.Workloads, func(w *object.Object) bool { return selected[w.UID] }):
			attributed = append(attributed, f)
		}
	}
	status.Attributed, status.AttributedCount = byFinalizer(attributed)
	status.Unattributed, status.UnattributedCount = byFinalizer(unattributed)

	var summary []string
	for _, row := range status.Attributed[:min(summarized, len(status.Attributed))] {
		summary = append(summary, fmt.Sprintf("%s on %d %s: %s (%s)", row.Finalizer, row.Objects, row.Kinds[0].Kind, row.Workloads[0], row.Attribution))
	}
	if more := int(status.AttributedCount) - len(summary); more > 0 {
		summary = append(summary, fmt.Sprintf("and %d more", more))
	}
	status.Summary = strings.Join(summary, "; ")
	return status, cmp.Or(failed, err)
}

// byFinalizer joins the cohorts that have the same finalizer and operator, and lists the first of those.
func byFinalizer(cohorts []graph.Finalized) (listed []v1alpha1.FinalizerStatus, count int32) {
	rows := map[string]*v1alpha1.FinalizerStatus{}
	for _, f := range cohorts {
		var workloads []string
		for _, w := range f.Operator.Workloads[:min(listedWorkloads, len(f.Operator.Workloads))] {
			workloads = append(workloads, w.Kind.Kind+"/"+w.Namespace+"/"+w.Name)
		}
		key := fmt.Sprint(f.Finalizer, " ", workloads, f.Operator.Attribution)
		if rows[key] == nil {
			rows[key] = &v1alpha1.FinalizerStatus{
				Finalizer: f.Finalizer, Workloads: workloads, Attribution: string(f.Operator.Attribution), Evidence: fmt.Sprintf("%.500s", f.Evidence),
			}
		}
		row, kind := rows[key], v1alpha1.Kind{Group: f.Kind.Group, Kind: f.Kind.Kind}
		row.Objects += int32(f.Count)
		if !slices.Contains(row.Kinds, kind) && len(row.Kinds) < listedKinds {
			row.Kinds = append(row.Kinds, kind)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(rows))[:min(listedFinalizers, len(rows))] {
		listed = append(listed, *rows[key])
	}
	return listed, int32(len(rows))
}

// describeOperators lists what a policy protects for operators, and adds the kinds of all that could take one of those along.
func (e *evaluation) describeOperators(p *Policy, now time.Time, ownerKinds map[schema.GroupKind]bool) (listed []v1alpha1.ProtectedObject, err error) {
	all, err := e.operatorsOf(p)
	seen, above := map[types.UID]bool{}, map[schema.GroupKind]bool{}
	for _, op := range all {
		if e.set.exempt(op.Object) {
			continue
		}
		state, unknown := e.directory().Describe(op.Object, op.cohorts)
		support, unread := e.directory().Indispensable(op.Object, op.cohorts, (*object.Object).Terminating, false, now)
		definitions, failed := e.definitionsOf(op)
		err = cmp.Or(err, unknown, unread, failed)
		clear(above)
		visited := map[types.UID]bool{}
		for _, o := range slices.Concat([]*object.Object{op.Object}, support, definitions) {
			mayProtect := o.Namespace != "" || state.ClusterWide
			if !mayProtect || seen[o.UID] || e.set.exempt(o) {
				continue
			}
			seen[o.UID] = true
			listed = append(listed, e.describeForOperator(p, op, o))
			err = cmp.Or(err, e.addOwnerKinds(o, above, visited))
		}
		for kind := range above {
			// Belay watches the owners' kinds, and a tenant must not make it watch every Pod or Secret.
			if state.ClusterWide || strings.Contains(kind.Group, ".") {
				ownerKinds[kind] = true
			}
		}
	}
	return listed, err
}

func (e *evaluation) describeForOperator(p *Policy, op operator, o *object.Object) v1alpha1.ProtectedObject {
	count := 0
	for _, f := range e.cohortsThatNeed(op, o) {
		count += f.Count
	}
	listed := v1alpha1.ProtectedObject{
		Kind: v1alpha1.Kind{Group: o.Kind.Group, Kind: o.Kind.Kind}, Namespace: o.Namespace, Name: o.Name, UID: o.UID,
		Reason: fmt.Sprintf("it is needed to remove finalizers that %s is behind; there are %d", op.Ref, count),
	}
	if o.Namespace == "" {
		return listed
	}
	if namespace, _ := e.get(object.NamespaceRef(o.Namespace)); namespace.Terminating() {
		listed.HeldSince, listed.Deadline = new(metav1.NewTime(namespace.Deleted)), new(metav1.NewTime(namespace.Deleted.Add(p.timeout).Truncate(time.Second)))
	}
	return listed
}
