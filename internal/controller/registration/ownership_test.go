package registration

import (
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/kube/kubetest"
	"belay.dev/belay/internal/world"
)

func TestAPolicyIsNotReadyOnAnotherPolicysRecordOfItsKinds(t *testing.T) {
	const spec = `spec: {children: {kinds: [{kind: Secret}]}, owner: {kind: ConfigMap}}`
	g := NewWithT(t)
	w, err := world.Load(t.Context(), kubetest.Reader(t,
		kubetest.Manifest("belay.dev/v1alpha1 OwnershipPolicy old", "", spec+", status: {stampedKinds: [{kind: Secret}, {kind: ConfigMap}]}"),
		kubetest.Manifest("belay.dev/v1alpha1 OwnershipPolicy new", "", spec),
	), nil)
	g.Expect(err).NotTo(HaveOccurred())

	for name, awaited := range map[string]int{"old": 0, "new": 2} {
		d := &draft{found: findings{}}
		g.Expect(stampable(w.View, w.Set.Ownership.Policy(name), d)).To(HaveLen(2))
		g.Expect(d.found[reasonSyncing]).To(HaveLen(awaited), name)
	}
}
