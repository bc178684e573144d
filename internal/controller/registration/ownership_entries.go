package registration

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/orphaning"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/matchconditions"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

func (h ownershipHandler) entries(set *policy.Set) (mutating, validating []entry) {
	var children, owners []schema.GroupKind
	for _, p := range set.Ownership.Policies {
		for _, kind := range p.ChildKinds {
			if !p.Audit() && set.Ownership.InForce(kind) {
				children, owners = append(children, kind), append(owners, p.OwnerKind)
			}
		}
	}
	if len(children) == 0 {
		return nil, nil
	}
	return []entry{h.stampEntry(set, slices.Concat(children, owners)), h.orphaningEntry(set, owners)}, append(h.guardEntries(set), h.deletionEntries(set, owners)...)
}

// stampEntry covers the kinds of owners as well as children, since a tool that copies or replaces an owner adds or drops its finalizer.
func (h ownershipHandler) stampEntry(set *policy.Set, kinds []schema.GroupKind) entry {
	// Belay's own writes already carry the stamps that it wants.
	own := fmt.Sprintf(`request.userInfo.username == %q && request.?options.?fieldManager.orValue("") == %q`, h.Username, write.FieldManager)
	rules := rulesFor(set, kinds, nil, admissionv1.Create, admissionv1.Update)
	stamp := h.entry("stamp", route.Stamp, admissionv1.Ignore, rules, fmt.Sprintf("!(%s) && %s", own, matchconditions.Stamp(set.Ownership.Enforced())))
	// The entry fails open, so kube-system, which is first in the list, can be stamped without depending on Belay.
	stamp.NamespaceSelector = except(nil, set.Independent()[1:]...)
	return stamp
}

func (h ownershipHandler) orphaningEntry(set *policy.Set, owners []schema.GroupKind) entry {
	// An RBAC object that gains an annotation fails the check for escalation, which would block the collector's update.
	owners = slices.DeleteFunc(slices.Clone(owners), func(kind schema.GroupKind) bool { return kind.Group == rbacv1.GroupName })
	e := h.entry(orphaning.Entry, route.Orphaning, admissionv1.Fail, rulesFor(set, owners, nil, admissionv1.Update), matchconditions.Orphan())
	e.NamespaceSelector = except(nil, set.Independent()...)
	return e
}

// deletionEntries warn of a cascade. The first is called for an owner, whose finalizer shows that it has
// children, and records who began it. The second is called for what may take an owner along.
func (h ownershipHandler) deletionEntries(set *policy.Set, owners []schema.GroupKind) []entry {
	hasChildren := fmt.Sprintf("%q in oldObject.metadata.?finalizers.orValue([])", v1alpha1.FinalizerCascade)
	deletion := func(name string, kinds []schema.GroupKind, condition string) entry {
		e := h.entry(name, route.Deletion+"/"+h.Token, admissionv1.Ignore, rulesFor(set, kinds, nil, admissionv1.Delete), "!has(oldObject.metadata.deletionTimestamp) && "+condition)
		e.SideEffects, e.TimeoutSeconds = new(admissionv1.SideEffectClassNoneOnDryRun), new(int32(3))
		return e
	}
	return []entry{
		deletion("deletion", owners, fmt.Sprintf("%s && !(%s)", hasChildren, callerIn(h.Username))),
		// Kubernetes' controllers show their warnings to nobody.
		deletion("parent.deletion", append(slices.Clone(set.Parents), object.KindNamespace),
			fmt.Sprintf("!(%s) && !(%s) && !(%s)", hasChildren, callerIn(append(h.Callers.Names(), h.Username)...), route.WorkloadControllerCondition)),
	}
}
