package why

import (
	"context"
	"slices"
	"time"

	"belay.dev/belay/internal/kube"
)

const wholeCluster = "in the cluster"

// List is everything in scope that has been terminating for too long, oldest first.
type List struct {
	Items      []Stuck          `json:"items"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`

	scope     string
	olderThan time.Duration
}

// Stuck is one entry of a List.
type Stuck struct {
	Object           kube.Ref  `json:"object"`
	TerminatingSince time.Time `json:"terminatingSince"`
	Finalizers       []string  `json:"finalizers,omitempty"`
}

// ListStuck covers one namespace and its contents, or with an empty name the whole cluster.
func ListStuck(ctx context.Context, c *kube.Reader, namespace string, olderThan time.Duration) (*List, error) {
	// A Pod's deletionTimestamp is the end of its grace period, which is not too long.
	overdue := func(o *kube.Object) bool { return o.Terminating() && time.Since(o.Deleted) >= olderThan }
	var objects []*kube.Object
	list := &List{Items: []Stuck{}, scope: wholeCluster, olderThan: olderThan}
	if namespace != "" {
		list.scope = "in namespace " + namespace
		if itself, err := c.Find(ctx, namespaceRef(namespace)); kube.Absent(err) {
			return nil, err
		} else if err != nil {
			c.Note("namespace "+namespace, err)
		} else if overdue(itself) {
			objects = append(objects, itself)
		}
	}
	inside, _ := c.List(ctx, kube.Query{Namespace: namespace, Keep: overdue})
	for _, o := range append(objects, inside...) {
		list.Items = append(list.Items, Stuck{Object: o.Ref(), TerminatingSince: began(o), Finalizers: o.Finalizers})
	}
	slices.SortStableFunc(list.Items, func(a, b Stuck) int { return a.TerminatingSince.Compare(b.TerminatingSince) })
	list.BlindSpots = c.BlindSpots()
	return list, nil
}
