package policyfile

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const aggregateLabel = "belay.dev/aggregate-to-belay"

// Roles returns a ClusterRole for each policy that needs rights, labelled so that
// Belay's own takes it in. Guessed lists the custom resources whose plural no CRD among the files confirms.
func (c *Contents) Roles() (roles []rbacv1.ClusterRole, guessed []string) {
	// Policies of both kinds may share a name, and then share the role.
	byName := map[string]policy.Input{}
	for _, p := range c.Ownership {
		byName[p.Name] = policy.Input{Ownership: []v1alpha1.OwnershipPolicy{p}}
	}
	for _, p := range c.Teardown {
		byName[p.Name] = policy.Input{Ownership: byName[p.Name].Ownership, Teardown: []v1alpha1.TeardownPolicy{p}}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		in := byName[name]
		in.Kinds = c.Kinds
		rights := policy.Compile(in).Rights()
		if len(rights) == 0 {
			continue
		}
		role := rbacv1.ClusterRole{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
			ObjectMeta: metav1.ObjectMeta{Name: "belay-policy-" + name, Labels: map[string]string{aggregateLabel: "true"}},
		}
		for i, right := range rights {
			if i == 0 || right.Resource != rights[i-1].Resource {
				role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{right.Resource.Group}, Resources: []string{right.Resource.Resource}})
				if c.guessed(right.Resource) {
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

func (c *Contents) guessed(resource schema.GroupResource) bool {
	for _, served := range c.Kinds {
		if served.Resource.GroupResource() == resource {
			return false
		}
	}
	return strings.Contains(resource.Group, ".") && !strings.HasSuffix(resource.Group, ".k8s.io")
}
