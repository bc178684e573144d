// Package finalizers groups live objects by the finalizers that they carry, so
// that a command asks about each controller once, not about each object.
package finalizers

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy/object"
)

// Group is objects of one kind and namespace on which the same program set the same finalizer.
type Group struct {
	Finalizer string
	// Release is the Helm release that installed them, as NAMESPACE/NAME, if any did.
	Release string
	// Sample stands for all of them in a question about their controller. It has no labels or annotations.
	Sample  *kube.Object
	Objects []kube.Ref
}

// Census collects groups. It keeps only names, so that it can count every object of a large cluster.
// It is safe for concurrent use, and its zero value is empty.
type Census struct {
	mu     sync.Mutex
	groups map[groupKey]*Group
	// managed shares one copy of the managed fields among the samples of all namespaces.
	managed map[setter][]metav1.ManagedFieldsEntry
}

type setter struct{ resource, finalizer, manager string }

type groupKey struct {
	setter
	namespace, release string
}

// Add counts an object under each finalizer that the control plane doesn't remove. It needs the object's managed fields.
func (c *Census) Add(o *kube.Object) {
	for _, finalizer := range o.FinalizersBy(object.ByOperator, object.ByBelay) {
		by := setter{o.Kind.Resource(), finalizer, operator.FieldManager(o.ManagedFields, finalizer)}
		c.add(groupKey{by, o.Namespace, leftover.HelmRelease(&o.Object)}, o)
	}
}

func (c *Census) add(key groupKey, o *kube.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.groups == nil {
		c.groups, c.managed = map[groupKey]*Group{}, map[setter][]metav1.ManagedFieldsEntry{}
	}
	if _, known := c.managed[key.setter]; !known {
		c.managed[key.setter] = o.ManagedFields
	}
	g := c.groups[key]
	if g == nil {
		sample := &kube.Object{Object: o.Object, Kind: o.Kind, Version: o.Version, ManagedFields: c.managed[key.setter]}
		sample.Labels, sample.Annotations = nil, nil
		g = &Group{Finalizer: key.finalizer, Release: key.release, Sample: sample}
		c.groups[key] = g
	}
	g.Objects = append(g.Objects, o.Ref())
}

// Groups lists the groups in the order of their objects.
func (c *Census) Groups() []*Group {
	c.mu.Lock()
	defer c.mu.Unlock()
	groups := slices.Collect(maps.Values(c.groups))
	for _, g := range groups {
		slices.SortFunc(g.Objects, kube.Ref.Compare)
	}
	slices.SortFunc(groups, func(a, b *Group) int {
		return cmp.Or(a.Objects[0].Compare(b.Objects[0]), cmp.Compare(a.Finalizer, b.Finalizer))
	})
	return groups
}
