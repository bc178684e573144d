package policy

import (
	"regexp"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/v1alpha1"
)

// TeardownPolicy is a compiled TeardownPolicy.
type TeardownPolicy struct {
	// TeardownPolicy is the policy as it is stored.
	*v1alpha1.TeardownPolicy
	// Errors lists what is wrong with it. Such a policy holds nothing.
	Errors field.ErrorList

	namespaces         labels.Selector
	hold, awaited      []kindSelector
	finalizers, except *regexp.Regexp
	timeout            time.Duration
}

// kindSelector selects objects of one kind by their labels.
type kindSelector struct {
	kind     schema.GroupKind
	selector labels.Selector
}

func (k kindSelector) matches(o *Object) bool {
	return k.kind == o.Kind && k.selector.Matches(labels.Set(o.Labels))
}

// Finalizers that Kubernetes' own controllers clear, with access that no namespace holds.
var controlPlaneFinalizers = []string{
	metav1.FinalizerDeleteDependents,
	metav1.FinalizerOrphanDependents,
	"batch.kubernetes.io/job-tracking",
	"kubernetes.io/pvc-protection",
	"resource.kubernetes.io/delete-protection",
	"scheduling.k8s.io/podgroup-protection",
	"service.kubernetes.io/load-balancer-cleanup",
}

func compileTeardown(stored *v1alpha1.TeardownPolicy) *TeardownPolicy {
	p := &TeardownPolicy{TeardownPolicy: stored}
	spec, path, errs := &stored.Spec, field.NewPath("spec"), &p.Errors
	oneOf(spec.Mode, path.Child("mode"), errs, v1alpha1.ModeEnforce, v1alpha1.ModeAudit)
	oneOf(spec.FailurePolicy, path.Child("failurePolicy"), errs, admissionregistrationv1.Fail, admissionregistrationv1.Ignore)
	p.timeout = compileDuration(spec.Timeout, defaultTimeout, path.Child("timeout"), errs)
	p.namespaces = compileSelector(spec.NamespaceSelector, path.Child("namespaceSelector"), errs)

	checkList(spec.Hold, path.Child("hold"), errs)
	for i, hold := range spec.Hold {
		at := path.Child("hold").Index(i)
		p.hold = append(p.hold, kindSelector{compileKind(hold.Kind, at, errs), compileSelector(hold.Selector, at.Child("selector"), errs)})
	}
	if spec.Hold == nil {
		p.hold = []kindSelector{{kindRole, labels.Everything()}, {kindRoleBinding, labels.Everything()}, {kindServiceAccount, labels.Everything()}}
	}
	// A refused Pod runs on while the rest of its namespace is deleted, and must not lose its NetworkPolicies.
	if slices.Contains(p.HeldKinds(), kindPod) {
		p.hold = append(p.hold, kindSelector{kindNetworkPolicy, labels.Everything()})
	}

	path = path.Child("waitFor")
	checkList(spec.WaitFor.Kinds, path.Child("kinds"), errs)
	for i, awaited := range spec.WaitFor.Kinds {
		at := path.Child("kinds").Index(i)
		p.awaited = append(p.awaited, kindSelector{compileKind(awaited.Kind, at, errs), compileSelector(awaited.Selector, at.Child("selector"), errs)})
	}
	p.finalizers = compileGlobs(spec.WaitFor.Finalizers, path.Child("finalizers"), errs)
	p.except = compileGlobs(spec.WaitFor.ExceptFinalizers, path.Child("exceptFinalizers"), errs)
	return p
}

// compileGlobs makes one expression of globs in which * is any text and ? one character; nil if there are none.
func compileGlobs(globs []string, path *field.Path, errs *field.ErrorList) *regexp.Regexp {
	checkList(globs, path, errs)
	var alternatives []string
	for i, glob := range globs {
		if !madeOf(glob, 317, alphanumerics+"*?/._:-") {
			*errs = append(*errs, field.Invalid(path.Index(i), glob, "must be a finalizer's name, in which * stands for any text and ? for one character"))
			continue
		}
		alternatives = append(alternatives, strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob)))
	}
	if len(alternatives) == 0 || len(alternatives) > maxListed {
		return nil
	}
	return regexp.MustCompile(`^(?s:` + strings.Join(alternatives, "|") + `)$`)
}

// Audit says whether the policy only reports.
func (p *TeardownPolicy) Audit() bool { return p.Spec.Mode == v1alpha1.ModeAudit }

// HeldKinds lists the kinds of which the policy holds some or all objects.
func (p *TeardownPolicy) HeldKinds() []schema.GroupKind { return kindsOf(p.hold) }

// AwaitedKinds lists the kinds of its dependents; none means every namespaced kind.
func (p *TeardownPolicy) AwaitedKinds() []schema.GroupKind { return kindsOf(p.awaited) }

func kindsOf(selections []kindSelector) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, s := range selections {
		kinds = append(kinds, s.kind)
	}
	return sortKinds(kinds)
}

func (p *TeardownPolicy) selects(o *Object) bool {
	return slices.ContainsFunc(p.hold, func(s kindSelector) bool { return s.matches(o) })
}

// awaits returns the first of the object's finalizers that the policy waits for.
func (p *TeardownPolicy) awaits(o *Object) string {
	if p.awaited != nil && !slices.ContainsFunc(p.awaited, func(s kindSelector) bool { return s.matches(o) }) {
		return ""
	}
	for _, name := range o.Finalizers {
		if !isOurs(name) && !slices.Contains(controlPlaneFinalizers, name) &&
			(p.finalizers == nil || p.finalizers.MatchString(name)) && (p.except == nil || !p.except.MatchString(name)) {
			return name
		}
	}
	return ""
}

// sweeps lists the kinds of which the policy may hold some objects and not others.
func (p *TeardownPolicy) sweeps() []schema.GroupKind {
	return slices.DeleteFunc(p.HeldKinds(), func(kind schema.GroupKind) bool {
		return grantsAccess(kind) && slices.ContainsFunc(p.hold, func(s kindSelector) bool { return s.kind == kind && s.selector.Empty() })
	})
}
