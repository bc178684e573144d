package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// ErrCounting says that some kind's finalized objects have not been listed yet.
var ErrCounting = errors.New("the objects that have finalizers are still being listed")

// uncounted says that a kind is only a report, or changes all the time and is never finalized, or is Belay's own.
func uncounted(kind schema.GroupKind, served object.Served) bool {
	isEvent := kind.Kind == "Event" && !Custom(kind)
	return !served.Deletable || isEvent || kind == kindLease || kind.Group == v1alpha1.GroupVersion.Group
}

// census has the names of the objects that carry an operator's finalizer, or are terminating, and only the number of the others.
type census struct {
	mu    sync.RWMutex
	kinds map[schema.GroupKind]*kindCensus
	// sorted has the cohorts of all kinds, which each review asks for. It is nil after a change.
	sorted []graph.Finalized
	// taps are fed whether or not the census is running, so that it can take them over at any time.
	taps map[schema.GroupVersionResource]*censusMirror
}

type kindCensus struct {
	cohorts     cohorts
	terminating terminating
	// objects counts them all, with or without finalizers.
	objects int
	// everFinalized stays true, so that a webhook's rules don't change as objects come and go.
	everFinalized bool
	// err is why the cohorts may be out of date.
	err error
}

// newKindCensus takes whether the kind may have objects that are not counted yet.
func newKindCensus(counting bool) *kindCensus {
	k := &kindCensus{cohorts: cohorts{}, terminating: terminating{}}
	if counting {
		k.err = ErrCounting
	}
	return k
}

// add counts an object of a list.
func (k *kindCensus) add(m *metav1.ObjectMeta) {
	k.cohorts.put(m, m.Finalizers)
	k.terminating.put(m)
	k.objects++
}

// cohorts has the objects of one kind by namespace, by finalizer and field manager, and by UID.
type cohorts map[string]map[setter]map[types.UID]member

type setter struct{ finalizer, manager string }

type member struct {
	name string
	// deleted is the deletionTimestamp in Unix seconds, or zero.
	deleted int64
}

// put records an object's finalizers, and says whether it joined or left a cohort.
func (c cohorts) put(m *metav1.ObjectMeta, finalizers []string) (changed bool) {
	entry := member{name: m.Name}
	if m.DeletionTimestamp != nil {
		entry.deleted = m.DeletionTimestamp.Unix()
	}
	joining := filter(finalizers, func(name string) bool { return object.ClassOf(name) == object.ByOperator })
	for by, members := range c[m.Namespace] {
		if _, isMember := members[m.UID]; !isMember {
			continue
		}
		if slices.Contains(joining, by.finalizer) {
			members[m.UID] = entry
			joining = filter(joining, func(name string) bool { return name != by.finalizer })
			continue
		}
		changed = true
		delete(members, m.UID)
		if len(members) == 0 {
			delete(c[m.Namespace], by)
		}
	}
	for _, finalizer := range joining {
		by := setter{finalizer, FieldManager(m.ManagedFields, finalizer)}
		if c[m.Namespace] == nil {
			c[m.Namespace] = map[setter]map[types.UID]member{}
		}
		if c[m.Namespace][by] == nil {
			c[m.Namespace][by] = map[types.UID]member{}
		}
		c[m.Namespace][by][m.UID], changed = entry, true
	}
	if len(c[m.Namespace]) == 0 {
		delete(c, m.Namespace)
	}
	return changed
}

// finalized lists the cohorts in order, without their operators. With an error it lists those that are known.
// The list is shared, and is replaced when the census changes.
func (c *census) finalized() ([]graph.Finalized, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kinds == nil {
		return nil, ErrCounting
	}
	if c.sorted == nil {
		c.sorted = []graph.Finalized{}
		for _, kind := range object.SortKinds(slices.Collect(maps.Keys(c.kinds))) {
			c.sorted = append(c.sorted, c.kinds[kind].cohorts.list(kind)...)
		}
	}
	return c.sorted, c.problem()
}

