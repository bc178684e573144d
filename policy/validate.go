package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/v1alpha1"
)

// Limits.
const (
	// MaxOwners is how many owners one child may name.
	MaxOwners = 1000
	// MaxPolicies is how many policies of each kind a cluster may have.
	MaxPolicies = 200

	maxExpression  = 4096
	maxListed      = 64
	defaultTimeout = time.Hour
)

// ValidateOwnership lists what is wrong with a policy, by field. It needs no
// cluster, and reads an unset field as its default.
func ValidateOwnership(p *v1alpha1.OwnershipPolicy) field.ErrorList {
	return compileOwnership(p).Errors
}

// ValidateTeardown lists what is wrong with a policy, by field. It needs no
// cluster, and reads an unset field as its default.
func ValidateTeardown(p *v1alpha1.TeardownPolicy) field.ErrorList {
	return compileTeardown(p).Errors
}

var (
	manifestKind = regexp.MustCompile(`^[A-Z][A-Za-z0-9-]{0,62}$`)
	versionForm  = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?$`)
)

func compileKind(k v1alpha1.Kind, path *field.Path, errs *field.ErrorList) schema.GroupKind {
	switch {
	case k.Kind == "":
		*errs = append(*errs, field.Required(path.Child("kind"), "name a kind, such as Secret"))
	case !manifestKind.MatchString(k.Kind):
		*errs = append(*errs, field.Invalid(path.Child("kind"), k.Kind, "must be a kind as manifests spell it, such as Secret"))
	}
	if k.Group != "" && (k.Group == "core" || versionForm.MatchString(k.Group) || len(validation.IsDNS1123Subdomain(k.Group)) > 0) {
		*errs = append(*errs, field.Invalid(path.Child("group"), k.Group, `must be an API group without a version, such as apps, or "" for the core group`))
	}
	return k.GroupKind()
}

// compileSelector reads an absent selector as everything, and a broken one as nothing.
func compileSelector(spec *metav1.LabelSelector, path *field.Path, errs *field.ErrorList) labels.Selector {
	if spec == nil {
		return labels.Everything()
	}
	*errs = append(*errs, metav1validation.ValidateLabelSelector(spec, metav1validation.LabelSelectorValidationOptions{}, path)...)
	if size := len(spec.MatchLabels) + len(spec.MatchExpressions); size > maxListed {
		*errs = append(*errs, field.TooMany(path, size, maxListed))
	}
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func compileDuration(spec *metav1.Duration, unset time.Duration, path *field.Path, errs *field.ErrorList) time.Duration {
	if spec == nil {
		return unset
	}
	if spec.Duration <= 0 {
		*errs = append(*errs, field.Invalid(path, spec.Duration.String(), "must be a duration above zero, such as 90s or 1h"))
		return unset
	}
	return spec.Duration
}

func oneOf[T ~string](value T, path *field.Path, errs *field.ErrorList, allowed ...T) {
	if value != "" && !slices.Contains(allowed, value) {
		*errs = append(*errs, field.NotSupported(path, string(value), allowed))
	}
}

func exactlyOne(set []string, choices string, path *field.Path, errs *field.ErrorList) {
	switch {
	case len(set) == 0:
		*errs = append(*errs, field.Required(path, "set exactly one of "+choices))
	case len(set) > 1:
		*errs = append(*errs, field.Forbidden(path, fmt.Sprintf("%s conflict: set exactly one of %s", strings.Join(set, " and "), choices)))
	}
}

// checkList refuses a list that is too long, or present and empty.
func checkList[T any](list []T, path *field.Path, errs *field.ErrorList) {
	switch {
	case list != nil && len(list) == 0:
		*errs = append(*errs, field.Required(path, "a list can't be empty"))
	case len(list) > maxListed:
		*errs = append(*errs, field.TooMany(path, len(list), maxListed))
	}
}
