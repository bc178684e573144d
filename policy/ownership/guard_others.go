package ownership

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Index finds objects among those that are cached.
type Index interface {
	// Children lists the objects that name an owner or are bound to it.
	Children(owner *object.Object) []*object.Object
	// InNamespace lists the objects of a kind in a namespace.
	InNamespace(name string, kind schema.GroupKind) []*object.Object
	// Select lists the objects of a kind that pass a test, which must not use the index.
	Select(kind schema.GroupKind, test func(*object.Object) bool) ([]*object.Object, error)
	// Problem says why the objects of a kind aren't known, or is nil.
	Problem(kind schema.GroupKind) error
}

// GuardedChange is a change to one object that decides whether Belay deletes others.
type GuardedChange struct {
	// What names the label, annotation or finalizer.
	What string
	// Children has each kind and namespace of those others once, without names. No namespace means any.
	Children []object.Ref
}

// GuardOthers lists what an update changes that decides the fate of other objects: the children
// of an owner, those in a namespace, and those to which the object is related.
func (s *Set) GuardOthers(old, updated *object.Object, c object.Cluster, index Index, now time.Time) []GuardedChange {
	var changes []GuardedChange
	for _, p := range s.Policies {
		// An operator that changes a guarded key in the write that removes its finalizer is not refused for ever.
		overdue := old.Terminating() && len(updated.OtherFinalizers()) < len(old.OtherFinalizers()) && now.After(old.Deleted.Add(p.timeout))
		if !s.guards(p) || overdue {
			continue
		}
		u := &update{set: s, policy: p, old: old, updated: updated, cluster: c, index: index}
		if old.Kind == p.OwnerKind {
			u.asOwner()
		}
		if old.Kind == object.KindNamespace {
			u.asNamespace()
		}
		if old.Kind == p.related.kind {
			u.asInput(expr.Related, reach{list: u.relatedChildren}, p.keepIf, p.relatedMatch)
		}
		changes = append(changes, u.changes...)
	}
	return changes
}

// guards says whether the policy can delete anything.
func (s *Set) guards(p *Policy) bool {
	return s.enforces(p) && !p.broken() && slices.ContainsFunc(p.ChildKinds, s.InForce)
}

// update is one write, weighed against one policy.
type update struct {
	set          *Set
	policy       *Policy
	old, updated *object.Object
	cluster      object.Cluster
	index        Index
	changes      []GuardedChange
}

// reach is the children whose fate a change may decide.
type reach struct {
	list func() []*object.Object
	// namespace is the one that they are all in, or empty if they may be anywhere.
	namespace string
}

func (u *update) asOwner() {
	p, children := u.policy, reach{list: func() []*object.Object { return u.childrenOf(u.old) }}
	if p.Spec.Owner.NamespaceSelector == nil {
		children.namespace = u.old.Namespace
	}
	if what := cmp.Or(changedOrphaning(u.old, u.updated), forgedClock(u.old, u.updated)); what != "" {
		affected := u.affected(children)
		if len(affected) == 0 && !u.old.Terminating() {
			// It would lie in wait for the owner's first children.
			affected = u.placesIn("", func(schema.GroupKind) bool { return true })
		}
		u.add(what, affected)
	}
	if !u.selectedBy(p.owners, children) {
		return
	}
	if u.old.Terminating() {
		u.asInput(expr.Owner, children, p.keepIf, p.sharedKeys)
	} else {
		u.asInput(expr.Owner, children, p.expressions()...)
	}
}

func (u *update) asNamespace() {
	p := u.policy
	u.selectedBy(p.ownerNamespaces, reach{list: func() (children []*object.Object) {
		for _, o := range u.index.InNamespace(u.old.Name, p.OwnerKind) {
			if p.owners.Matches(labels.Set(o.Labels)) {
				children = append(children, u.childrenOf(o)...)
			}
		}
		return children
	}})
	inside := reach{namespace: u.old.Name, list: func() (children []*object.Object) {
		for _, kind := range p.ChildKinds {
			children = append(children, u.index.InNamespace(u.old.Name, kind)...)
		}
		return slices.DeleteFunc(children, func(o *object.Object) bool { return !u.marked(o) })
	}}
	// What is in a terminating namespace goes, whatever its labels say.
	if !u.old.Terminating() && u.selectedBy(p.childNamespaces, inside) {
		u.asInput(expr.Namespace, inside, p.expressions()...)
	}
}

// selectedBy says whether a selector matches the object before and after. It notes a change if only one of them does.
func (u *update) selectedBy(selector labels.Selector, children reach) bool {
	before, after := selector.Matches(labels.Set(u.old.Labels)), selector.Matches(labels.Set(u.updated.Labels))
	if before != after {
		requirements, _ := selector.Requirements()
		u.add("label "+changedKey(u.old.Labels, u.updated.Labels, func(key string) bool {
			return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == key })
		}), u.affected(children))
	}
	return before && after
}

