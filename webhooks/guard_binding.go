package webhooks

import (
	"context"
	"fmt"
	"maps"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
)

// guardBinding guards the binding of a Pod to a node. The API server copies a Binding's annotations, and in
// newer versions its labels, onto the Pod, and calls no webhook for that update. So it is judged as the update would be.
func (h *handlers) guardBinding(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	binding := req.view(req.Object)
	if binding == nil {
		return answer{}, malformed("the request has no object")
	}
	ref := object.Ref{Kind: object.KindPod, Namespace: req.Namespace, Name: binding.Name}
	pod, err := view.Live().Read(object.Mark{Ref: ref})
	if err != nil {
		return answer{}, err
	}
	if pod == nil {
		// To let it pass would leave a Pod unguarded that is created a moment from now.
		return notFound(fmt.Sprintf("pods %q not found", ref.Name)), nil
	}
	bound := *pod
	bound.Labels, bound.Annotations = merged(pod.Labels, binding.Labels), merged(pod.Annotations, binding.Annotations)
	return h.guardChange(ctx, view, req, pod, &bound, bindingLookup{view, &bound})
}

func merged(base, overrides map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, overrides)
	return all
}

// bindingLookup lets an expression see a Pod as it would be after its binding.
type bindingLookup struct {
	*inventory.View
	bound *object.Object
}

// Content implements object.Cluster.
func (l bindingLookup) Content(o *object.Object) (object.Content, error) {
	content, err := l.View.Content(o)
	metadata, readable := content["metadata"].(object.Content)
	if o != l.bound || !readable {
		return content, err
	}
	content, metadata = maps.Clone(content), maps.Clone(metadata)
	content["metadata"], metadata["labels"], metadata["annotations"] = metadata, o.Labels, o.Annotations
	return content, nil
}
