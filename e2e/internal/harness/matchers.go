package harness

import (
	"maps"
	"slices"
	"strings"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/v1alpha1"
)

var succeed = gomega.Succeed()

// BeBoundTo matches an object that is labelled as a child of each of the owners.
func BeBoundTo(owners ...metav1.Object) types.GomegaMatcher {
	labels := []types.GomegaMatcher{gomega.HaveKeyWithValue(v1alpha1.LabelManaged, "true")}
	for _, owner := range owners {
		labels = append(labels, gomega.HaveKey(v1alpha1.LabelOwnerPrefix+string(owner.GetUID())))
	}
	return gomega.WithTransform(metav1.Object.GetLabels, gomega.And(labels...))
}

// HaveFinalizer matches an object with that finalizer.
func HaveFinalizer(finalizer string) types.GomegaMatcher {
	return gomega.WithTransform(metav1.Object.GetFinalizers, gomega.ContainElement(finalizer))
}

// BeTerminating matches an object whose deletion has begun.
func BeTerminating() types.GomegaMatcher {
	return gomega.WithTransform(metav1.Object.GetDeletionTimestamp, gomega.Not(gomega.BeNil()))
}

// BeUnstamped matches an object without any label, binding or finalizer that Belay writes on children and owners.
func BeUnstamped() types.GomegaMatcher {
	return gomega.WithTransform(stamps, gomega.BeEmpty())
}

func stamps(obj metav1.Object) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(obj.GetLabels())), slices.Collect(maps.Keys(obj.GetAnnotations())), obj.GetFinalizers())
	fixed := []string{v1alpha1.LabelManaged, v1alpha1.AnnotationBindings, v1alpha1.FinalizerChild, v1alpha1.FinalizerCascade}
	return slices.DeleteFunc(keys, func(key string) bool {
		return !slices.Contains(fixed, key) && !strings.HasPrefix(key, v1alpha1.LabelOwnerPrefix)
	})
}
