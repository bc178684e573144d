package diagnose

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// Terminating lists what is being deleted of a namespace and its contents or, with an empty name, of the cluster.
// It lists every kind once. It keeps the contents of terminating namespaces too,
// so that explaining a hundred of them takes no more lists.
func (x *Examiner) Terminating(ctx context.Context, namespace string) ([]*kube.Object, error) {
	if namespace != metav1.NamespaceAll {
		itself, err := x.cluster.Find(ctx, namespaceRef(namespace))
		if kube.Absent(err) {
			return nil, err
		} else if err != nil {
			x.cluster.Note("namespace "+namespace, err)
		}
		return filter(append([]*kube.Object{itself}, x.contentsOf(ctx, namespace).objects...), (*kube.Object).Terminating), nil
	}
	kind, _ := x.cluster.Kind(object.KindNamespace)
	namespaces, _ := x.cluster.List(ctx, kube.Query{Kinds: []kube.Kind{kind}, Keep: (*kube.Object).Terminating})
	going := map[string]bool{}
	for _, ns := range namespaces {
		going[ns.Name] = true
	}
	objects, failures := x.cluster.List(ctx, kube.Query{Keep: func(o *kube.Object) bool {
		trim(o)
		return o.Terminating() || going[o.Namespace]
	}})
	// A kind that can't be listed across the cluster may still be listed in most namespaces.
	if len(failures) == 0 {
		x.contents = memo[string, listing]{}
		for name := range going {
			x.contents[name] = listing{}
		}
		for _, o := range objects {
			if going[o.Namespace] {
				x.contents[o.Namespace] = listing{objects: append(x.contents[o.Namespace].objects, o)}
			}
		}
	}
	return x.terminating.get(metav1.NamespaceAll, func() []*kube.Object { return filter(objects, (*kube.Object).Terminating) }), nil
}
