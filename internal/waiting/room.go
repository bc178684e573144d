// Package waiting makes a client's delete wait in admission, without the client's help.
//
// The API server cuts a request off after 34 s, so a webhook holds it for a while and then answers 429 with the time
// after which to try again. client-go does that ten times in silence, however long each pause is, and then fails.
// A request that is held takes one of the API server's seats, so only a few are held at once.
package waiting

import (
	"context"
	"sync"
	"time"
)

const (
	// LongestHold leaves the webhooks that are called afterwards over ten of the API server's 34 s.
	LongestHold = 20 * time.Second
	// WebhookTimeout is the timeout for an entry whose handler may hold a request. No request may be sent to two
	// such entries: where a replica hangs, their timeouts would add up to a failure, though each fails open.
	WebhookTimeout = LongestHold + answeringTime
	// Glance is how long a request without a seat has to find out that it needn't wait.
	Glance = 3 * time.Second

	// answeringTime is what a hold leaves of the time that the API server gives a call.
	answeringTime = 3 * time.Second

	pollEvery = 500 * time.Millisecond
	// A person's requests share about 50 seats with everyone else's, at the API server's default priority level.
	seats, seatsPerUser = 12, 4
)

// Room has one replica's seats. It is safe for concurrent use.
type Room struct {
	closing <-chan struct{}

	mu     sync.Mutex
	taken  int
	byUser map[string]int
}

// NewRoom returns an empty room. Once closing is closed it holds no request, so that clients go to another replica.
func NewRoom(closing <-chan struct{}) *Room {
	return &Room{closing: closing, byUser: map[string]int{}}
}

// Request is one attempt of a client's request.
type Request struct {
	User string
	// Since and Deadline bound the whole wait. They must be the same for each attempt, on whichever replica.
	Since, Deadline time.Time
	// Standing asks for no seat, for a webhook that has no time to hold a request.
	Standing bool
	// AnswerBy is when the API server gives up on this call, or zero if it didn't say. That is sooner than WebhookTimeout
	// late in a request: if the object has changed during a hold, the API server drops the 429 and calls again.
	AnswerBy time.Time
}

// holdUntil leaves time for the answer. Otherwise the client would get a 504, which it doesn't retry.
func (req Request) holdUntil(arrived time.Time) time.Time {
	until := earliest(arrived.Add(LongestHold), req.Deadline)
	if req.AnswerBy.IsZero() {
		return until
	}
	return earliest(until, req.AnswerBy.Add(-answeringTime))
}

// Outcome says how an attempt ends.
type Outcome struct {
	// RetryAfter is in whole seconds. If it is zero, the wait is over or has timed out.
	RetryAfter time.Duration
	TimedOut   bool
}

// Wait asks over twice a second until it is true, or the request can be held no longer. A request
// without a seat asks once. Over must return when its context ends, and say false if it doesn't know.
func (r *Room) Wait(ctx context.Context, req Request, over func(context.Context) bool) Outcome {
	arrived := time.Now()
	glance, cancel := context.WithTimeout(ctx, Glance)
	defer cancel()
	if over(glance) {
		return Outcome{}
	}
	if !req.Standing && r.sit(req.User) {
		defer r.leave(req.User)
		if r.hold(ctx, req.holdUntil(arrived), over) {
			return Outcome{}
		}
	}
	pause := retryAfter(req.Since, req.Deadline, arrived, time.Now())
	return Outcome{RetryAfter: pause, TimedOut: pause == 0}
}

// hold says whether the wait was over before the given time.
func (r *Room) hold(ctx context.Context, until time.Time, over func(context.Context) bool) bool {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return false
		case <-r.closing:
			return false
		case <-time.After(pollEvery):
		}
		if over(ctx) {
			return true
		}
	}
}

func (r *Room) sit(user string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken == seats || r.byUser[user] == seatsPerUser {
		return false
	}
	r.taken++
	r.byUser[user]++
	return true
}

func (r *Room) leave(user string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken--
	r.byUser[user]--
	if r.byUser[user] == 0 {
		delete(r.byUser, user)
	}
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
