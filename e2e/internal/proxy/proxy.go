// Package proxy stands between a client and the API server, on loopback, and injects faults.
package proxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"k8s.io/client-go/rest"

	"belay.dev/belay/e2e/internal/loopback"
)

// Proxy forwards requests with their own bearer token, so clients keep their identity.
type Proxy struct {
	server  *loopback.Server
	forward *httputil.ReverseProxy

	mu        sync.Mutex
	faults    []*injected
	watches   map[*watch]struct{}
	observers map[*func(*http.Request)]struct{}
}

// Start starts a proxy for the API server that upstream names.
func Start(upstream *rest.Config) (*Proxy, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(upstream))
	if err != nil {
		return nil, err
	}
	p := &Proxy{watches: map[*watch]struct{}{}, observers: map[*func(*http.Request)]struct{}{}}
	p.forward = &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	p.server, err = loopback.Serve(http.HandlerFunc(p.serve))
	return p, err
}

// Route returns a copy of config that goes through the proxy.
func (p *Proxy) Route(config *rest.Config) *rest.Config {
	routed := rest.CopyConfig(config)
	routed.Host, routed.TLSClientConfig = p.server.URL, rest.TLSClientConfig{CAData: p.server.CABundle}
	return routed
}

// Close stops the proxy and ends its connections.
func (p *Proxy) Close() {
	p.Clear()
	p.server.Close()
}

// Observe calls see with each request, before any fault applies, until stop is called.
func (p *Proxy) Observe(see func(*http.Request)) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observers[&see] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.observers, &see)
	}
}

// IsWatch reports whether r is a watch.
func IsWatch(r *http.Request) bool {
	watch, _ := strconv.ParseBool(r.URL.Query().Get("watch"))
	return watch
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	faults := slices.Clone(p.faults)
	var observers []func(*http.Request)
	for see := range p.observers {
		observers = append(observers, *see)
	}
	p.mu.Unlock()

	for _, see := range observers {
		see(r)
	}
	for _, fault := range faults {
		if fault.intercept(w, r) {
			return
		}
	}
	if IsWatch(r) {
		p.serveWatch(w, r)
		return
	}
	p.forward.ServeHTTP(w, r)
}
