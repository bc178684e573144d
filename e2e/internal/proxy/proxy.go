// Package proxy stands between a client and the API server, on loopback, and injects faults.
package proxy

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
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
	server  *httptest.Server
	ca      []byte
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
	chain, key, err := loopback.Certificate()
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	p := &Proxy{ca: chain, watches: map[*watch]struct{}{}, observers: map[*func(*http.Request)]struct{}{}}
	p.forward = &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport,
		ErrorLog:  quiet,
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	p.server.StartTLS()
	return p, nil
}

// Route returns a copy of config that goes through the proxy.
func (p *Proxy) Route(config *rest.Config) *rest.Config {
	routed := rest.CopyConfig(config)
	routed.Host, routed.TLSClientConfig = p.server.URL, rest.TLSClientConfig{CAData: p.ca}
	return routed
}

// Close stops the proxy and ends its connections.
func (p *Proxy) Close() {
	p.Clear()
	_ = p.server.Config.Close()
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
