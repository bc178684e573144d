package object

import (
	"strings"

	"belay.dev/belay/policy/v1alpha1"
)

// IsStampLabel says whether Belay writes that label on children.
func IsStampLabel(key string) bool {
	return key == v1alpha1.LabelManaged || strings.HasPrefix(key, v1alpha1.LabelOwnerPrefix)
}

// Stamped says whether the object carries any of a child's stamps.
func (o *Object) Stamped() bool {
	if _, ok := o.Annotations[v1alpha1.AnnotationBindings]; ok || o.HasFinalizer(v1alpha1.FinalizerChild) {
		return true
	}
	for key := range o.Labels {
		if IsStampLabel(key) {
			return true
		}
	}
	return false
}

// Owning says whether the object carries an owner's finalizer.
func (o *Object) Owning() bool { return o.HasFinalizer(v1alpha1.FinalizerCascade) }

// IsDefaultMark says whether an annotation's key is belay.dev/owner, with or without a suffix.
func IsDefaultMark(key string) bool {
	suffix, ok := strings.CutPrefix(key, v1alpha1.AnnotationOwner)
	return ok && (suffix == "" || suffix[0] == '.')
}
