package protection

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// UnselectedKinds are left out by an entry for every kind. Kubernetes copies a Service's or a
// Pod template's labels onto the first three, and has to delete them as it sees fit. Events expire.
var UnselectedKinds = []schema.GroupKind{
	{Kind: "Endpoints"}, {Group: "discovery.k8s.io", Kind: "EndpointSlice"}, {Group: "apps", Kind: "ControllerRevision"},
	{Kind: "Event"}, {Group: "events.k8s.io", Kind: "Event"},
}

func selectable(kind schema.GroupKind) bool {
	return protectable(kind) && !slices.Contains(UnselectedKinds, kind)
}

func (p *Policy) compileAnyKind(written v1alpha1.Protect, at *field.Path) *entry {
	errs := &p.Errors
	e := &entry{anyKind: true, namespaces: spec.CompileSelector(written.NamespaceSelector, at.Child("namespaceSelector"), errs)}
	e.Selector = spec.CompileSelector(written.Selector, at.Child("selector"), errs)
	if written.Group != written.Kind.Kind {
		*errs = append(*errs, field.Invalid(at.Child("kind"), written.GroupKind().String(), `for every kind, set both group and kind to "*"`))
	}
	if e.Selector.Matches(labels.Set{}) {
		*errs = append(*errs, field.Required(at.Child("selector"), "an entry for every kind must ask for a label"))
	}
	if written.Name != nil || written.Namespace != nil || written.WithSupport || written.OnlyIfUsed {
		*errs = append(*errs, field.Forbidden(at, "an entry for every kind takes only selector and namespaceSelector"))
	}
	return e
}

// AnyKindSelectors lists the selectors of the policy's entries for every kind.
func (p *Policy) AnyKindSelectors() (selectors []labels.Selector) {
	for _, en := range p.entries {
		if en.anyKind {
			selectors = append(selectors, en.Selector)
		}
	}
	return selectors
}

// SelectableKinds lists the served kinds that an entry for every kind covers.
func (s *Set) SelectableKinds() (kinds []schema.GroupKind) {
	for kind, served := range s.kinds {
		if selectable(kind) && served.Deletable && !served.Unwatchable {
			kinds = append(kinds, kind)
		}
	}
	return object.SortKinds(kinds)
}

// SearchesEveryKind says whether the answer to a delete rests on knowing every kind that the cluster serves.
func (s *Set) SearchesEveryKind(r Request) bool {
	forEveryKind := slices.ContainsFunc(s.enforcing(), func(p *Policy) bool { return len(p.AnyKindSelectors()) > 0 })
	return forEveryKind && object.IsContainer(r.Object.Kind) && !s.exempt(r.Object)
}

// WithKinds returns the same policies, for a cluster that serves those kinds.
func (s *Set) WithKinds(kinds object.Kinds) Set {
	out := *s
	out.kinds = kinds
	return out
}

// selected lists the objects of some kinds that the policy's entries for every kind select.
func (e *evaluation) selected(p *Policy, kinds []schema.GroupKind, namespace string) (objects []*object.Object, err error) {
	for _, selector := range p.AnyKindSelectors() {
		found, failed := e.world.Selected(kinds, namespace, selector)
		objects, err = append(objects, found...), cmp.Or(err, failed)
	}
	return objects, err
}

// selectedInside searches Namespaces and CRDs for objects of the kinds that the policy's status doesn't have,
// since the first object of a kind may have got its label a moment ago.
func (e *evaluation) selectedInside(p *Policy, targets []*object.Object) (objects []*object.Object, err error) {
	if len(p.AnyKindSelectors()) == 0 {
		return nil, nil
	}
	known := p.objectKinds()
	for _, container := range targets {
		if !object.IsContainer(container.Kind) {
			continue
		}
		kinds := slices.DeleteFunc(e.set.SelectableKinds(), func(kind schema.GroupKind) bool {
			inNamespace := container.Kind == object.KindNamespace && e.set.kinds[kind].Namespaced
			inside := inNamespace || container.Ref == object.DefinitionOf(e.set.kinds, kind)
			return !inside || slices.Contains(known, kind)
		})
		found, failed := e.selected(p, kinds, namespaceOf(container))
		objects, err = append(objects, found...), cmp.Or(err, failed)
	}
	return objects, err
}
