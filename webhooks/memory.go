package webhooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxBody is above the largest review that an API server sends: two objects of
	// 3 MiB, each of whose bytes JSON may write as six.
	maxBody = 40 << 20
	// The API server gives up on a review after this long, so a slower sender only takes up room.
	sendingTime = 5 * time.Second
	// A review waits this long for room, which leaves it time for its lookups.
	queueingTime = 2 * time.Second
	// This is about what one decoded value takes, with the copies that a handler makes of it.
	bytesPerValue = 256
)

var (
	errBodyTooLarge = tooLarge(fmt.Sprintf("the body is over the limit of %d MiB", maxBody>>20))
	errNoRoom       = errors.New("too many reviews are in flight; try again")
)

// memory bounds what all the reviews in flight take together, to well under half of the chart's memory limit.
type memory struct {
	bodies, decoded pool
}

func newMemory() *memory {
	return &memory{bodies: newPool(16<<20, 48<<20), decoded: newPool(32<<20, 96<<20)}
}

// receive reads and decodes a review once there is room for it, and keeps that room until use returns.
func (m *memory) receive(w http.ResponseWriter, r *http.Request, use func(*request) error) error {
	size := r.ContentLength
	if size > maxBody {
		return errBodyTooLarge
	}
	if size < 0 {
		// The API server always gives the length. Another sender's body may be the largest.
		size = maxBody
	}
	// Only a test's ResponseWriter has no deadlines.
	deadlines, deadline := http.NewResponseController(w), time.Now().Add(sendingTime)
	_, _ = deadlines.SetReadDeadline(deadline), deadlines.SetWriteDeadline(deadline.Add(sendingTime))
	ctx, latest := r.Context(), time.Now().Add(queueingTime)
	// HTTP/2 has one flow-control window for a connection, so a body that waited unread would stall those that have room.
	freeBody, err := m.bodies.reserve(ctx, latest, size, r.ProtoMajor == 1)
	if err != nil {
		return err
	}
	defer freeBody()
	body, err := read(r.Body, size)
	if err != nil {
		return err
	}
	freeDecoded, err := m.decoded.reserve(ctx, latest, decodedSize(body), true)
	if err != nil {
		return err
	}
	defer freeDecoded()
	req, err := decode(body)
	if err != nil {
		return err
	}
	return use(req)
}

// read takes a body of at most that size, into a buffer that never has to grow.
func read(from io.Reader, size int64) ([]byte, error) {
	body := bytes.NewBuffer(make([]byte, 0, size+1+bytes.MinRead))
	switch n, err := body.ReadFrom(io.LimitReader(from, size+1)); {
	case err != nil:
		return nil, fmt.Errorf("reading the body: %w", err)
	case n > size:
		return nil, errBodyTooLarge
	}
	return body.Bytes(), nil
}

// decodedSize estimates, on the high side, the memory that handling a body takes. Every value but the
// first follows one of three characters. Those inside strings count too, since a binding is JSON in a string.
func decodedSize(body []byte) int64 {
	values := 0
	for _, c := range []string{",", "[", "{"} {
		values += bytes.Count(body, []byte(c))
	}
	return 2*int64(len(body)) + int64(values)*bytesPerValue
}

// pool hands out bytes. Ordinary reviews have a share of their own, so that large ones can't crowd them out.
type pool struct {
	ordinary, large         *semaphore.Weighted
	ordinarySize, largeSize int64
}

func newPool(ordinary, large int64) pool {
	return pool{semaphore.NewWeighted(ordinary), semaphore.NewWeighted(large), ordinary, large}
}

// reserve takes so many bytes until free is called. Whoever asks for more than there is has it all, alone.
func (p pool) reserve(ctx context.Context, latest time.Time, size int64, wait bool) (free func(), err error) {
	const ordinaryAtOnce = 64
	share := p.ordinary
	if size > p.ordinarySize/ordinaryAtOnce {
		share, size = p.large, min(size, p.largeSize)
	}
	if !share.TryAcquire(size) {
		ctx, cancel := context.WithDeadline(ctx, latest)
		defer cancel()
		if !wait || share.Acquire(ctx, size) != nil {
			return nil, errNoRoom
		}
	}
	return func() { share.Release(size) }, nil
}
