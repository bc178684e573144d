package registration

import (
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAPolicyForOperatorsIsNotReadyWhileItsWebhooksMayNotObserveCustomKinds(t *testing.T) {
	g, r := NewWithT(t), &run{counting: true}
	p := &v1alpha1.ProtectionPolicy{Spec: v1alpha1.ProtectionPolicySpec{Operators: &v1alpha1.Operators{}}}
	d := &draft{compiled: &policykind.Policy{Object: p}, next: p, found: findings{}}

	g.Expect(protectionHandler{&controller{}}.status(t.Context(), r, d)).To(Succeed())

	g.Expect(d.found).To(HaveKey(reasonSyncing))
	g.Expect(r.next).To(BeNumerically(">", 0))
}
