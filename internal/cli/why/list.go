package why

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// List is everything in scope that has been terminating for too long.
type List struct {
	// Items has the oldest first.
	Items []Stuck `json:"items"`
	// Causes has first the one that keeps the most objects.
	Causes     []*RootCause     `json:"causes,omitempty"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`

	scope Scope
}

// Stuck is one entry of a List.
type Stuck struct {
	Object           kube.Ref  `json:"object"`
	TerminatingSince time.Time `json:"terminatingSince"`
	Finalizers       []string  `json:"finalizers,omitempty"`
}

// Scope says what a List covers.
type Scope struct {
	// Namespace means that namespace and its contents, or if empty the whole cluster.
	Namespace string
	OlderThan time.Duration
	// Causes asks for the root causes too.
	Causes bool
}

// ListStuck finds what is stuck, and groups it by root cause.
func ListStuck(ctx context.Context, c *kube.Reader, scope Scope, options Options) (*List, error) {
	x := NewExaminer(c, options)
	terminating, err := x.allTerminating(ctx, scope.Namespace)
	if err != nil {
		return nil, err
	}
	// A Pod's deletionTimestamp is the end of its grace period, which is not too long.
	overdue := filter(terminating, func(o *kube.Object) bool { return time.Since(o.Deleted) >= scope.OlderThan })
	slices.SortStableFunc(overdue, func(a, b *kube.Object) int { return began(a).Compare(began(b)) })
	list := &List{Items: []Stuck{}, scope: scope}
	for _, o := range overdue {
		list.Items = append(list.Items, Stuck{Object: o.Ref(), TerminatingSince: began(o), Finalizers: o.Finalizers})
	}
	if scope.Causes {
		list.Causes = x.rootCauses(ctx, overdue)
	}
	list.BlindSpots = c.BlindSpots()
	return list, ctx.Err()
}

// allTerminating lists every kind once. It keeps the contents of terminating namespaces
// too, so that explaining a hundred of them takes no more lists.
func (x *Examiner) allTerminating(ctx context.Context, namespace string) ([]*kube.Object, error) {
	if namespace != metav1.NamespaceAll {
		itself, err := x.cluster.Find(ctx, namespaceRef(namespace))
		if kube.Absent(err) {
			return nil, err
		} else if err != nil {
			x.cluster.Note("namespace "+namespace, err)
		}
		return filter(append([]*kube.Object{itself}, x.contentsOf(ctx, namespace).objects...), (*kube.Object).Terminating), nil
	}
	kind, _ := x.cluster.Kind(policy.KindNamespace)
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