// asInput notes a change to what the expressions read of the object, as that variable.
func (u *update) asInput(variable string, children reach, expressions ...*expr.Expression) {
	in := expr.InputsOf(variable, expressions...)
	if what := changedInput(in, u.old, u.updated); what != "" {
		u.add(what, u.affected(children))
		return
	}
	if what := changedAnything(u.old, u.updated); in.Computed && what != "" {
		all := children.list()
		children.list = func() []*object.Object { return all }
		if slices.ContainsFunc(all[:min(len(all), maxEvaluated)], func(child *object.Object) bool {
			return u.set.changesResult(u.policy, expressions, variable, u.old, u.updated, child, u.cluster)
		}) {
			u.add(what, u.affected(children))
		}
	}
}

// changedOrphaning names a change to whether an owner's deletion counts as --cascade=orphan.
func changedOrphaning(old, now *object.Object) string {
	asked := old.HasFinalizer(metav1.FinalizerOrphanDependents)
	// A delete that names no propagation policy goes by this finalizer.
	if !old.Terminating() && asked != now.HasFinalizer(metav1.FinalizerOrphanDependents) {
		return "finalizer " + metav1.FinalizerOrphanDependents
	}
	before, after := old.Annotations[v1alpha1.AnnotationOrphaning] == string(old.UID), now.Annotations[v1alpha1.AnnotationOrphaning] == string(old.UID)
	// Anyone may record an orphaning delete that really happened.
	if truthful := after && asked && old.Terminating(); before != after && !truthful {
		return "annotation " + v1alpha1.AnnotationOrphaning
	}
	return ""
}

// forgedClock names the start of a cascade's wait, if an update sets it. An early one would end the wait at
// once. An operator that replaces the whole object drops it, which does no harm.
func forgedClock(old, now *object.Object) string {
	const key = v1alpha1.AnnotationCascadeStarted
	if now.Annotations[key] != old.Annotations[key] && strings.Contains(now.Annotations[key], string(old.UID)) {
		return "annotation " + key
	}
	return ""
}

// marked says whether an object has a mark of the policy's, and has not been deleted yet.
func (u *update) marked(o *object.Object) bool {
	return slices.Contains(u.policy.ChildKinds, o.Kind) && !o.Terminating() && o.UID != u.old.UID && u.set.findsMark(u.policy, o)
}

// childrenOf lists the children that an owner could take along under the policy, whatever its labels are.
func (u *update) childrenOf(owner *object.Object) []*object.Object {
	return slices.DeleteFunc(u.index.Children(owner), func(child *object.Object) bool {
		outOfReach := owner.Namespace != "" && u.policy.Spec.Owner.NamespaceSelector == nil && owner.Namespace != child.Namespace
		if outOfReach || !u.marked(child) || !u.set.mayClaim(u.policy, child, u.cluster) {
			return true
		}
		stored, _ := ReadBinding(child)
		return slices.ContainsFunc(stored.Claims, func(claim Claim) bool {
			return claim.Owner == owner.Ref && (claim.State == Kept || claim.State == Copied)
		})
	})
}

func (u *update) relatedChildren() (children []*object.Object) {
	for _, kind := range u.policy.ChildKinds {
		// A kind that can't be read is made up for by affected.
		found, _ := u.index.Select(kind, func(o *object.Object) bool {
			return u.set.mayBeRelated(u.policy, o, u.old.Ref) && u.marked(o)
		})
		children = append(children, found...)
	}
	return slices.DeleteFunc(children, func(child *object.Object) bool { return !u.set.mayClaim(u.policy, child, u.cluster) })
}

// affected sums children up by kind and namespace. A kind that can't be read may have children anywhere in reach.
func (u *update) affected(children reach) []object.Ref {
	places := map[object.Ref]bool{}
	for _, child := range children.list() {
		places[object.Ref{Kind: child.Kind, Namespace: child.Namespace}] = true
	}
	unknown := u.placesIn(children.namespace, func(kind schema.GroupKind) bool {
		err := u.index.Problem(kind)
		return err != nil && !errors.Is(err, object.ErrNotServed)
	})
	return append(unknown, slices.SortedFunc(maps.Keys(places), func(a, b object.Ref) int { return cmp.Compare(a.String(), b.String()) })...)
}

// placesIn lists some of the policy's kinds of children in a namespace or, if that is empty, in the cluster.
func (u *update) placesIn(namespace string, wanted func(schema.GroupKind) bool) (places []object.Ref) {
	for _, kind := range u.policy.ChildKinds {
		served, ok := u.set.kinds[kind]
		switch {
		case !ok || !wanted(kind):
		case served.Namespaced:
			places = append(places, object.Ref{Kind: kind, Namespace: namespace})
		default:
			places = append(places, object.Ref{Kind: kind})
		}
	}
	return places
}

func (u *update) add(what string, children []object.Ref) {
	if len(children) > 0 {
		u.changes = append(u.changes, GuardedChange{What: what, Children: children})
	}
}
