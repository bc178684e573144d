package files

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
)

var (
	storedVerbs = metav1.Verbs{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}

	// Go's types don't say which kinds have no namespace, nor what kubectl calls them for short.
	clusterScoped = []string{
		"APIService", "CSIDriver", "CSINode", "CertificateSigningRequest", "ClusterRole", "ClusterRoleBinding", "ClusterTrustBundle",
		"CustomResourceDefinition", "DeviceClass", "DeviceTaintRule", "FlowSchema", "IPAddress", "IngressClass", "MutatingAdmissionPolicy",
		"MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume", "PriorityClass",
		"PriorityLevelConfiguration", "ResourceSlice", "RuntimeClass", "ServiceCIDR", "StorageClass", "StorageVersionMigration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration", "VolumeAttachment", "VolumeAttributesClass",
	}
	shortNames = map[string]string{
		"CertificateSigningRequest": "csr", "ConfigMap": "cm", "CronJob": "cj", "CustomResourceDefinition": "crd crds", "DaemonSet": "ds",
		"Deployment": "deploy", "Endpoints": "ep", "Event": "ev", "HorizontalPodAutoscaler": "hpa", "Ingress": "ing", "LimitRange": "limits",
		"Namespace": "ns", "NetworkPolicy": "netpol", "Node": "no", "PersistentVolume": "pv", "PersistentVolumeClaim": "pvc", "Pod": "po",
		"PodDisruptionBudget": "pdb", "PriorityClass": "pc", "ReplicaSet": "rs", "ReplicationController": "rc", "ResourceQuota": "quota",
		"Service": "svc", "ServiceAccount": "sa", "StatefulSet": "sts", "StorageClass": "sc",
	}
	// These have a list type, but no cluster stores them.
	notStored = []string{"ComponentStatus"}
)

// builtIn lists the stable versions of the kinds that every cluster stores, the core group's first.
var builtIn = sync.OnceValue(func() []metav1.APIResource {
	kinds := []schema.GroupVersionKind{object.KindDefinition.WithVersion("v1"), {Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}}
	for kind, t := range scheme.Scheme.AllKnownTypes() {
		stable := kind.Version == "v1" || kind.Version == "v2"
		isObject := reflect.PointerTo(t).Implements(reflect.TypeFor[metav1.Object]())
		listable := scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if stable && isObject && listable && !slices.Contains(notStored, kind.Kind) {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Version, a.Version))
	})
	var resources []metav1.APIResource
	for _, kind := range kinds {
		r := guessed(kind, !slices.Contains(clusterScoped, kind.Kind))
		r.ShortNames = strings.Fields(shortNames[kind.Kind])
		resources = append(resources, r)
	}
	return resources
})

// checkKind refuses a misspelt kind, which would otherwise be taken for a custom one.
func checkKind(kind schema.GroupVersionKind) error {
	if len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0 {
		return fmt.Errorf("no kind can be called %q", kind.Kind)
	}
	for _, r := range builtIn() {
		if r.Group == kind.Group && r.Kind != kind.Kind && strings.EqualFold(r.Kind, kind.Kind) {
			return fmt.Errorf("unknown kind %q; did you mean %q?", kind.Kind, r.Kind)
		}
	}
	return nil
}

func guessed(kind schema.GroupVersionKind, namespaced bool) metav1.APIResource {
	return metav1.APIResource{
		Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: policykind.GuessPlural(kind.Kind), Namespaced: namespaced, Verbs: storedVerbs,
	}
}

// defined lists a CRD's versions, the preferred one first.
func defined(crd *apiextensionsv1.CustomResourceDefinition) []metav1.APIResource {
	var resources []metav1.APIResource
	for _, v := range crd.Spec.Versions {
		names := crd.Spec.Names
		resources = append(resources, metav1.APIResource{
			Group: crd.Spec.Group, Version: v.Name, Kind: names.Kind, Name: names.Plural, SingularName: names.Singular, ShortNames: names.ShortNames,
			Namespaced: crd.Spec.Scope != apiextensionsv1.ClusterScoped, Verbs: storedVerbs,
		})
	}
	slices.SortFunc(resources, func(a, b metav1.APIResource) int { return version.CompareKubeAwareVersionStrings(b.Version, a.Version) })
	return resources
}

// resourcesOf works out what a cluster with these objects would serve.
func resourcesOf(objects []*entry) []metav1.APIResource {
	resources := slices.Clone(builtIn())
	// The files' objects of a kind that has no CRD among them show whether it is namespaced.
	namespaced := map[schema.GroupKind]bool{}
	versions := map[schema.GroupKind]string{}
	for _, o := range objects {
		if o.definition != nil {
			resources = append(resources, defined(o.definition)...)
		}
		kind := o.kind.GroupKind()
		namespaced[kind], versions[kind] = namespaced[kind] || o.meta.Namespace != "", o.kind.Version
	}
	// Belay's CRDs are installed together, so one policy stands for them all.
	if slices.ContainsFunc(policykind.All, func(k *policykind.Kind) bool { return versions[k.GroupKind()] != "" }) {
		for _, k := range policykind.All {
			namespaced[k.GroupKind()], versions[k.GroupKind()] = false, k.Resource.Version
		}
	}
	for _, kind := range object.SortKinds(slices.Collect(maps.Keys(versions))) {
		if !slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return kindOf(r) == kind }) {
			builtInGroup := scheme.Scheme.IsGroupRegistered(kind.Group)
			namespacedBuiltIn := builtInGroup && !slices.Contains(clusterScoped, kind.Kind)
			resources = append(resources, guessed(kind.WithVersion(versions[kind]), namespaced[kind] || namespacedBuiltIn))
		}
	}
	return resources
}

func kindOf(r metav1.APIResource) schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

func resourceOf(r metav1.APIResource) schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Name}
}
