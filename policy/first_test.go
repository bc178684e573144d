package policy_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestNoOtherPolicyDelaysAccessUnderOrderFirst(t *testing.T) {
	const both = "children: {kinds: [{kind: Secret}, {group: rbac.authorization.k8s.io, kind: RoleBinding}]}"
	for _, other := range []string{"deleteChildren: AfterFinalizers", "deleteChildren: AfterOwner, delay: 1h"} {
		t.Run(other, func(t *testing.T) {
			s := newScene(t, "order: First, deleteChildren: Immediately, "+both, other+", "+both)
			data, access := s.create(secret, "data", ofA), s.create(roleBinding, "access", ofA)
			s.terminate(s.a, finalized("example.com/slow"))
			s.Expect(s.goes(access).FirstUnder).To(ConsistOf("p0"))
			// For anything but access the more careful policy wins.
			s.stays(data, "a:bound")
		})
	}
}
