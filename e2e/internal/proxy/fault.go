package proxy

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"time"
)

// Fault says which requests go wrong, and how. An empty selector selects all.
type Fault struct {
	// Path is a regular expression that must match somewhere in the URL's path.
	Path string
	// Method is an HTTP method.
	Method string
	// When is a further test, such as a seeded coin. It is called concurrently.
	When func(*http.Request) bool

	// Delay holds a new request back for that long.
	Delay time.Duration
	// Hang holds a new request back until the fault is removed or the client gives up.
	Hang bool
	// Status answers a new request with that code and a plain-text body, as a gateway would.
	Status int

	// Lag delivers the events of watches, open ones too, that much later.
	Lag time.Duration
	// Freeze holds back the events of watches, open ones too, until the fault is removed.
	Freeze bool
}

type injected struct {
	Fault
	path    *regexp.Regexp
	removed context.Context
	remove  func()
}

// Inject applies a fault until remove or Clear is called. It panics if Path doesn't compile.
func (p *Proxy) Inject(fault Fault) (remove func()) {
	f := &injected{Fault: fault, path: regexp.MustCompile(fault.Path)}
	f.removed, f.remove = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = slices.DeleteFunc(p.faults, func(other *injected) bool { return other == f })
		f.remove()
	}
}

// Clear removes every fault.
func (p *Proxy) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.faults {
		f.remove()
	}
	p.faults = nil
}

func (f *injected) selects(r *http.Request) bool {
	return f.path.MatchString(r.URL.Path) && (f.Method == "" || f.Method == r.Method) && (f.When == nil || f.When(r))
}

// intercept applies the fault to a new request and reports whether that ended it.
func (f *injected) intercept(w http.ResponseWriter, r *http.Request) bool {
	if f.Delay == 0 && !f.Hang && f.Status == 0 || !f.selects(r) {
		return false
	}
	f.wait(r.Context(), f.Hang, f.Delay)
	if r.Context().Err() != nil {
		return true
	}
	if f.Status == 0 {
		return false
	}
	if f.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, "injected fault: "+http.StatusText(f.Status), f.Status)
	return true
}

// wait pauses for d, or without end, but never beyond the fault or ctx.
func (f *injected) wait(ctx context.Context, endless bool, d time.Duration) {
	var elapsed <-chan time.Time
	if !endless {
		elapsed = time.After(d)
	}
	select {
	case <-elapsed:
	case <-f.removed.Done():
	case <-ctx.Done():
	}
}
