package protection

import (
	"cmp"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// ignored is the attribution of a finalizer that a correction says to ignore.
const ignored graph.Attribution = "Ignored"

type correction struct {
	finalizers *regexp.Regexp
	kinds      []schema.GroupKind
	// workload is zero for a finalizer that is ignored.
	workload object.Ref
}

func compileCorrection(written v1alpha1.Correction, at *field.Path, errs *field.ErrorList) correction {
	c := correction{finalizers: spec.CompileGlobs([]string{written.Finalizer}, at.Child("finalizer"), errs)}
	for i, kind := range written.Kinds {
		c.kinds = append(c.kinds, spec.CompileKind(kind, at.Child("kinds").Index(i), errs))
	}
	if written.Ignore == (written.Workload != nil) {
		*errs = append(*errs, field.Invalid(at, written.Finalizer, "set exactly one of workload and ignore"))
	}
	if w := written.Workload; w != nil {
		spec.OneOf(w.Kind, at.Child("workload", "kind"), errs, object.KindDeployment.Kind, object.KindStatefulSet.Kind, object.KindDaemonSet.Kind)
		kind := schema.GroupKind{Group: appsv1.GroupName, Kind: cmp.Or(w.Kind, object.KindDeployment.Kind)}
		c.workload = object.Ref{Kind: kind, Namespace: w.Namespace, Name: w.Name}
	}
	return c
}

// correctionFor returns the first correction that matches, or nil.
func (o *operators) correctionFor(kind schema.GroupKind, finalizer string) *correction {
	for i, c := range o.corrections {
		if c.finalizers.MatchString(finalizer) && (len(c.kinds) == 0 || slices.Contains(c.kinds, kind)) {
			return &o.corrections[i]
		}
	}
	return nil
}

// correct applies a policy's corrections to a cohort. Get reads the workload that one names.
func (o *operators) correct(f graph.Finalized, get func(object.Ref) (*object.Object, error)) (graph.Finalized, error) {
	c := o.correctionFor(f.Kind, f.Finalizer)
	if c == nil {
		return f, nil
	}
	if c.workload.Name == "" {
		f.Operator, f.Evidence = graph.Operator{Attribution: ignored}, "the policy says to ignore it"
		return f, nil
	}
	named := LocalCopy(c.workload, f.Namespace, f.Operator)
	workload, err := get(named)
	if workload == nil {
		f.Operator, f.Evidence = graph.Operator{Attribution: graph.Gone}, "the policy names "+named.String()+", which doesn't exist"
		return f, err
	}
	f.Operator, f.Evidence = graph.Operator{Attribution: graph.Corrected, Workloads: []*object.Object{workload}}, "the policy names it"
	return f, nil
}

// LocalCopy is the workload that a correction means for the objects of a namespace. An operator that is
// installed once in each namespace has one name, so a suspect of that name beside the objects takes its place.
func LocalCopy(named object.Ref, namespace string, learned graph.Operator) object.Ref {
	local := object.Ref{Kind: named.Kind, Namespace: namespace, Name: named.Name}
	if slices.ContainsFunc(learned.Workloads, func(w *object.Object) bool { return w.Ref == local }) {
		return local
	}
	return named
}

// recallWorkload reads only a workload that the directory lacks. Any other memory may be of an earlier one of its name.
func (e *evaluation) recallWorkload(ref object.Ref) (*object.Object, error) {
	return e.corrected.get(ref, func() (*object.Object, error) {
		if workload := e.directory().Named(ref); workload != nil {
			return workload, nil
		}
		return e.get(ref)
	})
}

// Correct returns what Belay has learned of operators, with the corrections of the enforcing policies. It is for
// the order of a deletion, in which to hold too much costs only time. So a correction settles which of the suspects
// is the operator, or adds one, but never rules all of them out: another copy of the operator may serve some objects.
func (s *Set) Correct(learned graph.Operators, get func(object.Ref) (*object.Object, error)) graph.Operators {
	return correctedOperators{Operators: learned, set: s, get: get}
}

type correctedOperators struct {
	graph.Operators
	set *Set
	get func(object.Ref) (*object.Object, error)
}

func (c correctedOperators) Behind(o *object.Object, finalizer string) (graph.Operator, error) {
	learned, err := c.Operators.Behind(o, finalizer)
	named := c.set.NamedOperator(o.Kind, finalizer)
	if named.Name == "" {
		return learned, err
	}
	named = LocalCopy(named, o.Namespace, learned)
	if i := slices.IndexFunc(learned.Workloads, func(w *object.Object) bool { return w.Ref == named }); i >= 0 {
		return graph.Operator{Attribution: graph.Corrected, Workloads: []*object.Object{learned.Workloads[i]}}, err
	}
	workload, failed := c.get(named)
	switch {
	case workload == nil:
		return learned, cmp.Or(err, failed)
	case len(learned.Workloads) == 0:
		return graph.Operator{Attribution: graph.Corrected, Workloads: []*object.Object{workload}}, err
	}
	return graph.Operator{Attribution: graph.Candidates, Workloads: append([]*object.Object{workload}, learned.Workloads...)}, err
}

// NamedOperator is the workload that the first enforcing policy with a correction for the finalizer names, or zero.
func (s *Set) NamedOperator(kind schema.GroupKind, finalizer string) object.Ref {
	for _, p := range s.Policies {
		if !p.ProtectsOperators() || p.Audit() {
			continue
		}
		if correction := p.operators.correctionFor(kind, finalizer); correction != nil {
			return correction.workload
		}
	}
	return object.Ref{}
}
