package ownership

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Reach is a forecast of what Belay deletes along with an owner, chains counted.
type Reach struct {
	// Children counts all of them, and InNamespaces the namespaces that they are in.
	Children, InNamespaces int
	// Namespaces counts the children that are Namespaces, and so take their contents along.
	Namespaces int
	// Partial says that there may be more: time ran out, or a question went unanswered.
	Partial bool
	// Going lists the children.
	Going []*object.Object
	// Limited has, for each policy with a cascadeLimit, the children that count against it:
	// its own, and their children in turn, whatever the policy of those.
	Limited map[string][]*object.Object
}

// Reach forecasts what goes with an owner, whether or not its deletion has begun. It stops early when the context ends.
func (s *Set) Reach(ctx context.Context, owner *object.Object, c object.Cluster, index Index, now time.Time) Reach {
	var reach Reach
	after := &aftermath{Cluster: c, gone: map[types.UID]*object.Tombstone{}, read: map[object.Mark]*object.Object{}, now: now}
	counted, namespaces := map[types.UID]bool{owner.UID: true}, map[string]bool{}
	// limits names the policies with a cascadeLimit on the way down to each object.
	limits := map[types.UID][]string{}
	// By then every delay has passed.
	later := Circumstances{Now: now.AddDate(100, 0, 0)}
	for queue := after.remove(owner, index); len(queue) > 0; queue = queue[1:] {
		reach.Partial = reach.Partial || s.hasUnknownChildren(queue[0].Kind, index)
		for _, child := range index.Children(queue[0]) {
			if counted[child.UID] || child.Terminating() || s.hasLivingOwner(child, after) {
				continue
			}
			if ctx.Err() != nil {
				reach.Partial = true
				return reach
			}
			d, err := s.Decide(child, after, later)
			goes := d.Action != Stay && slices.Contains(d.Departing, queue[0].UID)
			limited := s.withLimits(limits[queue[0].UID], d.Claims)
			// A child that can't be decided now may be deleted once it can. One in a terminating namespace goes whatever Belay does.
			if (goes || err != nil) && !c.Cached(object.Mark{Ref: object.NamespaceRef(child.Namespace)}).Terminating() {
				for _, name := range limited {
					if reach.Limited == nil {
						reach.Limited = map[string][]*object.Object{}
					}
					reach.Limited[name] = append(reach.Limited[name], child)
				}
			}
			if reach.Partial = reach.Partial || err != nil; !goes {
				continue
			}
			counted[child.UID] = true
			reach.Children, reach.Going = reach.Children+1, append(reach.Going, child)
			if child.Kind == object.KindNamespace {
				reach.Namespaces++
			} else if child.Namespace != "" {
				namespaces[child.Namespace] = true
				reach.InNamespaces = len(namespaces)
			}
			for _, next := range after.remove(child, index) {
				limits[next.UID], queue = limited, append(queue, next)
			}
		}
	}
	return reach
}

// hasLivingOwner says, without reading all its claims, that a shared child stays.
func (s *Set) hasLivingOwner(child *object.Object, c object.Cluster) bool {
	for owner := range s.boundOwners(child, c) {
		if !owner.Terminating() {
			return true
		}
	}
	return false
}

// boundOwners yields the cached owners that a child's labels name.
func (s *Set) boundOwners(child *object.Object, c object.Cluster) iter.Seq[*object.Object] {
	return func(yield func(*object.Object) bool) {
		for key := range child.Labels {
			uid, ok := strings.CutPrefix(key, v1alpha1.LabelOwnerPrefix)
			if !ok {
				continue
			}
			for _, p := range s.byChild[child.Kind] {
				if owner := c.Cached(object.Mark{Ref: object.Ref{Kind: p.OwnerKind}, UID: types.UID(uid)}); owner != nil {
					if !yield(owner) {
						return
					}
					break
				}
			}
		}
	}
}

func (s *Set) hasUnknownChildren(owner schema.GroupKind, index Index) bool {
	return slices.ContainsFunc(s.byOwner[owner], func(p *Policy) bool {
		return s.guards(p) && slices.ContainsFunc(p.ChildKinds, func(kind schema.GroupKind) bool {
			_, served := s.kinds[kind]
			return served && index.Problem(kind) != nil
		})
	})
}

// aftermath is the cluster once some objects have gone, in Belay's sight.
type aftermath struct {
	object.Cluster
	gone map[types.UID]*object.Tombstone
	// read keeps many children from each reading the same related object.
	read map[object.Mark]*object.Object
	now  time.Time
}

// remove lets an object go, a Namespace with its contents, and returns those that had not gone before.
func (a *aftermath) remove(o *object.Object, index Index) (removed []*object.Object) {
	going := []*object.Object{o}
	if o.Kind == object.KindNamespace {
		going = append(going, index.InNamespace(o.Name)...)
	}
	for i, o := range going {
		// An object in the namespace whose deletion has begun has a cascade of its own.
		if a.gone[o.UID] == nil && (i == 0 || !o.Terminating()) {
			last := *o
			last.Deleted, last.Finalizers = a.now, []string{v1alpha1.FinalizerCascade}
			a.gone[o.UID], removed = &object.Tombstone{Object: &last, At: a.now}, append(removed, o)
		}
	}
	return removed
}

// of returns what has become of the object that a mark found.
func (a *aftermath) of(mark object.Mark, o *object.Object) *object.Object {
	switch {
	case o == nil || a.gone[o.UID] == nil:
		return o
	case o.Kind == object.KindNamespace && mark.UID == "":
		// The children inside a namespace are decided while it is still terminating, and need its labels.
		return a.gone[o.UID].Object
	}
	return nil
}

func (a *aftermath) Cached(mark object.Mark) *object.Object {
	return a.of(mark, a.Cluster.Cached(mark))
}

func (a *aftermath) Read(mark object.Mark) (*object.Object, error) {
	o, ok := a.read[mark]
	if !ok {
		var err error
		if o, err = a.Cluster.Read(mark); err != nil {
			return nil, err
		}
		a.read[mark] = o
	}
	return a.of(mark, o), nil
}

func (a *aftermath) Departure(mark object.Mark) *object.Tombstone {
	if o := a.Cluster.Cached(mark); o != nil {
		return a.gone[o.UID]
	}
	return a.Cluster.Departure(mark)
}
