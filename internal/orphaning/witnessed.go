package orphaning

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
)

// Witnessed says, by live reads, for which of some terminating owners the webhook would have noted a --cascade=orphan.
// They must have all their labels, since a provider may have added terms to the webhook's selectors.
func Witnessed(ctx context.Context, api *kube.Client, resource schema.GroupResource, owners []*object.Object) (map[types.UID]bool, error) {
	if len(owners) == 0 {
		return nil, nil
	}
	config, err := read(ctx, api)
	if err != nil {
		return nil, fmt.Errorf("reading Belay's MutatingWebhookConfiguration: %w", err)
	}
	covered, hook := coverageOf(config), webhookOf(config)
	objects, objectsErr := metav1.LabelSelectorAsSelector(hook.ObjectSelector)
	selector, selectorErr := metav1.LabelSelectorAsSelector(hook.NamespaceSelector)
	if err := errors.Join(objectsErr, selectorErr); err != nil {
		return nil, err
	}
	witnessed, namespaces := map[types.UID]bool{}, &namespaceMatcher{api, selector, map[string]bool{}}
	for _, owner := range owners {
		if covered.covers(resource, owner.Deleted) && objects.Matches(labels.Set(owner.Labels)) {
			if witnessed[owner.UID], err = namespaces.matches(ctx, owner); err != nil {
				return nil, err
			}
		}
	}
	return witnessed, nil
}

// read returns an empty configuration if there is none.
func read(ctx context.Context, api *kube.Client) (*admissionv1.MutatingWebhookConfiguration, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	config := &admissionv1.MutatingWebhookConfiguration{}
	stored, err := api.Dynamic.Resource(admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")).Get(ctx, route.Configuration, metav1.GetOptions{})
	switch {
	case kube.Absent(err):
		return config, nil
	case err != nil:
		return nil, err
	}
	return config, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, config)
}

// namespaceMatcher applies a namespaceSelector as the API server does.
type namespaceMatcher struct {
	api      *kube.Client
	selector labels.Selector
	answers  map[string]bool
}

func (m *namespaceMatcher) matches(ctx context.Context, o *object.Object) (bool, error) {
	terms, _ := m.selector.Requirements()
	switch {
	case o.Kind == object.KindNamespace:
		return m.selector.Matches(labels.Set(o.Labels)), nil
	case o.Namespace == "":
		return true, nil
	case !slices.ContainsFunc(terms, func(term labels.Requirement) bool { return term.Key() != corev1.LabelMetadataName }):
		// Belay's own terms need no read.
		return m.selector.Matches(labels.Set{corev1.LabelMetadataName: o.Namespace}), nil
	}
	if _, known := m.answers[o.Namespace]; !known {
		namespace, err := m.api.Get(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), object.Ref{Kind: object.KindNamespace, Name: o.Namespace})
		if err != nil {
			return false, err
		}
		m.answers[o.Namespace] = namespace != nil && m.selector.Matches(labels.Set(namespace.Labels))
	}
	return m.answers[o.Namespace], nil
}
