package inventory

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy"
)

func TestOwnersWithoutChildrenDontPushOutADeletionThatIsNeeded(t *testing.T) {
	g, remembered, now := NewWithT(t), newTombstones(), time.Now()
	needed := func(o *policy.Object) bool { return o.UID == "0" }
	for i := range 3 * maxTombstones {
		remembered.add(&policy.Departure{Object: &policy.Object{Ref: policy.Ref{Name: strconv.Itoa(i)}, UID: types.UID(strconv.Itoa(i))}, At: now}, needed)
	}
	g.Expect(remembered.find(policy.Mark{UID: "0"})).NotTo(BeNil())
	g.Expect(remembered.find(policy.Mark{UID: "1"})).To(BeNil())
	g.Expect(len(remembered.byUID)).To(BeNumerically("<=", maxTombstones+1))
}
