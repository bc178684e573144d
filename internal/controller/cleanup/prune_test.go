package cleanup

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAPruneNeverStandsInForACascadesApproval(t *testing.T) {
	unwanted, vanished, unapproved := ownership.Prune{}, ownership.Prune{Orphan: true}, ownership.Prune{Orphan: true, Final: true}
	for name, c := range map[string]struct {
		batch map[types.UID]ownership.Prune
		going []types.UID
	}{
		"orphans within cascadeLimit": {map[types.UID]ownership.Prune{"a": vanished, "b": vanished, "c": unwanted}, []types.UID{"a", "b", "c"}},
		"orphans past cascadeLimit":   {map[types.UID]ownership.Prune{"a": vanished, "b": vanished, "c": vanished, "d": unwanted}, []types.UID{"d"}},
		"one unapproved child":        {map[types.UID]ownership.Prune{"a": unapproved, "b": vanished, "c": unwanted}, []types.UID{"b", "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			stored := &v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.OwnershipPolicySpec{CascadeLimit: new(int32(2))}}
			var batch []*pruneCandidate
			for child, prune := range c.batch {
				prune.Child, prune.Due = child, epoch
				batch = append(batch, &pruneCandidate{Prune: prune, tokens: approvalTokens{}})
			}
			allowed, outcome := weighPrunes(ownership.Compile(stored), stored, batch, epoch)
			var going []types.UID
			for _, prune := range allowed {
				going = append(going, prune.Child)
			}
			g.Expect(going).To(ConsistOf(c.going))
			g.Expect(outcome.Brake.Unapproved).To(Equal(len(going) < len(batch)))

			stored.Annotations = map[string]string{v1alpha1.AnnotationApprovePrune: outcome.Brake.Token}
			allowed, _ = weighPrunes(ownership.Compile(stored), stored, batch, epoch)
			g.Expect(allowed).To(HaveLen(len(batch)))
		})
	}
}
