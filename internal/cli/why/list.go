package why

import (
	"context"
	"slices"
	"time"

	"belay.dev/belay/internal/cli/scan"
)

const wholeCluster = "in the cluster"

// List is everything in scope that has been terminating for too long, oldest first.
type List struct {
	Items      []Stuck          `json:"items"`
	BlindSpots []scan.BlindSpot `json:"blindSpots"`

	scope     string
	olderThan time.Duration
}

// Stuck is one entry of a List.
type Stuck struct {
	Object           scan.Ref  `json:"object"`
	TerminatingSince time.Time `json:"terminatingSince"`
	Finalizers       []string  `json:"finalizers,omitempty"`
}

// ListStuck covers one namespace and its contents, or with an empty name the whole cluster.
func ListStuck(ctx context.Context, c *scan.Client, namespace string, olderThan time.Duration) (*List, error) {
	// A Pod's deletionTimestamp is the end of its grace period, which is not too long.
	overdue := func(o *scan.Object) bool { return o.Terminating() && time.Since(o.DeletionTimestamp.Time) >= olderThan }
	var objects []*scan.Object
	list := &List{Items: []Stuck{}, scope: wholeCluster, olderThan: olderThan}
	if namespace != "" {
		list.scope = "in namespace " + namespace
		if itself, err := getKind(ctx, c, scan.Namespace, "", namespace); scan.Gone(err) {
			return nil, err
		} else if err != nil {
			c.Note("namespace "+namespace, err)
		} else if overdue(itself) {
			objects = append(objects, itself)
		}
	}
	inside, _ := c.List(ctx, scan.Query{Namespace: namespace, Keep: overdue})
	for _, o := range append(objects, inside...) {
		list.Items = append(list.Items, Stuck{Object: o.Ref(), TerminatingSince: began(o), Finalizers: o.Finalizers})
	}
	slices.SortStableFunc(list.Items, func(a, b Stuck) int { return a.TerminatingSince.Compare(b.TerminatingSince) })
	list.BlindSpots = c.BlindSpots()
	return list, nil
}
