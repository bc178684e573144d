package operator

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// This file tells an operator from the controllers that it starts. Kubernetes lets
// nobody grant a right that they lack, so it has all of theirs, and never uses some.

// onlyHandsOn says that the finalizer was set by a program of the suspect's family that the suspect doesn't run.
func (c clues) onlyHandsOn(s Suspect) bool {
	foreign := c.otherController(s)
	sameFamily := len(sharedWords(distinctiveWords(c.manager), s.words())) > 0
	if len(foreign) == 0 || !sameFamily || c.namedForKind(s) {
		return false
	}
	return s.rights.bindRoles() || len(sharedWords(foreign, kindWords(c.kind.Kind))) > 0
}

// mayOnlyHandOn says that a suspect starts other controllers, and that all that speaks for it would also be true if
// the finalizer were theirs. Its field manager, its name, or the right to be an owner of the kind would set it apart.
func (c clues) mayOnlyHandOn(s Suspect) bool {
	startsControllers := s.rights.bindRoles() && s.rights.startWorkloads()
	return startsControllers && s.strength < setFinalizer && !c.namedForKind(s) && !s.rights.spellOut(c.subresource("finalizers"))
}

// handedOn says that such a suspect was never seen to change the finalizer, while a
// controller that it may have started beside the object was. That one may have gone since.
func (c clues) handedOn(namespace string, s Suspect) bool {
	return c.mayOnlyHandOn(s) && slices.ContainsFunc(c.observed, func(o Observation) bool {
		// A workload in the suspect's own namespace may be the suspect itself, under an earlier name.
		another := o.Namespace != s.Account.Namespace || o.Workload == loosePod
		return o.Namespace == namespace && another && !o.of(s)
	})
}

// bindRoles says that the roles were written to let their holder hand rights on.
func (all grants) bindRoles() bool {
	return all.create(rbacv1.GroupName, "rolebindings", "clusterrolebindings")
}

// startWorkloads says that the roles were written to let their holder run other programs.
func (all grants) startWorkloads() bool {
	return all.create("", "pods") || all.create(appsv1.GroupName, "deployments", "statefulsets", "daemonsets")
}

func (all grants) create(group string, resources ...string) bool {
	return slices.ContainsFunc(resources, func(resource string) bool {
		return len(all.naming(schema.GroupResource{Group: group, Resource: resource}, "create")) > 0
	})
}

// spellOut says that a rule has a resource by its name, and not by a wildcard.
func (all grants) spellOut(resource schema.GroupResource) bool {
	return slices.ContainsFunc(all.naming(resource, "update", "patch"), func(g grant) bool {
		return slices.ContainsFunc(g.rules(), func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, resource.Resource) })
	})
}
