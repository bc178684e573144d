package policyfile

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"belay.dev/belay/policy/object"
)

// role is a ClusterRole among the files.
type role struct {
	rbacv1.ClusterRole
	place Place
}

func (r role) aggregated() bool { return r.Labels[aggregateLabel] == "true" }

func (c *Contents) addRole(d *document, content map[string]any) {
	r := role{place: d.placeOf("")}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &r.ClusterRole) == nil {
		c.roles = append(c.roles, r)
	}
}

// Uncovered names each policy that comes with a role, and needs a right that no role among the files gives
// Belay. A policy comes with the role that Roles would name for it, and with those for Belay in its own file.
func (c *Contents) Uncovered() (problems []Problem) {
	for _, d := range c.policies {
		i := slices.IndexFunc(c.roles, func(r role) bool { return r.Name == rolePrefix+d.policy.GetName() })
		if i < 0 {
			i = slices.IndexFunc(c.roles, func(r role) bool { return r.aggregated() && r.place.File == d.start.File })
		}
		if i < 0 {
			continue
		}
		own := c.roles[i]
		rights, guessed := c.rights(d)
		var lacking []string
		for _, right := range rights {
			// Belay works without update, which only makes the removal of a last finalizer safer.
			// A role without the label may reach Belay by a binding of its own.
			if right.Verb != "update" && !slices.ContainsFunc(c.roles, func(r role) bool {
				return (r.aggregated() || r.Name == own.Name) && r.grants(right, guessed[right.Resource])
			}) {
				lacking = append(lacking, right.Verb+" "+right.Resource.String())
			}
		}
		if len(lacking) > 0 {
			problems = append(problems, d.problem("", "its ClusterRole %s (%s) doesn't grant %s; belay check --rbac prints one that does",
				own.Name, own.place, strings.Join(lacking, ", ")))
		}
	}
	return problems
}

// grants takes any resource of the right group for one whose name is a guess, since the role's author may know better.
func (r role) grants(right object.Right, guessed bool) bool {
	has := func(list []string, want string) bool {
		return slices.Contains(list, want) || slices.Contains(list, "*")
	}
	return slices.ContainsFunc(r.Rules, func(rule rbacv1.PolicyRule) bool {
		// An administrator may narrow bind and escalate to the roles that the children really name.
		named := len(rule.ResourceNames) > 0 && right.Verb != "bind" && right.Verb != "escalate"
		return !named && has(rule.Verbs, right.Verb) && has(rule.APIGroups, right.Resource.Group) && (guessed || has(rule.Resources, right.Resource.Resource))
	})
}
