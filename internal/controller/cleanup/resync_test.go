package cleanup

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/object"
)

func someChildren(prefix string, count int) (children []*object.Object) {
	for i := range count {
		children = append(children, &object.Object{Ref: object.Ref{Name: fmt.Sprint(prefix, i)}})
	}
	return children
}

func TestARoundIsFinishedBeforeTheLatestOneBegins(t *testing.T) {
	g, r := NewWithT(t), &childRounds{}
	first, last := someChildren("first", 5), someChildren("last", 3)
	r.add(first)
	taken, _ := r.take(2)
	taken = slices.Clone(taken)
	r.add(someChildren("replaced", 4))
	r.add(last)

	none, more := r.take(-1)
	g.Expect(none).To(BeEmpty(), "a queue that is behind gets nothing")
	for more {
		var batch []*object.Object
		batch, more = r.take(2)
		taken = append(taken, batch...)
	}
	g.Expect(taken).To(Equal(slices.Concat(first, last)))
}

func TestPrunesWaitForTheRoundsAskedForSoFarAndNoLonger(t *testing.T) {
	g, r := NewWithT(t), &childRounds{}
	g.Expect(r.caughtUp()).To(BeTrue())
	r.add(someChildren("first", 2))
	r.add(someChildren("second", 2))
	for range 4 {
		g.Expect(r.caughtUp()).To(BeFalse())
		r.take(1)
		r.add(someChildren("later", 2))
	}
	g.Expect(r.caughtUp()).To(BeTrue(), "resyncs that keep coming must not stop every prune")
	g.Expect(r.caughtUp()).To(BeFalse())
}
