package teardown

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// Needs is what the graph says of the finalized objects in one namespace.
type Needs struct {
	// Err says why there may be more.
	Err error

	// of has what each dependent needs inside the namespace.
	of map[object.Ref][]need
	// stop has the Pods that must not be kept running, and stopAll says that it may be any of them.
	stop    map[object.Ref]bool
	stopAll bool
}

type need struct {
	on       object.Ref
	strength strength
}

// FindNeeds asks the graph about a namespace's contents. The graph must have its Operators.
func (t Teardown) FindNeeds(ctx context.Context, contents []*object.Object, g *graph.Graph) *Needs {
	needs := &Needs{of: map[object.Ref][]need{}, stop: map[object.Ref]bool{}}
	finalized := filter(contents, (*object.Object).Finalized)
	if len(finalized) == 0 || !t.MayHoldPods() {
		return needs
	}
	f := &needsFinder{Needs: needs, deletion: g.Delete("", t.Namespace), namespace: t.Namespace.Name, conversions: map[schema.GroupKind][]need{}}
	// All that is in a namespace goes with it, whatever else can't be found out.
	_ = f.deletion.Explore(ctx, accessIn(contents))

	var dependents []*object.Object
	for _, o := range finalized {
		if f.prunesOutside(o) {
			f.stopOperatorOf(o)
		} else if slices.ContainsFunc(t.Policies, func(p *Policy) bool { return p.Spec.HoldNeeded && p.awaits(o) != "" }) {
			dependents = append(dependents, o)
		}
	}
	if len(dependents) == 0 {
		return needs
	}
	webhooks := f.webhookServers()
	for _, dependent := range dependents {
		needs.of[dependent.Ref] = slices.Concat(f.ownNeeds(dependent), f.conversionServer(dependent.Kind), webhooks)
	}
	return needs
}

// FindProtected asks each ProtectionPolicy which of a namespace's contents are needed.
func (t Teardown) FindProtected(contents []*object.Object, world protection.World, now time.Time) map[string][]*protection.Need {
	protected := map[string][]*protection.Need{}
	for _, p := range t.Protections {
		protected[p.Name] = t.protection.Needed(p, t.Namespace.Name, contents, world, now)
	}
	return protected
}

// accessIn is the index of a namespace's roles and bindings. The graph has to know that they all
// go, or it would take one binding to be needless because another grants the same.
type accessIn []*object.Object

func (contents accessIn) Below(o *object.Object) ([]*object.Object, error) {
	if o.Kind != object.KindNamespace {
		return nil, nil
	}
	return filter(contents, func(inside *object.Object) bool { return object.GrantsAccess(inside.Kind) }), nil
}

type needsFinder struct {
	*Needs
	deletion    *graph.Deletion
	namespace   string
	conversions map[schema.GroupKind][]need
}

// note keeps the first error, but one that may pass before one that a missing right causes.
func (f *needsFinder) note(err error) {
	if f.Err == nil || (err != nil && apierrors.IsForbidden(f.Err)) {
		f.Err = err
	}
}

// prunesOutside says whether a Flux or Argo CD object's finalizer may delete something that the namespace doesn't contain.
func (f *needsFinder) prunesOutside(o *object.Object) bool {
	outside, err := f.deletion.PrunesOutside(o)
	f.note(err)
	return outside || err != nil
}

// stopOperatorOf lets the Pods of a GitOps controller go first, as they do without Belay. Kept
// running, the controller would delete all that it manages, which the namespace's deletion would have left.
func (f *needsFinder) stopOperatorOf(pruner *object.Object) {
	for _, finalizer := range pruner.FinalizersBy(object.ByOperator) {
		operator, err := f.deletion.Operators.Behind(pruner, finalizer)
		f.note(err)
		if len(operator.Workloads) == 0 && operator.Attribution != graph.Outside {
			f.stopAll = true
		}
		for _, workload := range filter(operator.Workloads, func(w *object.Object) bool { return w.Namespace == f.namespace }) {
			pods, err := f.deletion.Pods(workload)
			f.note(err)
			f.stopAll = f.stopAll || err != nil
			for _, o := range append([]*object.Object{workload}, pods...) {
				f.stop[o.Ref] = true
			}
		}
	}
}

func (f *needsFinder) ownNeeds(dependent *object.Object) (needs []need) {
	all, err := f.deletion.Needs(dependent)
	f.note(err)
	for _, n := range all {
		switch {
		case n.On.Namespace != f.namespace:
		case n.Role == graph.RoleNamed:
			needs = append(needs, need{n.On, namedBySpec})
		default:
			needs = append(needs, need{n.On, operatorNeeded})
		}
	}
	return needs
}

// webhookServers lists what serves, from this namespace, the webhooks that fail closed. An operator's own
// webhook often runs in a second workload, and without it the API server refuses to remove a finalizer.
func (f *needsFinder) webhookServers() (needs []need) {
	for _, kind := range []schema.GroupKind{graph.KindValidatingWebhook, graph.KindMutatingWebhook} {
		configurations, err := f.deletion.World.List(kind, "")
		f.note(err)
		for _, configuration := range configurations {
			needs = append(needs, f.serversOf(configuration)...)
		}
	}
	return needs
}

// conversionServer lists what serves, from this namespace, the conversion of a kind.
func (f *needsFinder) conversionServer(kind schema.GroupKind) []need {
	needs, known := f.conversions[kind]
	if !known {
		definition, err := f.deletion.Find(object.Mark{Ref: object.DefinitionOf(f.deletion.Kinds, kind)})
		f.note(err)
		if definition != nil {
			needs = f.serversOf(definition)
		}
		f.conversions[kind] = needs
	}
	return needs
}

func (f *needsFinder) serversOf(registration *object.Object) (needs []need) {
	spec, err := f.deletion.Spec(registration)
	f.note(err)
	if !slices.ContainsFunc(spec.Servers, func(service object.Ref) bool { return service.Namespace == f.namespace }) {
		return nil
	}
	all, err := f.deletion.Needs(registration)
	f.note(err)
	for _, n := range all {
		if n.Role != graph.RoleServer || n.On.Namespace != f.namespace {
			continue
		}
		needs = append(needs, need{n.On, operatorNeeded})
		if n.Workload == nil {
			continue
		}
		pods, err := f.deletion.Pods(n.Workload)
		support, failed := f.deletion.Support(n.Workload)
		f.note(cmp.Or(err, failed))
		for _, o := range slices.Concat(pods, support) {
			needs = append(needs, need{o.Ref, operatorNeeded})
		}
	}
	return needs
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
