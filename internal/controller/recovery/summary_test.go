package recovery

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAStatusCountsEveryKeptVolumeAndListsThoseThatExpireFirst(t *testing.T) {
	const volumes, expiring = 3 * listedVolumes, listedVolumes - 5
	g, found, now := NewWithT(t), &tally{}, time.Now()
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(volumes) {
		d := recovery.Decision{State: recovery.Kept}
		if i >= volumes-expiring {
			d.Until = now.Add(time.Duration(volumes-i) * time.Minute)
		}
		found.add(&recovery.Volume{Name: fmt.Sprintf("pv-%03d", i), Size: 1}, d, memory{})
	}

	status := found.status(&recovery.Policy{RecoveryPolicy: &v1alpha1.RecoveryPolicy{}})

	g.Expect(*status.KeptCount).To(BeEquivalentTo(volumes))
	g.Expect(status.KeptSize.Value()).To(BeEquivalentTo(volumes))
	g.Expect(status.Kept).To(HaveLen(listedVolumes))
	for i, kept := range status.Kept[:expiring] {
		g.Expect(kept.Name).To(Equal(fmt.Sprintf("pv-%03d", volumes-1-i)))
	}
	for i, kept := range status.Kept[expiring:] {
		g.Expect(kept).To(And(HaveField("Name", fmt.Sprintf("pv-%03d", i)), HaveField("Until", BeNil())))
	}
}
