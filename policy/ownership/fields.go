package ownership

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
)

// Fields lists the parts of each kind's objects that the policies' expressions read.
func (s *Set) Fields() map[schema.GroupKind][]object.FieldPath {
	fields := map[schema.GroupKind][]object.FieldPath{}
	for _, p := range s.Policies {
		add := func(variable string, kinds ...schema.GroupKind) {
			for _, kind := range kinds {
				fields[kind] = append(fields[kind], expr.FieldsOf(variable, p.expressions()...)...)
			}
		}
		add(expr.Child, p.ChildKinds...)
		add(expr.Owner, p.OwnerKind)
		add(expr.Namespace, object.KindNamespace)
		add(expr.Related, p.related.kind)
	}
	return fields
}
