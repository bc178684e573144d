package stuck

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/object"
)

const (
	examinationBudget = 2 * time.Minute
	// Up to this many objects of a kind are read one by one. More take a list of the kind.
	singleReads = 20
)

// rootCauses has the faults that keep each object.
type rootCauses map[object.Ref][]*diagnose.RootCause

// names lists an object's causes, each once. It is never empty.
func (found rootCauses) names(ref object.Ref) (names []diagnose.Cause) {
	for _, cause := range found[ref] {
		if !slices.Contains(names, cause.Cause) {
			names = append(names, cause.Cause)
		}
	}
	if len(names) == 0 {
		return []diagnose.Cause{unknown}
	}
	return names
}

// examine does what belay why does, with Belay's own rights and without dry runs.
func (c *controller) examine(ctx context.Context, view *inventory.View, overdue []*object.Object) (rootCauses, error) {
	ctx, cancel := context.WithTimeout(ctx, examinationBudget)
	defer cancel()
	config := rest.CopyConfig(c.config)
	config.Timeout = kube.RequestTimeout
	reader, err := kube.Connect(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("discovering the kinds: %w", err)
	}
	x := diagnose.NewExaminer(reader, diagnose.Options{Program: []string{"belay"}})
	// Loading a world of its own would double the service's memory.
	x.Use(world.Of(ctx, view.WithContext(ctx), reader))

	found := rootCauses{}
	for _, cause := range x.RootCauses(ctx, read(ctx, reader, overdue)) {
		for _, stuck := range cause.Stuck {
			ref := object.Ref{Kind: schema.GroupKind{Group: stuck.Group, Kind: stuck.Kind}, Namespace: stuck.Namespace, Name: stuck.Name}
			found[ref] = append(found[ref], cause)
		}
	}
	return found, ctx.Err()
}

// read gets the objects' metadata in full, the oldest first. It leaves out those that have gone, or can't be read.
func read(ctx context.Context, reader *kube.Reader, overdue []*object.Object) (objects []*kube.Object) {
	byKind, wanted := map[schema.GroupKind][]*object.Object{}, map[types.UID]bool{}
	for _, o := range overdue {
		byKind[o.Kind], wanted[o.UID] = append(byKind[o.Kind], o), true
	}
	for gk, ofKind := range byKind {
		kind, served := reader.Kind(gk)
		if !served {
			continue
		}
		if len(ofKind) > singleReads {
			listed, _ := reader.List(ctx, kube.Query{Kinds: []kube.Kind{kind}, Keep: func(o *kube.Object) bool { return wanted[o.UID] }})
			objects = append(objects, listed...)
			continue
		}
		for _, o := range ofKind {
			live, err := reader.Get(ctx, kind, o.Namespace, o.Name)
			if err == nil && live.UID == o.UID {
				objects = append(objects, live)
			}
		}
	}
	slices.SortFunc(objects, func(a, b *kube.Object) int { return a.Ref().Compare(b.Ref()) })
	slices.SortStableFunc(objects, func(a, b *kube.Object) int { return a.Deleted.Compare(b.Deleted) })
	return objects
}
