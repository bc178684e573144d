package registration

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"belay.dev/belay/policy/object"
)

// recheckDenied is how long a denial is believed. A grant is believed until a write
// is forbidden or a policy changes, so that Belay makes no requests at rest.
const recheckDenied = time.Second

// rights remembers what the API server says that Belay may do.
type rights struct {
	clock clock.PassiveClock
	ask   func(context.Context, object.Right) (bool, error)

	answers map[object.Right]answer
}

type answer struct {
	allowed bool
	at      time.Time
}

// beginRun drops the answers that may be out of date. The others last for the
// whole run, so that a right is asked for once however many policies need it.
func (r *rights) beginRun(refused bool) {
	for right, a := range r.answers {
		if refused || !a.allowed && r.clock.Since(a.at) >= recheckDenied {
			delete(r.answers, right)
		}
	}
}

func (r *rights) forget() { clear(r.answers) }

func (r *rights) has(ctx context.Context, right object.Right) (bool, error) {
	if a, known := r.answers[right]; known {
		return a.allowed, nil
	}
	allowed, err := r.ask(ctx, right)
	if err != nil {
		return false, err
	}
	if r.answers == nil {
		r.answers = map[object.Right]answer{}
	}
	r.answers[right] = answer{allowed, r.clock.Now()}
	return allowed, nil
}
