package ownership

import (
	"cmp"
	"errors"
	"slices"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
)

func (p *Policy) compileRelated(path *field.Path) {
	written, errs := p.Spec.Related, &p.Errors
	if written == nil {
		if p.keepIf.Reads(expr.Related) {
			*errs = append(*errs, field.Required(path, "spec.keepIf reads it"))
		}
		return
	}
	if p.keepIf == nil {
		*errs = append(*errs, field.Forbidden(path, "only spec.keepIf reads it, and that is not set"))
	}
	p.related = locator{
		kind:      spec.CompileKind(written.Kind, path, errs),
		name:      spec.CompileSource(written.Name, path.Child("name"), errs),
		namespace: spec.CompileSource(written.Namespace, path.Child("namespace"), errs),
	}
	p.relatedMatch = expr.Compile(written.Match, cel.BoolType, path.Child("match"), errs, expr.Child, expr.Related)
	var set []string
	if p.related.name != nil {
		set = append(set, "name")
	}
	if p.relatedMatch != nil {
		set = append(set, "match")
	}
	spec.ExactlyOne(set, "name and match", path, errs)
	if p.relatedMatch != nil && written.Namespace != nil {
		*errs = append(*errs, field.Forbidden(path.Child("namespace"), "goes only with name; match searches the child's namespace"))
	}
}

// relatedTo returns the object that a policy's keepIf reads as related, or nil if there is none.
func (s *Set) relatedTo(p *Policy, child *object.Object, c object.Cluster) (*object.Object, error) {
	find := s.relatedByName
	if p.relatedMatch != nil {
		find = s.relatedByMatch
	}
	related, err := find(p, child, c)
	if errors.Is(err, object.ErrNotServed) {
		return nil, expr.Failure(err)
	}
	return related, err
}

func (s *Set) relatedByName(p *Policy, child *object.Object, c object.Cluster) (*object.Object, error) {
	if p.related.name == nil {
		return nil, nil
	}
	ref, ok, err := s.follow(p.related, child)
	if err != nil {
		return nil, expr.Failure(err)
	}
	if !ok {
		return nil, nil
	}
	return c.Read(object.Mark{Ref: ref})
}

// relatedByMatch returns the first object, by name, that the expression is true for and that is not being deleted.
func (s *Set) relatedByMatch(p *Policy, child *object.Object, c object.Cluster) (*object.Object, error) {
	candidates, err := c.List(p.related.kind, s.searchedNamespace(p, child))
	if err != nil {
		return nil, err
	}
	byName := func(a, b *object.Object) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}
	for _, candidate := range slices.SortedFunc(slices.Values(candidates), byName) {
		if candidate.Terminating() || candidate.UID == child.UID {
			continue
		}
		matches, err := p.relatedMatch.Bool(c, expr.Scope{Child: child, Related: candidate})
		switch {
		case matches, expr.Failed(err):
			// An object that the expression fails on may be the one that still uses the child.
			return candidate, nil
		case err != nil:
			return nil, err
		}
	}
	return nil, nil
}

// searchedNamespace is the one in which related.match looks for a child. Empty means the whole cluster.
func (s *Set) searchedNamespace(p *Policy, child *object.Object) string {
	if s.kinds[p.related.kind].Namespaced {
		return child.Namespace
	}
	return ""
}

// mayBeRelated says whether the policy could take an object of the related kind for the one that is related to a child.
func (s *Set) mayBeRelated(p *Policy, child *object.Object, other object.Ref) bool {
	if p.relatedMatch != nil {
		searched := s.searchedNamespace(p, child)
		return searched == "" || searched == other.Namespace
	}
	ref, ok, _ := s.follow(p.related, child)
	return ok && ref == other
}
