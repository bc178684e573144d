package protection

import (
	"regexp"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// Policy is a compiled ProtectionPolicy.
type Policy struct {
	// ProtectionPolicy is the policy as it is stored.
	*v1alpha1.ProtectionPolicy
	// Errors lists what is wrong with it. Such a policy protects nothing.
	Errors field.ErrorList

	entries []*entry
	// operators is nil without spec.operators.
	operators *operators
	// dependents is empty if the objects are always protected.
	dependents []spec.KindSelector
	finalizers *regexp.Regexp
	timeout    time.Duration
	// read has the labels and annotations that the policy reads.
	read object.Keys
}

// entry is one item of spec.objects.
type entry struct {
	spec.KindSelector
	namespaces      labels.Selector
	name, namespace *source
	withSupport     bool
	onlyIfUsed      bool
	// anyKind says that the entry selects by labels alone. Its Kind is then empty.
	anyKind bool
}

// Compile compiles a policy. What is wrong with it goes into its Errors.
func Compile(stored *v1alpha1.ProtectionPolicy) *Policy {
	p := &Policy{ProtectionPolicy: stored}
	written, path, errs := &stored.Spec, field.NewPath("spec"), &p.Errors
	spec.OneOf(written.Mode, path.Child("mode"), errs, v1alpha1.ModeEnforce, v1alpha1.ModeAudit)
	spec.OneOf(written.FailurePolicy, path.Child("failurePolicy"), errs, admissionregistrationv1.Fail, admissionregistrationv1.Ignore)
	p.timeout = spec.CompileDuration(written.Timeout, spec.DefaultTimeout, path.Child("timeout"), errs)
	if needed := written.NeededBy; needed != nil {
		at := path.Child("neededBy", "kinds")
		if spec.CheckList(needed.Kinds, at, errs); needed.Kinds == nil {
			*errs = append(*errs, field.Required(at, "name the kinds of the dependents, or leave neededBy out"))
		}
		for i, kind := range needed.Kinds {
			p.dependents = append(p.dependents, spec.KindSelector{
				Kind: spec.CompileKind(kind.Kind, at.Index(i), errs), Selector: spec.CompileSelector(kind.Selector, at.Index(i).Child("selector"), errs),
			})
		}
		p.finalizers = spec.CompileGlobs(needed.Finalizers, path.Child("neededBy", "finalizers"), errs)
	}
	if o := written.Override; o != nil && len(o.Users)+len(o.Groups) == 0 {
		*errs = append(*errs, field.Required(path.Child("override"), "name users or groups, or leave override out"))
	}
	p.operators = compileOperators(written.Operators, path.Child("operators"), errs)
	spec.CheckList(written.Objects, path.Child("objects"), errs)
	switch {
	case written.Objects != nil:
	case written.Operators == nil:
		*errs = append(*errs, field.Required(path.Child("objects"), "name what may not be deleted, or set operators"))
	case written.NeededBy != nil:
		*errs = append(*errs, field.Forbidden(path.Child("neededBy"), "is for objects; an operator is needed by the objects that carry its finalizers"))
	}
	for i, protect := range written.Objects {
		p.entries = append(p.entries, p.compileEntry(protect, path.Child("objects").Index(i)))
	}
	if len(p.Errors) == 0 {
		p.read = p.keys()
	}
	return p
}

func (p *Policy) compileEntry(written v1alpha1.Protect, at *field.Path) *entry {
	if written.Kind.Kind == v1alpha1.AnyKind || written.Group == v1alpha1.AnyKind {
		return p.compileAnyKind(written, at)
	}
	errs := &p.Errors
	e := &entry{
		KindSelector: spec.KindSelector{Kind: spec.CompileKind(written.Kind, at, errs), Selector: spec.CompileSelector(written.Selector, at.Child("selector"), errs)},
		namespaces:   spec.CompileSelector(written.NamespaceSelector, at.Child("namespaceSelector"), errs),
		name:         p.compileSource(written.Name, at.Child("name")),
		namespace:    p.compileSource(written.Namespace, at.Child("namespace")),
		withSupport:  written.WithSupport, onlyIfUsed: written.OnlyIfUsed,
	}
	if e.withSupport && !slices.Contains(workloadKinds, e.Kind) {
		*errs = append(*errs, field.Forbidden(at.Child("withSupport"), "is for a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob or Pod"))
	}
	if e.onlyIfUsed && e.Kind != object.KindDefinition {
		*errs = append(*errs, field.Forbidden(at.Child("onlyIfUsed"), "is for a CustomResourceDefinition"))
	}
	if !protectable(e.Kind) {
		*errs = append(*errs, field.Invalid(at.Child("kind"), e.Kind.String(), "Belay never protects its own kinds, and Kubernetes calls no webhook about a webhook configuration"))
	}
	return e
}

// Audit says whether the policy only warns.
func (p *Policy) Audit() bool { return p.Spec.Mode == v1alpha1.ModeAudit }

// NamedKinds lists the kinds that the policy's spec names.
func (p *Policy) NamedKinds() []schema.GroupKind {
	kinds := spec.KindsOf(p.dependents)
	for _, e := range p.entries {
		if !e.anyKind {
			kinds = append(kinds, e.Kind)
		}
	}
	return object.SortKinds(kinds)
}

// WatchedKinds adds to NamedKinds those that the policy's status has recorded.
func (p *Policy) WatchedKinds() []schema.GroupKind {
	return object.SortKinds(slices.Concat(p.NamedKinds(), groupKinds(p.Status.SelectedKinds), groupKinds(p.Status.OwnerKinds)))
}

// objectKinds lists the kinds of the objects that the entries are known to select.
func (p *Policy) objectKinds() (kinds []schema.GroupKind) {
	for _, e := range p.entries {
		kinds = append(kinds, p.kindsUnder(e)...)
	}
	return object.SortKinds(kinds)
}

func (p *Policy) kindsUnder(e *entry) []schema.GroupKind {
	if e.anyKind {
		return groupKinds(p.Status.SelectedKinds)
	}
	return []schema.GroupKind{e.Kind}
}

func groupKinds(written []v1alpha1.Kind) (kinds []schema.GroupKind) {
	for _, kind := range written {
		kinds = append(kinds, kind.GroupKind())
	}
	return kinds
}

// protectable is false for Belay's own kinds, and for those about which Kubernetes calls no webhook.
func protectable(kind schema.GroupKind) bool {
	configuresWebhooks := kind.Group == admissionregistrationv1.GroupName && strings.HasSuffix(kind.Kind, "WebhookConfiguration")
	return kind.Group != v1alpha1.GroupVersion.Group && !configuresWebhooks
}

// mayTakeAlong says whether a delete of that kind could take a protected object, and be the last that can be refused on the way.
// After the collector's delete of an owner, the delete of each of its dependents is asked about in turn.
func (p *Policy) mayTakeAlong(kind schema.GroupKind, caller Caller) bool {
	isOwner := slices.Contains(p.Status.OwnerKinds, v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind}) && caller != Sweeper
	holdsVolume := kind == object.KindClaim && slices.Contains(p.objectKinds(), object.KindVolume)
	return isOwner || holdsVolume || object.IsContainer(kind)
}

// isDependent applies neededBy to an object of one of its kinds.
func (p *Policy) isDependent(o *object.Object) bool {
	return slices.ContainsFunc(p.dependents, func(s spec.KindSelector) bool { return s.Matches(o) }) &&
		(p.finalizers == nil || slices.ContainsFunc(o.Finalizers, p.finalizers.MatchString))
}
