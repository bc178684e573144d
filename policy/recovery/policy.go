package recovery

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

const defaultKeepFor = 24 * time.Hour

// Policy is a compiled RecoveryPolicy.
type Policy struct {
	// RecoveryPolicy is the policy as it is stored.
	*v1alpha1.RecoveryPolicy
	// Errors lists what is wrong with it. Such a policy selects nothing.
	Errors  field.ErrorList
	KeepFor time.Duration

	claims, namespaces labels.Selector
}

// Compile compiles a policy. What is wrong with it goes into its Errors.
func Compile(stored *v1alpha1.RecoveryPolicy) *Policy {
	p := &Policy{RecoveryPolicy: stored}
	written, path, errs := &stored.Spec, field.NewPath("spec"), &p.Errors
	spec.OneOf(written.Mode, path.Child("mode"), errs, v1alpha1.ModeEnforce, v1alpha1.ModeAudit)
	p.KeepFor = spec.CompileDuration(written.KeepFor, defaultKeepFor, path.Child("keepFor"), errs)
	p.claims = spec.CompileSelector(written.Selector, path.Child("selector"), errs)
	p.namespaces = spec.CompileSelector(written.NamespaceSelector, path.Child("namespaceSelector"), errs)
	classes := path.Child("storageClassNames")
	spec.CheckList(written.StorageClassNames, classes, errs)
	for i, name := range written.StorageClassNames {
		if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
			*errs = append(*errs, field.Invalid(classes.Index(i), name, `must be the name of a StorageClass, or "" for volumes that have none`))
		}
	}
	return p
}

// Audit says whether the policy only counts.
func (p *Policy) Audit() bool { return p.Spec.Mode == v1alpha1.ModeAudit }

// Enforcing says whether the policy is meant to keep disks.
func (p *Policy) Enforcing() bool { return !p.Audit() && len(p.Errors) == 0 }

// InForce says whether the policy may change volumes. Without its finalizer it
// could go before they have their reclaim policy back.
func (p *Policy) InForce() bool {
	return p.Enforcing() && slices.Contains(p.Finalizers, v1alpha1.FinalizerPolicy)
}

func (p *Policy) selects(class string, claim, namespace Labels) bool {
	ofClass := p.Spec.StorageClassNames == nil || slices.Contains(p.Spec.StorageClassNames, class)
	return len(p.Errors) == 0 && ofClass && p.claims.Matches(claim) && p.namespaces.Matches(namespace)
}

// Rights lists what Belay needs, beside reading, for any policy. It creates only a deleted volume's successor.
func Rights() []object.Right {
	volumes := schema.GroupResource{Resource: "persistentvolumes"}
	return []object.Right{{Resource: volumes, Verb: "patch"}, {Resource: volumes, Verb: "create"}}
}

// Set is a cluster's RecoveryPolicies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Policies lists them by name, without those that are being deleted.
	Policies []*Policy
	// Deleting lists those that are being deleted, and wait for Belay to give their volumes back.
	Deleting []*Policy
}

// NewSet compiles policies. One that is invalid stays in the set, with its errors.
func NewSet(policies []v1alpha1.RecoveryPolicy) Set {
	var s Set
	for i := range policies {
		switch p := Compile(&policies[i]); {
		case p.DeletionTimestamp == nil:
			s.Policies = append(s.Policies, p)
		case slices.Contains(p.Finalizers, v1alpha1.FinalizerPolicy):
			s.Deleting = append(s.Deleting, p)
		}
	}
	slices.SortFunc(s.Policies, func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// Empty says that there is no policy, not even one that is being deleted.
func (s *Set) Empty() bool { return len(s.Policies)+len(s.Deleting) == 0 }

// inForce returns the policy with that UID, or nil if it has gone or is not in force.
func (s *Set) inForce(uid types.UID) *Policy {
	for _, p := range s.Policies {
		if p.UID == uid && p.InForce() {
			return p
		}
	}
	return nil
}

func (s *Set) anyInForce(terms Terms) bool {
	return slices.ContainsFunc(terms.Policies, func(t Term) bool { return s.inForce(t.UID) != nil })
}

func (s *Set) selecting(class string, claim, namespace Labels) (selecting []*Policy) {
	for _, p := range s.Policies {
		if p.selects(class, claim, namespace) {
			selecting = append(selecting, p)
		}
	}
	return selecting
}
