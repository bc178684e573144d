package policy_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

func prunes(n int, due time.Time) []ownership.Prune {
	batch := make([]ownership.Prune, n)
	for i := range batch {
		batch[i] = ownership.Prune{Child: types.UID(fmt.Sprint(i)), Owner: "o", Due: due}
	}
	return batch
}

func TestBrake(t *testing.T) {
	soon := epoch.Add(time.Second)
	for name, c := range map[string]struct {
		spec   string
		batch  []ownership.Prune
		done   int
		ago    time.Duration
		paused bool
	}{
		"at the default limit":      {batch: prunes(100, epoch)},
		"past it":                   {batch: prunes(101, epoch), paused: true},
		"past it with recent ones":  {batch: prunes(1, epoch), done: 100, ago: 59 * time.Minute, paused: true},
		"earlier ones have expired": {batch: prunes(1, epoch), done: 100, ago: 61 * time.Minute},
		"none is due":               {batch: prunes(101, soon)},
		"the first of many is due":  {batch: append(prunes(100, soon), prunes(1, epoch)...), paused: true},
		"always ask":                {spec: "pruneLimit: 0", batch: prunes(1, epoch), paused: true},
		"nothing to ask about":      {spec: "pruneLimit: 0"},
		"the CRD was removed":       {batch: []ownership.Prune{{Due: epoch, Undefined: true}}, paused: true},
	} {
		brake := newWorld(c.spec).set.Ownership.Policy("p0").Brake(c.batch, ownership.RecordPrunes(nil, c.done, epoch.Add(-c.ago)), epoch)
		NewWithT(t).Expect(brake.Token != "").To(Equal(c.paused), name)
	}
}

func TestTokenNamesOneBatch(t *testing.T) {
	g, p, batch := NewWithT(t), newWorld("pruneLimit: 0").set.Ownership.Policy("p0"), prunes(3, epoch)
	brake := p.Brake(batch, nil, epoch)
	g.Expect(brake.Message).To(HaveSuffix("kubectl annotate ownershippolicy p0 --overwrite belay.dev/approve-prune=" + brake.Token))
	slices.Reverse(batch)
	g.Expect(p.Brake(batch, nil, epoch.Add(time.Hour)).Token).To(Equal(brake.Token))
	g.Expect(p.Brake(prunes(4, epoch), nil, epoch).Token).NotTo(Equal(brake.Token))
	p.Generation++
	g.Expect(p.Brake(batch, nil, epoch).Token).NotTo(Equal(brake.Token))
}

func TestPrunesAreCountedByMinute(t *testing.T) {
	first := ownership.RecordPrunes(nil, 2, epoch)
	counts := ownership.RecordPrunes(ownership.RecordPrunes(first, 3, epoch.Add(time.Second)), 1, epoch.Add(time.Minute))
	NewWithT(t).Expect(counts).To(HaveExactElements(HaveField("Count", int32(5)), HaveField("Count", int32(1))))
	NewWithT(t).Expect(first[0].Count).To(Equal(int32(2)))
}

func TestAPausedConditionIsReadBack(t *testing.T) {
	p := newWorld("pruneLimit: 0, cascadeLimit: 0").set.Ownership.Policy("p0")
	var owners []object.Mark
	for i := 1; i <= 6; i++ {
		owner := object.Mark{Ref: object.Ref{Kind: object.KindSecret, Namespace: "shop", Name: fmt.Sprint("owner-", i)}, UID: types.UID(fmt.Sprint(i))}
		owners = append(owners, owner)
		g, cascades, pruning := NewWithT(t), ownership.CascadeBrake(p, owners, i, 0), p.Brake(prunes(i, epoch), nil, epoch)
		both := cascades.Message + "; " + pruning.Message

		text, token := ownership.PausedBatch(both, owner.Ref)
		g.Expect([]string{text, token}).To(Equal([]string{cascades.Message, cascades.Token}))
		g.Expect(text).NotTo(ContainSubstring(" 1 more"))
		g.Expect(ownership.PausedPrunes(both)).To(Equal(pruning.Message))
		g.Expect(ownership.PausedPrunes(cascades.Message)).To(BeEmpty())
	}
}