// problem says why some kind's cohorts may be out of date. The caller holds the lock.
func (c *census) problem() error {
	var failed []schema.GroupKind
	for kind, counted := range c.kinds {
		if errors.Is(counted.err, ErrCounting) {
			return ErrCounting
		}
		if counted.err != nil {
			failed = append(failed, kind)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	first := object.SortKinds(failed)[0]
	return fmt.Errorf("%w, as %s can't be listed and watched: %w", graph.ErrSomeKinds, first, c.kinds[first].err)
}

func (c cohorts) list(kind schema.GroupKind) (all []graph.Finalized) {
	for namespace, bySetter := range c {
		for by, members := range bySetter {
			f := graph.Finalized{Cohort: graph.Cohort{Kind: kind, Namespace: namespace, Finalizer: by.finalizer, FieldManager: by.manager}, Count: len(members)}
			for _, m := range members {
				f.Sample = m.name
				break
			}
			all = append(all, f)
		}
	}
	slices.SortFunc(all, func(a, b graph.Finalized) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Finalizer, b.Finalizer), strings.Compare(a.FieldManager, b.FieldManager))
	})
	return all
}

// cohortOf finds the cohort that has an object under a finalizer.
func (c *census) cohortOf(o *object.Object, finalizer string) (graph.Cohort, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if kind := c.kinds[o.Kind]; kind != nil {
		for by, members := range kind.cohorts[o.Namespace] {
			if _, isMember := members[o.UID]; isMember && by.finalizer == finalizer {
				return graph.Cohort{Kind: o.Kind, Namespace: o.Namespace, Finalizer: finalizer, FieldManager: by.manager}, true
			}
		}
	}
	return graph.Cohort{}, false
}

// members lists the cohorts' objects, each with only its names, its deletion and those finalizers.
func (c *census) members(of []graph.Finalized) []*object.Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found := map[types.UID]*object.Object{}
	for _, f := range of {
		kind := c.kinds[f.Kind]
		if kind == nil {
			continue
		}
		for uid, m := range kind.cohorts[f.Namespace][setter{f.Finalizer, f.FieldManager}] {
			if found[uid] == nil {
				found[uid] = &object.Object{Ref: object.Ref{Kind: f.Kind, Namespace: f.Namespace, Name: m.name}, UID: uid}
			}
			found[uid].Finalizers = append(found[uid].Finalizers, f.Finalizer)
			if m.deleted != 0 {
				found[uid].Deleted = time.Unix(m.deleted, 0)
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), compareObjects)
}

func compareObjects(a, b *object.Object) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), strings.Compare(a.Kind.Kind, b.Kind.Kind))
}

// confirm lists the cohorts' objects as the API server has them now.
func (d *Directory) confirm(ctx context.Context, of []graph.Finalized) ([]*object.Object, error) {
	// Beyond this many namespaces, one list of the whole kind is cheaper.
	const singleLists = 4
	byKind, kinds := map[schema.GroupKind][]graph.Finalized{}, d.kinds()
	for _, f := range of {
		byKind[f.Kind] = append(byKind[f.Kind], f)
	}
	var found []*object.Object
	for kind, ofKind := range byKind {
		served, ok := kinds[kind]
		if !ok {
			continue
		}
		wanted := map[string][]graph.Finalized{}
		for _, f := range ofKind {
			wanted[f.Namespace] = append(wanted[f.Namespace], f)
		}
		namespaces := slices.Collect(maps.Keys(wanted))
		if len(namespaces) > singleLists {
			namespaces = []string{metav1.NamespaceAll}
		}
		for _, namespace := range namespaces {
			_, err := d.api.Each(ctx, served.Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
				if slices.ContainsFunc(wanted[m.Namespace], func(f graph.Finalized) bool { return d.belongs(kind, m, f.Cohort) }) {
					found = append(found, metadata(kind, m))
				}
			})
			if err := d.api.IgnoreUndefined(ctx, served.Resource, err); err != nil {
				return nil, fmt.Errorf("%s can't be listed: %w", kind, err)
			}
		}
	}
	slices.SortFunc(found, compareObjects)
	return found, nil
}

// belongs says whether an object is in a cohort, or will be once the watch has told of it.
func (d *Directory) belongs(kind schema.GroupKind, m *metav1.ObjectMeta, cohort graph.Cohort) bool {
	if !slices.Contains(m.Finalizers, cohort.Finalizer) {
		return false
	}
	if known, ok := d.census.cohortOf(object.NewObject(kind, m), cohort.Finalizer); ok {
		return known == cohort
	}
	return FieldManager(m.ManagedFields, cohort.Finalizer) == cohort.FieldManager
}
