package policy_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestRights(t *testing.T) {
	rights := func(in policy.Input) string {
		var out []string
		for _, right := range policy.Compile(in).Rights() {
			out = append(out, right.Verb+" "+right.Resource.Resource)
		}
		return strings.Join(out, ", ")
	}
	const rbac = "owner: {kind: Pod}, children: {kinds: [{group: rbac.authorization.k8s.io, kind: "
	g := NewWithT(t)
	for fields, want := range map[string]string{
		"":                             "delete secrets, patch secrets, update secrets, patch widgets, update widgets",
		"owner: {kind: Secret}":        "delete secrets, patch secrets, update secrets",
		rbac + "Role}]}":               "delete roles, escalate roles, patch roles, update roles",
		rbac + "RoleBinding}]}":        "bind clusterroles, delete rolebindings, patch rolebindings, update rolebindings, bind roles",
		rbac + "ClusterRoleBinding}]}": "delete clusterrolebindings, patch clusterrolebindings, update clusterrolebindings, bind clusterroles",
	} {
		g.Expect(rights(policy.Input{Ownership: []v1alpha1.OwnershipPolicy{ownershipPolicy("p", fields)}})).To(Equal(want), fields)
	}
	for fields, want := range map[string]string{
		"":                                    "",
		"hold: [{kind: Secret}, {kind: Pod}]": "",
		"holdNeeded: true":                    "",
	} {
		g.Expect(rights(policy.Input{Teardown: []v1alpha1.TeardownPolicy{teardownPolicy("p", fields)}})).To(Equal(want), fields)
	}
}
