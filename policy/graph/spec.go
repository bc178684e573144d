package graph

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// The kinds that register a server with the API server, beside CRDs.
var (
	KindAPIService        = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	KindValidatingWebhook = schema.GroupKind{Group: admissionv1.GroupName, Kind: "ValidatingWebhookConfiguration"}
	KindMutatingWebhook   = schema.GroupKind{Group: admissionv1.GroupName, Kind: "MutatingWebhookConfiguration"}

	// RegistrationKinds lists the kinds whose objects may need a server.
	RegistrationKinds = []schema.GroupKind{KindValidatingWebhook, KindMutatingWebhook, KindAPIService, object.KindDefinition}
)

// serverKinds are the workloads that may be behind a Service.
var serverKinds = []schema.GroupKind{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}

// Spec is what the graph reads from an object's body. Most fields are for one kind.
type Spec struct {
	// Claim is the claim that a volume is bound to, and ReclaimPolicy what becomes of the volume without it.
	Claim         object.Mark
	ReclaimPolicy corev1.PersistentVolumeReclaimPolicy
	// Volume is the volume that a claim is bound to.
	Volume string
	// Prunes says that a Flux or Argo CD object deletes what it manages when it is deleted itself.
	// Inventory has those objects, but for a HelmRelease, whose objects name it in their labels.
	Prunes    bool
	Inventory map[object.Ref]bool
	// Remote says that it manages another cluster, where it may prune. Prunes is then false.
	Remote bool
	// Servers are the Services that an APIService, a conversion or a webhook that fails closed calls.
	Servers []object.Ref
	// PodLabels are those that a workload gives its Pods, or that a Service selects.
	PodLabels labels.Set
	// References are the fields of the spec that may name other objects.
	References []Reference
}

// ReadSpec reads a whole object. It reads nothing of a Secret's or a ConfigMap's data.
func ReadSpec(kind schema.GroupKind, content object.Content) (Spec, error) {
	var spec Spec
	var err error
	switch {
	case kind == object.KindVolume:
		spec, err = readVolume(content)
	case kind == object.KindClaim:
		spec, err = readClaim(content)
	case kind == object.KindService:
		spec, err = readService(content)
	case slices.Contains(serverKinds, kind):
		spec, err = readWorkload(content)
	case slices.Contains(RegistrationKinds, kind):
		return readRegistration(content)
	case kind == KindKustomization, kind == KindHelmRelease:
		spec, err = readFlux(kind, content)
	case kind == KindApplication:
		spec, err = readApplication(content)
	}
	finalizers, _, _ := unstructured.NestedStringSlice(content, "metadata", "finalizers")
	if (&object.Object{Finalizers: finalizers}).Finalized() || !builtIn(kind) {
		spec.References = References("spec", content)
	}
	return spec, err
}

// decode reads the fields that T names.
func decode[T any](content object.Content) (into T, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &into)
	return into, err
}

func readVolume(content object.Content) (Spec, error) {
	volume, err := decode[corev1.PersistentVolume](content)
	spec := Spec{ReclaimPolicy: volume.Spec.PersistentVolumeReclaimPolicy}
	if claim := volume.Spec.ClaimRef; claim != nil {
		spec.Claim = object.Mark{Ref: object.Ref{Kind: object.KindClaim, Namespace: claim.Namespace, Name: claim.Name}, UID: claim.UID}
	}
	return spec, err
}

func readClaim(content object.Content) (Spec, error) {
	claim, err := decode[corev1.PersistentVolumeClaim](content)
	return Spec{Volume: claim.Spec.VolumeName}, err
}

func readService(content object.Content) (Spec, error) {
	service, err := decode[corev1.Service](content)
	return Spec{PodLabels: service.Spec.Selector}, err
}

func readWorkload(content object.Content) (Spec, error) {
	workload, err := decode[struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}](content)
	return Spec{PodLabels: workload.Spec.Template.Labels}, err
}

// readRegistration reads a webhook configuration, an APIService or a CRD. Each has one of the three fields.
func readRegistration(content object.Content) (Spec, error) {
	registration, err := decode[struct {
		Webhooks []admissionv1.ValidatingWebhook `json:"webhooks"`
		Spec     struct {
			Service    *admissionv1.ServiceReference `json:"service"`
			Conversion struct {
				Webhook struct {
					ClientConfig admissionv1.WebhookClientConfig `json:"clientConfig"`
				} `json:"webhook"`
			} `json:"conversion"`
		} `json:"spec"`
	}](content)

	services := []*admissionv1.ServiceReference{registration.Spec.Service, registration.Spec.Conversion.Webhook.ClientConfig.Service}
	for _, webhook := range registration.Webhooks {
		if webhook.FailurePolicy == nil || *webhook.FailurePolicy == admissionv1.Fail {
			services = append(services, webhook.ClientConfig.Service)
		}
	}
	var spec Spec
	for _, service := range services {
		if service == nil {
			continue
		}
		server := object.Ref{Kind: object.KindService, Namespace: service.Namespace, Name: service.Name}
		if !slices.Contains(spec.Servers, server) {
			spec.Servers = append(spec.Servers, server)
		}
	}
	return spec, err
}
