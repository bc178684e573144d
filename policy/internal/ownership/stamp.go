package ownership

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// stamp returns the child with the stamps of these claims and no others.
func stamp(child *object.Object, claims []Claim, finalizer bool) *object.Object {
	out := *child.WithFinalizer(v1alpha1.FinalizerChild, finalizer)
	out.Labels = make(map[string]string, len(child.Labels)+len(claims))
	for key, value := range child.Labels {
		if !object.IsStampLabel(key) {
			out.Labels[key] = value
		}
	}
	for _, claim := range claims {
		if claim.State.Binds() {
			out.Labels[v1alpha1.LabelManaged] = "true"
			out.Labels[v1alpha1.LabelOwnerPrefix+string(claim.UID)] = "true"
		}
	}
	if len(claims) > 0 {
		binding := Binding{For: child.Ref, Claims: claims}
		if child.Name == "" {
			binding.GenerateName = child.GenerateName
		}
		return object.WithAnnotation(&out, v1alpha1.AnnotationBindings, binding.encode())
	}
	out.Annotations = maps.Clone(child.Annotations)
	delete(out.Annotations, v1alpha1.AnnotationBindings)
	return &out
}

const tooLarge = "not stamped: its binding would take the annotations past Kubernetes' limit of 256 KiB; name fewer owners"

// fits says whether the API server would accept annotations of this size.
func fits(o *object.Object) bool {
	return validation.ValidateAnnotationsSize(o.Annotations) == nil
}

// Concerns says whether an object has a stamp or may have a mark, readable or
// not. [Set.Decide] leaves any other object as it is.
func (s *Set) Concerns(o *object.Object) bool {
	return o.Stamped() || slices.ContainsFunc(s.byChild[o.Kind], func(p *Policy) bool { return s.findsMark(p, o) })
}
