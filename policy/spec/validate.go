package spec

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

const (
	// MaxListed is how many entries a list in a policy may have.
	MaxListed = 64
	// DefaultTimeout is the timeout of a policy that sets none.
	DefaultTimeout = time.Hour
)

var (
	manifestKind = regexp.MustCompile(`^[A-Z][A-Za-z0-9-]{0,62}$`)
	versionForm  = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?$`)
)

// CompileKind checks that a kind is spelt as manifests spell it.
func CompileKind(k v1alpha1.Kind, path *field.Path, errs *field.ErrorList) schema.GroupKind {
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

// CompileSelector reads an absent selector as everything, and a broken one as nothing.
func CompileSelector(spec *metav1.LabelSelector, path *field.Path, errs *field.ErrorList) labels.Selector {
	if spec == nil {
		return labels.Everything()
	}
	*errs = append(*errs, metav1validation.ValidateLabelSelector(spec, metav1validation.LabelSelectorValidationOptions{}, path)...)
	if size := len(spec.MatchLabels) + len(spec.MatchExpressions); size > MaxListed {
		*errs = append(*errs, field.TooMany(path, size, MaxListed))
	}
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// CompileDuration checks that a duration is above zero, and returns the default if it is not set.
func CompileDuration(spec *metav1.Duration, unset time.Duration, path *field.Path, errs *field.ErrorList) time.Duration {
	if spec == nil {
		return unset
	}
	if spec.Duration <= 0 {
		*errs = append(*errs, field.Invalid(path, spec.Duration.String(), "must be a duration above zero, such as 90s or 1h"))
		return unset
	}
	return spec.Duration
}

// OneOf refuses a value that is set and not among the allowed ones.
func OneOf[T ~string](value T, path *field.Path, errs *field.ErrorList, allowed ...T) {
	if value != "" && !slices.Contains(allowed, value) {
		*errs = append(*errs, field.NotSupported(path, string(value), allowed))
	}
}

// ExactlyOne refuses a choice unless exactly one of its fields is set.
func ExactlyOne(set []string, choices string, path *field.Path, errs *field.ErrorList) {
	switch {
	case len(set) == 0:
		*errs = append(*errs, field.Required(path, "set exactly one of "+choices))
	case len(set) > 1:
		*errs = append(*errs, field.Forbidden(path, fmt.Sprintf("%s conflict: set exactly one of %s", strings.Join(set, " and "), choices)))
	}
}

// CheckList refuses a list that is too long, or present and empty.
func CheckList[T any](list []T, path *field.Path, errs *field.ErrorList) {
	switch {
	case list != nil && len(list) == 0:
		*errs = append(*errs, field.Required(path, "a list can't be empty"))
	case len(list) > MaxListed:
		*errs = append(*errs, field.TooMany(path, len(list), MaxListed))
	}
}

// Alphanumerics are the ASCII letters and digits.
const Alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// MadeOf says whether text has from one to so many characters, all from a set.
// A regular expression that counts so far is large and slow, and every admission would pay for it.
func MadeOf(text string, longest int, set string) bool {
	return text != "" && len(text) <= longest && strings.TrimLeft(text, set) == ""
}
