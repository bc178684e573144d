package inventory

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func TestARoundIsSharedButNeverBeganBeforeItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		var r batchedRead[string, time.Time]
		var reads atomic.Int32
		read := func(context.Context) (time.Time, error) {
			began := time.Now()
			reads.Add(1)
			time.Sleep(10 * time.Millisecond)
			return began, nil
		}
		var callers sync.WaitGroup
		for i := range 500 {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * time.Millisecond)
				asked := time.Now()
				g.Expect(r.ask(t.Context(), "policies", read)).To(BeTemporally(">=", asked))
			})
		}
		callers.Wait()
		g.Expect(reads.Load()).To(BeNumerically("<=", 12))
		g.Expect(r.next).To(BeEmpty())

		asked := time.Now()
		g.Expect(r.ask(t.Context(), "policies", read)).To(Equal(asked), "a caller on its own doesn't wait")
	})
}

func TestARoundOutlastsTheCallerThatBeganIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		var r batchedRead[string, bool]
		read := func(ctx context.Context) (bool, error) {
			time.Sleep(time.Second)
			return true, ctx.Err()
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := r.ask(impatient, "policies", read)
		g.Expect(err).To(MatchError(context.DeadlineExceeded))
		g.Expect(r.ask(t.Context(), "policies", read)).To(BeTrue())
	})
}
