package spec

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
)

// KindSelector selects objects of one kind by their labels.
type KindSelector struct {
	Kind     schema.GroupKind
	Selector labels.Selector
}

// Matches says whether the object is of the kind, and has the labels.
func (k KindSelector) Matches(o *object.Object) bool {
	return k.Kind == o.Kind && k.Selector.Matches(labels.Set(o.Labels))
}

// KindsOf lists the kinds of some selectors.
func KindsOf(selections []KindSelector) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, s := range selections {
		kinds = append(kinds, s.Kind)
	}
	return object.SortKinds(kinds)
}

// CompileGlobs makes one expression of globs in which * is any text and ? one character; nil if there are none.
func CompileGlobs(globs []string, path *field.Path, errs *field.ErrorList) *regexp.Regexp {
	CheckList(globs, path, errs)
	var alternatives []string
	for i, glob := range globs {
		if !MadeOf(glob, 317, Alphanumerics+"*?/._:-") {
			*errs = append(*errs, field.Invalid(path.Index(i), glob, "must be a finalizer's name, in which * stands for any text and ? for one character"))
			continue
		}
		alternatives = append(alternatives, strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob)))
	}
	if len(alternatives) == 0 || len(alternatives) > MaxListed {
		return nil
	}
	return regexp.MustCompile(`^(?s:` + strings.Join(alternatives, "|") + `)$`)
}
