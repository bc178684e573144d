package chaos

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/v1alpha1"
)

const (
	// labelRun is on every namespace of a run.
	labelRun = "example.com/chaos"
	// labelRetired, on an owner, makes keepWhile false.
	labelRetired = "example.com/retired"
	// slowFinalizer stands for an operator's work, on owners, children and dependents.
	slowFinalizer = "example.com/slow"
	// heldRole is the name of the Role that a namespace's dependent needs.
	heldRole = "operator"
)

// kinds has every kind that a run touches.
var kinds = map[string]schema.GroupVersionResource{
	"Widget":                   {Group: "example.com", Version: "v1", Resource: "widgets"},
	"Gadget":                   {Group: "example.com", Version: "v1", Resource: "gadgets"},
	"Team":                     {Group: "example.com", Version: "v1", Resource: "teams"},
	"CustomResourceDefinition": {Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
	"Chest":                    {Group: "example.com", Version: "v1", Resource: "chests"},
	"PersistentVolumeClaim":    {Version: "v1", Resource: "persistentvolumeclaims"},
	"Database":                 {Group: "example.com", Version: "v1", Resource: "databases"},
	"Secret":                   {Version: "v1", Resource: "secrets"},
	"ConfigMap":                {Version: "v1", Resource: "configmaps"},
	"ServiceAccount":           {Version: "v1", Resource: "serviceaccounts"},
	"Namespace":                {Version: "v1", Resource: "namespaces"},
	"Role":                     {Group: rbacv1.GroupName, Version: "v1", Resource: "roles"},
}

// ref names an object.
type ref struct{ Kind, Namespace, Name string }

// String gives the form of the default mark.
func (r ref) String() string {
	kind := schema.GroupKind{Group: kinds[r.Kind].Group, Kind: r.Kind}.String()
	return strings.Join(slices.DeleteFunc([]string{kind, r.Namespace, r.Name}, func(s string) bool { return s == "" }), "/")
}

func (r ref) isOwner() bool { return r.Kind == "Widget" || r.Kind == "Gadget" || r.Kind == "Team" }

func (r ref) home() ref { return ref{Kind: "Namespace", Name: r.Namespace} }

// object returns an object of that name, with the marks of these owners.
func (r ref) object(owners ...ref) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kinds[r.Kind].GroupVersion().WithKind(r.Kind))
	obj.SetNamespace(r.Namespace)
	obj.SetName(r.Name)
	for _, owner := range owners {
		annotate(obj, markKey(owner), owner.String())
	}
	return obj
}

// markKey gives each owner an annotation of its own, so that a merge patch adds or removes one mark.
func markKey(owner ref) string { return v1alpha1.AnnotationOwner + "." + owner.Name }

func annotate(obj metav1.Object, key, value string) {
	annotations := map[string]string{key: value}
	maps.Copy(annotations, obj.GetAnnotations())
	obj.SetAnnotations(annotations)
}

// marksOf lists the owners that an object names.
func marksOf(obj metav1.Object) (marks []string) {
	for key, mark := range obj.GetAnnotations() {
		if strings.HasPrefix(key, v1alpha1.AnnotationOwner+".") {
			marks = append(marks, mark)
		}
	}
	slices.Sort(marks)
	return marks
}
