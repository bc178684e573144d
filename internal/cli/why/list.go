package why

import (
	"context"
	"slices"
	"time"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
)

// List is everything in scope that has been terminating for too long.
type List struct {
	// Items has the oldest first.
	Items []Stuck `json:"items"`
	// Causes has first the one that keeps the most objects.
	Causes     []*diagnose.RootCause `json:"causes,omitempty"`
	BlindSpots []kube.BlindSpot      `json:"blindSpots"`

	scope Scope
	// at is the moment that the list describes.
	at time.Time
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

func emptyList(scope Scope) *List {
	return &List{Items: []Stuck{}, BlindSpots: []kube.BlindSpot{}, scope: scope}
}

// ListStuck finds what is stuck, and groups it by root cause.
func ListStuck(ctx context.Context, c *kube.Reader, scope Scope, options diagnose.Options) (*List, error) {
	x := diagnose.NewExaminer(c, options)
	terminating, err := x.Terminating(ctx, scope.Namespace)
	if err != nil {
		return nil, err
	}
	// A Pod's deletionTimestamp is the end of its grace period, which is not too long.
	overdue := slices.DeleteFunc(slices.Clone(terminating), func(o *kube.Object) bool { return c.Now().Sub(o.Deleted) < scope.OlderThan })
	slices.SortStableFunc(overdue, func(a, b *kube.Object) int { return diagnose.Began(a).Compare(diagnose.Began(b)) })
	list := emptyList(scope)
	list.at = c.Now()
	for _, o := range overdue {
		list.Items = append(list.Items, Stuck{Object: o.Ref(), TerminatingSince: diagnose.Began(o), Finalizers: o.Finalizers})
	}
	if scope.Causes {
		list.Causes = x.RootCauses(ctx, overdue)
	}
	list.BlindSpots = c.BlindSpots()
	return list, ctx.Err()
}
