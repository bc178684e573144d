package protection

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Lift is a change that takes the right to delete the object, since it could get around protection.
type Lift struct {
	// Change says what is done, such as "setting its label belay.dev/allow-delete".
	Change string
	// Policies are those whose protection it lifts. It takes a place on the override list of each that has one.
	Policies []*Policy
}

// Lifts lists the ways in which an update, or with a nil old a create, lifts protection. An error means that there may be more.
func (s *Set) Lifts(old, updated *object.Object, world World, now time.Time) (lifts []Lift, err error) {
	if s.partOfBelay(updated) || len(s.enforcing()) == 0 {
		return nil, nil
	}
	e := s.evaluate(world, now, updated.Namespace)
	if Lifted(updated) && !Lifted(old) {
		lift, failed := e.labelSet(old, updated)
		lifts, err = append(lifts, lift), failed
	}
	if old == nil || old.Terminating() {
		return lifts, err
	}
	deselected, failed := e.deselected(old, updated)
	attached, unknown := e.attached(old, updated)
	return slices.Concat(lifts, deselected, attached), cmp.Or(err, failed, unknown)
}

func (e *evaluation) labelSet(old, updated *object.Object) (Lift, error) {
	lift := Lift{Change: "setting its label " + v1alpha1.LabelAllowDelete}
	var refusals []Refusal
	var err error
	if old != nil {
		// An owner that is being deleted in the foreground passes the label on to the collector's deletes.
		live := *old
		live.Deleted = time.Time{}
		refusals, err = e.set.Check(Request{Object: &live, Now: e.graph.Now}, e.world)
	}
	for _, p := range e.set.enforcing() {
		if e.liftedByLabel(p, updated, refusals) || e.liftedByLabel(p, cmp.Or(old, updated), refusals) {
			lift.Policies = append(lift.Policies, p)
		}
	}
	return lift, err
}

// deselected has a Lift if the new labels take an object, or a Namespace's contents, out of a policy.
func (e *evaluation) deselected(old, updated *object.Object) (_ []Lift, err error) {
	lift := Lift{Change: "changing a label that protects it"}
	for _, p := range e.set.enforcing() {
		was, failed := e.selects(p, old)
		is, unknown := e.selects(p, updated)
		err = cmp.Or(err, failed, unknown)
		if (was && !is) || p.losesNamespace(old, updated) {
			lift.Policies = append(lift.Policies, p)
		}
	}
	if len(lift.Policies) == 0 {
		return nil, err
	}
	return []Lift{lift}, err
}

// selects says whether one of a policy's entries selects an object, whether or not anything needs it now.
func (e *evaluation) selects(p *Policy, o *object.Object) (_ bool, err error) {
	for _, en := range p.selecting() {
		if !en.matches(o) {
			continue
		}
		selected, failed := e.selectsNamespace(en, o)
		if selected {
			return true, nil
		}
		err = cmp.Or(err, failed)
	}
	return false, err
}

func (p *Policy) losesNamespace(old, updated *object.Object) bool {
	return old.Kind == object.KindNamespace && slices.ContainsFunc(p.selecting(), func(en *entry) bool {
		return en.allowsNamespace(old.Name) && en.namespaces.Matches(labels.Set(old.Labels)) && !en.namespaces.Matches(labels.Set(updated.Labels))
	})
}

// attached has a Lift if a protected object gets another owner, since an override of that owner would then take it.
// Only an owner whose protection is lifted already lifts the object's too.
func (e *evaluation) attached(old, updated *object.Object) ([]Lift, error) {
	added := AddedOwners(old, updated)
	if len(added) == 0 {
		return nil, nil
	}
	refusals, err := e.set.Check(Request{Object: old, Now: e.graph.Now}, e.world)
	protecting := slices.DeleteFunc(e.set.enforcing(), func(p *Policy) bool {
		return !slices.ContainsFunc(refusals, func(r Refusal) bool { return r.Policy == p.Name })
	})
	if len(protecting) == 0 {
		return nil, err
	}
	lift := Lift{Change: "giving it another owner"}
	withAdded := *updated
	withAdded.OwnerReferences = added
	failed := e.graph.Above(&withAdded, map[types.UID]bool{}, func(_ *object.Object, edge graph.Edge) {
		if owner, _ := e.graph.Find(edge.To); edge.Relation == graph.NativeOwner && Lifted(owner) {
			lift.Policies = protecting
		}
	})
	return []Lift{lift}, cmp.Or(err, failed)
}

// AddedOwners lists the ownerReferences that an update adds.
func AddedOwners(old, updated *object.Object) []metav1.OwnerReference {
	had := map[types.UID]bool{}
	for _, reference := range old.OwnerReferences {
		had[reference.UID] = true
	}
	return slices.DeleteFunc(slices.Clone(updated.OwnerReferences), func(r metav1.OwnerReference) bool { return had[r.UID] })
}
