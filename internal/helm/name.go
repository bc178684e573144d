// Package helm reads what Helm 3 and 4 store of a release, in Secrets or ConfigMaps.
//
// A [Record] is one stored revision as its labels describe it, and a [Release] is its decoded content.
// Anyone who may write a Secret can write a record, so a record is bounded when it is read, and proves nothing
// about who installed what. Only the functions that take a client make requests.
package helm

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/policy/object"
)

// The annotations by which Helm knows the objects of a release. A chart that is only rendered has neither.
const (
	AnnotationRelease   = "meta.helm.sh/release-name"
	AnnotationNamespace = "meta.helm.sh/release-namespace"
)

// AnnotationHook lists the events at which Helm creates an object. A hook is not among a release's objects.
const AnnotationHook = "helm.sh/hook"

// ManagedByHelm is the label that Helm puts on every object of a release.
var ManagedByHelm = labels.Set{"app.kubernetes.io/managed-by": "Helm"}

// KindFluxRelease is the kind through which Flux drives Helm.
var KindFluxRelease = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}

// Name names a release by the namespace that it installs into. Flux may store its records in another.
type Name struct{ Namespace, Name string }

func (n Name) String() string { return n.Namespace + "/" + n.Name }

// ReleaseOf names the release that an object's annotations say installed it. It is false for a name that
// Helm can't have stored, so one that it returns is safe in a request or as a command's argument.
func ReleaseOf(o *object.Object) (Name, bool) {
	n := Name{Namespace: o.Annotations[AnnotationNamespace], Name: o.Annotations[AnnotationRelease]}
	if !validName(n.Name) || !validNamespace(n.Namespace) {
		return Name{}, false
	}
	return n, true
}

// FluxReleaseOf names the Flux HelmRelease that an object's labels say drives its release.
func FluxReleaseOf(o *object.Object) (object.Ref, bool) {
	ref := object.Ref{Kind: KindFluxRelease, Namespace: o.Labels["helm.toolkit.fluxcd.io/namespace"], Name: o.Labels["helm.toolkit.fluxcd.io/name"]}
	if !validName(ref.Name) || !validNamespace(ref.Namespace) {
		return object.Ref{}, false
	}
	return ref, true
}

func validName(name string) bool { return name != "" && len(validation.IsValidLabelValue(name)) == 0 }

func validNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }
