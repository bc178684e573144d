package cleanup

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy"
)

func someChildren(prefix string, count int) (children []*policy.Object) {
	for i := range count {
		children = append(children, &policy.Object{Ref: policy.Ref{Name: fmt.Sprint(prefix, i)}})
	}
	return children
}

func TestARoundIsFinishedBeforeTheLatestOneBegins(t *testing.T) {
	g, r := NewWithT(t), &round{}
	first, last := someChildren("first", 5), someChildren("last", 3)
	r.ask(first)
	taken, _ := r.take(2)
	taken = slices.Clone(taken)
	r.ask(someChildren("replaced", 4))
	r.ask(last)

	none, more := r.take(-1)
	g.Expect(none).To(BeEmpty(), "a queue that is behind gets nothing")
	for more {
		var batch []*policy.Object
		batch, more = r.take(2)
		taken = append(taken, batch...)
	}
	g.Expect(taken).To(Equal(slices.Concat(first, last)))
}

func TestPrunesWaitForTheRoundsAskedForSoFarAndNoLonger(t *testing.T) {
	g, r := NewWithT(t), &round{}
	g.Expect(r.settled()).To(BeTrue())
	r.ask(someChildren("first", 2))
	r.ask(someChildren("second", 2))
	for range 4 {
		g.Expect(r.settled()).To(BeFalse())
		r.take(1)
		r.ask(someChildren("later", 2))
	}
	g.Expect(r.settled()).To(BeTrue(), "sweeps that keep coming must not stop every prune")
	g.Expect(r.settled()).To(BeFalse())
}
