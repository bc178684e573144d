package kube

import (
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"belay.dev/belay/policy/object"
)

// Request begins a request for one object, for a caller that needs more control than the other clients give.
func (c *Client) Request(verb string, resource schema.GroupVersionResource, ref object.Ref) *rest.Request {
	prefix := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		prefix = path.Join("/api", resource.Version)
	}
	return c.rest.Verb(verb).AbsPath(prefix).
		NamespaceIfScoped(ref.Namespace, ref.Namespace != "").Resource(resource.Resource).Name(ref.Name)
}
