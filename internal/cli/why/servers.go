package why

import (
	"context"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Server is a Service that the API server calls, with the object that registers it.
type Server struct{ Object, Service kube.Ref }

// Servers lists the admission webhooks that fail closed, the APIServices and the conversion webhooks that a Service is behind.
func (x *Examiner) Servers(ctx context.Context) (servers []Server) {
	add := func(object kube.Ref, namespace, name string) {
		servers = append(servers, Server{object, kube.Ref{Kind: "Service", Namespace: namespace, Name: name}})
	}
	for _, w := range filter(x.webhooks(ctx), webhook.failsClosed) {
		if service := w.ClientConfig.Service; service != nil && !belayWebhook(w.Name) {
			add(w.configuration, service.Namespace, service.Name)
		}
	}
	apis, err := listWhole[kube.APIService](ctx, x, apiServiceKind.Group, apiServiceKind.Kind, "")
	if err != nil {
		x.cluster.Note("apiservices."+apiServiceKind.Group, err)
	}
	for _, api := range apis {
		if service := api.Spec.Service; service != nil {
			add(kube.RefTo(policy.Ref{Kind: apiServiceKind, Name: api.Metadata.Name}), service.Namespace, service.Name)
		}
	}
	for _, crd := range x.convertedDefinitions(ctx) {
		service := crd.Spec.Conversion.Webhook.ClientConfig.Service
		add(kube.RefTo(policy.Ref{Kind: policy.KindDefinition, Name: crd.Metadata.Name}), service.Namespace, service.Name)
	}
	return servers
}

// DeadWebhooksFor finds a webhook with nothing behind it that would fail such a request for o.
func (x *Examiner) DeadWebhooksFor(ctx context.Context, o *kube.Object, operation admissionregistrationv1.OperationType) []*Finding {
	return found(x.suspectedWebhook(ctx, o, operation))
}
