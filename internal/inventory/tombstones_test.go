package inventory

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

func TestOwnersWithoutChildrenDontPushOutADeletionThatIsNeeded(t *testing.T) {
	g, remembered, now := NewWithT(t), newTombstones(), time.Now()
	needed := func(o *object.Object) bool { return o.UID == "0" }
	for i := range 3 * maxTombstones {
		remembered.add(&object.Tombstone{Object: &object.Object{Ref: object.Ref{Name: strconv.Itoa(i)}, UID: types.UID(strconv.Itoa(i))}, At: now}, needed)
	}
	g.Expect(remembered.find(object.Mark{UID: "0"})).NotTo(BeNil())
	g.Expect(remembered.find(object.Mark{UID: "1"})).To(BeNil())
	g.Expect(len(remembered.byUID)).To(BeNumerically("<=", maxTombstones+1))
}
