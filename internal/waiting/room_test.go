package waiting

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func never(context.Context) bool { return false }

func forTenMinutes(user string) Request {
	return Request{User: user, Since: time.Now(), Deadline: time.Now().Add(10 * time.Minute)}
}

func TestAClientReachesAnyTimeoutWithARetryToSpare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, room, random := NewWithT(t), NewRoom(nil), rand.New(rand.NewPCG(1, 2))
		for _, timeout := range []time.Duration{time.Second, 30 * time.Second, 161 * time.Second, 10 * time.Minute, 24 * time.Hour} {
			for range 50 {
				since, retries := time.Now(), 0
				for {
					// Each attempt meets another replica, whose clock differs, and which may have no seat.
					skewed := since.Add(time.Duration(random.Int64N(int64(clockSlack))))
					arrived := time.Now()
					outcome := room.Wait(t.Context(), Request{Since: skewed, Deadline: skewed.Add(timeout), Standing: random.IntN(2) == 0}, never)
					g.Expect(time.Since(arrived)).To(BeNumerically("<=", LongestHold))
					if outcome.TimedOut {
						break
					}
					retries++
					time.Sleep(outcome.RetryAfter)
				}
				g.Expect(retries).To(BeNumerically("<=", 9), "%s", timeout)
				g.Expect(time.Since(since)).To(BeNumerically("~", timeout, clockSlack+time.Second))
			}
		}
	})
}

func TestAWaitOfUpToTwoMinutesEndsWithinTwoOfItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for lasts := time.Duration(0); lasts <= 2*time.Minute; lasts += 700 * time.Millisecond {
			room, req := NewRoom(nil), forTenMinutes("ada")
			over := func(context.Context) bool { return time.Since(req.Since) >= lasts }
			for outcome := room.Wait(t.Context(), req, over); outcome != (Outcome{}); outcome = room.Wait(t.Context(), req, over) {
				time.Sleep(outcome.RetryAfter)
			}
			NewWithT(t).Expect(time.Since(req.Since) - lasts).To(BeNumerically("<", 2*time.Second))
		}
	})
}

func TestAHoldEndsBeforeTheAPIServerGivesUpOnTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		for timeout, held := range map[time.Duration]time.Duration{0: LongestHold, WebhookTimeout: LongestHold, 13 * time.Second: 10 * time.Second, time.Second: 0} {
			req := forTenMinutes("ada")
			if timeout > 0 {
				req.AnswerBy = time.Now().Add(timeout)
			}
			g.Expect(NewRoom(nil).Wait(t.Context(), req, never).RetryAfter).To(BeNumerically(">=", time.Second), "%s", timeout)
			g.Expect(time.Since(req.Since)).To(Equal(held), "%s", timeout)
		}
	})
}

func TestSeatsAreBoundedAndOneUserCannotTakeThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, closing := NewWithT(t), make(chan struct{})
		room := NewRoom(closing)
		var held atomic.Int32
		var requests sync.WaitGroup
		send := func(user func(int) string) int32 {
			for i := range 50 {
				requests.Go(func() {
					held.Add(1)
					defer held.Add(-1)
					g.Expect(room.Wait(t.Context(), forTenMinutes(user(i)), never).RetryAfter).To(BeNumerically(">=", time.Second))
				})
			}
			synctest.Wait()
			return held.Load()
		}
		g.Expect(send(func(int) string { return "tenant" })).To(BeEquivalentTo(seatsPerUser))
		g.Expect(send(func(i int) string { return fmt.Sprint("user", i) })).To(BeEquivalentTo(seats))

		close(closing)
		synctest.Wait()
		g.Expect(held.Load()).To(BeZero(), "a replica that stops sends its requests elsewhere")
		requests.Wait()
	})
}
