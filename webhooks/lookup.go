package webhooks

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
)

const (
	// One write may cause this many reads. Its other owners are bound by the controller.
	maxLookups = 32
	// An owner that is named by UID alone can't be read, so one that was just created is waited for.
	cacheGrace = 200 * time.Millisecond
)

// lookup is the object.Cluster of one review.
type lookup struct {
	*inventory.View
	ctx    context.Context
	req    *request
	live   *inventory.Live
	reads  int
	waited bool
}

func (l *lookup) Read(mark object.Mark) (*object.Object, error) {
	if l.reads++; l.reads > maxLookups {
		return nil, errors.New("too many owners to look up at once")
	}
	if l.live == nil {
		l.live = l.Live()
	}
	if mark.Name == "" && !l.waited {
		l.waited = true
		// Running out of time just means that the owner isn't there.
		_ = wait.PollUntilContextTimeout(l.ctx, 2*time.Millisecond, cacheGrace, true, func(context.Context) (bool, error) {
			return l.Cached(mark) != nil || l.Tombstone(mark) != nil, nil
		})
	}
	return l.live.Read(mark)
}

// Content answers with the object under review, the only one that admission evaluates an expression on.
func (l *lookup) Content(*object.Object) (object.Content, error) {
	content, _, err := whole[object.Content](l.req)
	if err != nil {
		return nil, err
	}
	return *content, nil
}
