package policyfile

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

const (
	aggregateLabel = "belay.dev/aggregate-to-belay"
	rolePrefix     = "belay-policy-"
)

// Roles returns a ClusterRole for each policy that needs rights, labelled so that
// Belay's own takes it in. Guessed lists the custom resources whose plural no CRD among the files confirms.
func (c *Contents) Roles() (roles []rbacv1.ClusterRole, guessed []string) {
	// Policies of different kinds may share a name, and then share the role.
	byName := map[string][]*document{}
	for _, d := range c.policies {
		byName[d.policy.GetName()] = append(byName[d.policy.GetName()], d)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		rights, unsure := c.rights(byName[name]...)
		if len(rights) == 0 {
			continue
		}
		role := rbacv1.ClusterRole{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
			ObjectMeta: metav1.ObjectMeta{Name: rolePrefix + name, Labels: map[string]string{aggregateLabel: "true"}},
		}
		for i, right := range rights {
			if i == 0 || right.Resource != rights[i-1].Resource {
				role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{right.Resource.Group}, Resources: []string{right.Resource.Resource}})
				if unsure[right.Resource] {
					guessed = append(guessed, right.Resource.String())
				}
			}
			rule := &role.Rules[len(role.Rules)-1]
			rule.Verbs = append(rule.Verbs, right.Verb)
		}
		roles = append(roles, role)
	}
	slices.Sort(guessed)
	return roles, slices.Compact(guessed)
}

// rights returns what the policies need, in order, and the resources whose names are guesses.
func (c *Contents) rights(policies ...*document) ([]object.Right, map[schema.GroupResource]bool) {
	in, guessed := policy.Input{Kinds: maps.Clone(c.Kinds)}, map[schema.GroupResource]bool{}
	for _, d := range policies {
		d.kind.Add(&in, d.policy)
		for _, kind := range d.kind.Alone(d.policy, c.Kinds).Named {
			_, defined := c.Kinds[kind]
			if _, own := builtIn()[kind]; !own && !defined {
				resource := schema.GroupVersionResource{Group: kind.Group, Resource: policykind.GuessPlural(kind.Kind)}
				in.Kinds[kind], guessed[resource.GroupResource()] = object.Served{Resource: resource, Namespaced: true, Deletable: true}, true
			}
		}
	}
	return policy.Compile(in).Rights(), guessed
}
