package teardown

import (
	"regexp"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// Policy is a compiled TeardownPolicy.
type Policy struct {
	// TeardownPolicy is the policy as it is stored.
	*v1alpha1.TeardownPolicy
	// Errors lists what is wrong with it. Such a policy holds nothing.
	Errors field.ErrorList

	namespaces         labels.Selector
	hold, awaited      []spec.KindSelector
	finalizers, except *regexp.Regexp
	timeout            time.Duration
}

// Compile compiles a policy. What is wrong with it goes into its Errors.
func Compile(stored *v1alpha1.TeardownPolicy) *Policy {
	p := &Policy{TeardownPolicy: stored}
	written, path, errs := &stored.Spec, field.NewPath("spec"), &p.Errors
	spec.OneOf(written.Scope, path.Child("scope"), errs, v1alpha1.ScopeNamespace, v1alpha1.ScopeHelmRelease)
	spec.OneOf(written.Mode, path.Child("mode"), errs, v1alpha1.ModeEnforce, v1alpha1.ModeAudit)
	spec.OneOf(written.FailurePolicy, path.Child("failurePolicy"), errs, admissionregistrationv1.Fail, admissionregistrationv1.Ignore)
	p.timeout = spec.CompileDuration(written.Timeout, spec.DefaultTimeout, path.Child("timeout"), errs)
	p.namespaces = spec.CompileSelector(written.NamespaceSelector, path.Child("namespaceSelector"), errs)

	spec.CheckList(written.Hold, path.Child("hold"), errs)
	for i, hold := range written.Hold {
		at := path.Child("hold").Index(i)
		p.hold = append(p.hold, spec.KindSelector{Kind: spec.CompileKind(hold.Kind, at, errs), Selector: spec.CompileSelector(hold.Selector, at.Child("selector"), errs)})
	}
	if written.Hold == nil && !written.HoldNeeded {
		p.hold = []spec.KindSelector{{Kind: object.KindRole, Selector: labels.Everything()}, {Kind: object.KindRoleBinding, Selector: labels.Everything()}, {Kind: object.KindServiceAccount, Selector: labels.Everything()}}
	}
	// A refused Pod runs on while the rest of its namespace is deleted, and must not lose its NetworkPolicies.
	if !ForHelm(p) && slices.Contains(p.HeldKinds(), object.KindPod) {
		p.hold = append(p.hold, spec.KindSelector{Kind: object.KindNetworkPolicy, Selector: labels.Everything()})
	}

	path = path.Child("waitFor")
	spec.CheckList(written.WaitFor.Kinds, path.Child("kinds"), errs)
	for i, awaited := range written.WaitFor.Kinds {
		at := path.Child("kinds").Index(i)
		p.awaited = append(p.awaited, spec.KindSelector{Kind: spec.CompileKind(awaited.Kind, at, errs), Selector: spec.CompileSelector(awaited.Selector, at.Child("selector"), errs)})
	}
	p.finalizers = spec.CompileGlobs(written.WaitFor.Finalizers, path.Child("finalizers"), errs)
	p.except = spec.CompileGlobs(written.WaitFor.ExceptFinalizers, path.Child("exceptFinalizers"), errs)
	return p
}

// Audit says whether the policy only reports.
func (p *Policy) Audit() bool { return p.Spec.Mode == v1alpha1.ModeAudit }

// ForHelm says whether the policy's scope is Helm releases, and not namespaces.
func ForHelm(p *Policy) bool { return p.Spec.Scope == v1alpha1.ScopeHelmRelease }

// HeldKinds lists the kinds of which the policy holds some or all objects.
func (p *Policy) HeldKinds() []schema.GroupKind { return spec.KindsOf(p.hold) }

// AwaitedKinds lists the kinds of its dependents; none means every namespaced kind.
func (p *Policy) AwaitedKinds() []schema.GroupKind { return spec.KindsOf(p.awaited) }

func (p *Policy) selects(o *object.Object) bool {
	return slices.ContainsFunc(p.hold, func(s spec.KindSelector) bool { return s.Matches(o) })
}

// awaits returns the first of the object's finalizers that the policy waits for.
func (p *Policy) awaits(o *object.Object) string {
	if p.awaited != nil && !slices.ContainsFunc(p.awaited, func(s spec.KindSelector) bool { return s.Matches(o) }) {
		return ""
	}
	for _, name := range o.Finalizers {
		if !object.OwnFinalizer(name) && !object.ControlPlaneFinalizer(name) &&
			(p.finalizers == nil || p.finalizers.MatchString(name)) && (p.except == nil || !p.except.MatchString(name)) {
			return name
		}
	}
	return ""
}

// awaitsAnyFinalizer says that waitFor names no finalizers of its own.
func (p *Policy) awaitsAnyFinalizer() bool {
	return p.finalizers == nil || slices.Contains(p.Spec.WaitFor.Finalizers, "*")
}

// keeps says whether the hold list keeps an object. It leaves out the policy's own dependents, whose finalizers
// clear only once they are deleted. Access is the exception, since the other dependents can't do without it.
func (p *Policy) keeps(o *object.Object) bool {
	return p.selects(o) && (object.GrantsAccess(o.Kind) || p.awaits(o) == "")
}

// keepsAll says whether the hold list keeps every object of a kind.
func (p *Policy) keepsAll(kind schema.GroupKind) bool {
	return object.GrantsAccess(kind) && slices.ContainsFunc(p.hold, func(s spec.KindSelector) bool { return s.Kind == kind && s.Selector.Empty() })
}
