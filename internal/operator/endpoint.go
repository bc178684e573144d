package operator

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// endpoint reads the records of one built-in kind. It speaks protobuf, which takes a fraction of JSON's time and memory.
type endpoint struct {
	client   rest.Interface
	resource schema.GroupVersionResource
}

func endpointsOf(cfg *rest.Config) (map[schema.GroupKind]endpoint, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.WarningHandlerWithContext, cfg.AcceptContentTypes = -1, rest.NoWarnings{}, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	typed, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	clients := map[string]rest.Interface{}
	for _, client := range []rest.Interface{
		typed.CoreV1().RESTClient(), typed.AppsV1().RESTClient(), typed.BatchV1().RESTClient(),
		typed.RbacV1().RESTClient(), typed.NetworkingV1().RESTClient(), typed.CoordinationV1().RESTClient(),
	} {
		clients[client.APIVersion().Group] = client
	}
	endpoints := map[schema.GroupKind]endpoint{}
	for kind := range listers {
		endpoints[kind] = endpoint{clients[kind.Group], builtIn(kind)}
	}
	return endpoints, nil
}

// builtIn is where Kubernetes serves one of the kinds that this package names.
func builtIn(kind schema.GroupKind) schema.GroupVersionResource {
	return object.Resource(nil, kind).WithVersion("v1")
}

func (e endpoint) request(namespace string, options metav1.ListOptions) *rest.Request {
	return e.client.Get().NamespaceIfScoped(namespace, namespace != "").Resource(e.resource.Resource).VersionedParams(&options, scheme.ParameterCodec)
}

// each lists in small pages, and returns the list's resourceVersion.
func (e endpoint) each(ctx context.Context, namespace string, options metav1.ListOptions, visit func(*Record)) (string, error) {
	options.Limit = 100
	for {
		page, err := e.request(namespace, options).Timeout(kube.RequestTimeout).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			visit(NewRecord(item))
			return nil
		})
		options.Continue = list.GetContinue()
		if err != nil || options.Continue == "" {
			return list.GetResourceVersion(), err
		}
	}
}

func (e endpoint) list(ctx context.Context, namespace, fieldSelector string) ([]*Record, error) {
	var records []*Record
	_, err := e.each(ctx, namespace, metav1.ListOptions{FieldSelector: fieldSelector}, func(r *Record) { records = append(records, r) })
	return records, err
}

// get is nil for an object that doesn't exist.
func (e endpoint) get(ctx context.Context, ref object.Ref) (*Record, error) {
	whole, err := e.request(ref.Namespace, metav1.ListOptions{}).Name(ref.Name).Timeout(kube.RequestTimeout).Do(ctx).Get()
	switch {
	case kube.Gone(err, ref):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return NewRecord(whole), nil
}

func (e endpoint) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return e.request("", options).Watch(ctx)
}

func compareRecords(a, b *Record) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
