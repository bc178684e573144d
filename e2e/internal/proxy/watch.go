package proxy

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"
)

type watch struct {
	path string
	cut  func()
}

// BreakWatches cuts the open watches whose path matches the regular expression,
// dropping events that were held back, and returns their number.
func (p *Proxy) BreakWatches(path string) int {
	pattern := regexp.MustCompile(path)
	p.mu.Lock()
	defer p.mu.Unlock()
	broken := 0
	for w := range p.watches {
		if pattern.MatchString(w.path) {
			w.cut()
			broken++
		}
	}
	return broken
}

func (p *Proxy) serveWatch(w http.ResponseWriter, r *http.Request) {
	ctx, cut := context.WithCancel(r.Context())
	open := &watch{path: r.URL.Path, cut: cut}
	p.mu.Lock()
	p.watches[open] = struct{}{}
	p.mu.Unlock()
	defer func() {
		cut()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, open)
	}()

	r = r.WithContext(ctx)
	forward := *p.forward
	forward.ModifyResponse = func(response *http.Response) error {
		response.Body = p.relay(r, response.Body)
		return nil
	}
	forward.ServeHTTP(w, r)
}

// relay passes on a watch's bytes, subject to the faults in force when each piece is due.
// Reading ahead keeps a lag from adding up over the events.
func (p *Proxy) relay(r *http.Request, upstream io.ReadCloser) io.ReadCloser {
	type piece struct {
		data    []byte
		err     error
		arrived time.Time
	}
	ctx, pieces := r.Context(), make(chan piece, 1024)
	go func() {
		defer close(pieces)
		defer func() { _ = upstream.Close() }()
		for buffer := make([]byte, 32<<10); ; {
			n, err := upstream.Read(buffer)
			select {
			case pieces <- piece{slices.Clone(buffer[:n]), err, time.Now()}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	reader, writer := io.Pipe()
	go func() {
		defer func() { writer.CloseWithError(ctx.Err()) }()
		for piece := range pieces {
			p.mu.Lock()
			faults := slices.Clone(p.faults)
			p.mu.Unlock()
			for _, f := range faults {
				if (f.Freeze || f.Lag > 0) && f.selects(r) {
					f.wait(ctx, f.Freeze, f.Lag-time.Since(piece.arrived))
				}
			}
			if ctx.Err() != nil {
				return
			}
			if _, err := writer.Write(piece.data); err != nil || piece.err != nil {
				writer.CloseWithError(piece.err)
				return
			}
		}
	}()
	return reader
}
