package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"belay.dev/belay/e2e/internal/proxy"
)

// rig is a proxy before a server that echoes the caller's token, and streams events to a watch.
type rig struct {
	*WithT
	*proxy.Proxy
	t      *testing.T
	url    string
	client *http.Client
	events chan string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{WithT: NewWithT(t), t: t, events: make(chan string, 8)}
	r.SetDefaultEventuallyTimeout(time.Minute)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = fmt.Fprintln(w, request.Header.Get("Authorization"))
		for proxy.IsWatch(request) {
			_ = http.NewResponseController(w).Flush()
			select {
			case event := <-r.events:
				_, _ = fmt.Fprintln(w, event)
			case <-request.Context().Done():
				return
			}
		}
	}))
	t.Cleanup(upstream.Close)
	var err error
	r.Proxy, err = proxy.Start(&rest.Config{Host: upstream.URL, BearerToken: "the proxy's"})
	r.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(r.Close)
	config := r.Route(&rest.Config{BearerToken: "caller"})
	r.url = config.Host
	r.client, err = rest.HTTPClientFor(config)
	r.Expect(err).NotTo(HaveOccurred())
	return r
}

func (r *rig) send(ctx context.Context, method, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, nil)
	if err != nil {
		return nil, err
	}
	return r.client.Do(request)
}

func (r *rig) ask(method, path string) string {
	response, err := r.send(r.t.Context(), method, path)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func (r *rig) watch(path string) <-chan string {
	lines := make(chan string, 8)
	go func() {
		defer close(lines)
		response, err := r.send(r.t.Context(), http.MethodGet, path+"?watch=true")
		if err != nil {
			return
		}
		defer func() { _ = response.Body.Close() }()
		for scanner := bufio.NewScanner(response.Body); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	r.Eventually(lines).Should(Receive(Equal("Bearer caller")))
	return lines
}

const passed = "200 Bearer caller\n"

func TestAStatusHitsOnlyTheSelectedRequestsUntilItIsRemoved(t *testing.T) {
	r := newRig(t)
	remove := r.Inject(proxy.Fault{Path: "/secrets", Method: http.MethodDelete, Status: http.StatusNotFound})
	r.Expect(r.ask(http.MethodDelete, "/api/secrets/a")).To(HavePrefix("404 "))
	r.Expect(r.ask(http.MethodGet, "/api/secrets/a")).To(Equal(passed))
	r.Expect(r.ask(http.MethodDelete, "/api/pods/a")).To(Equal(passed))
	remove()
	r.Expect(r.ask(http.MethodDelete, "/api/secrets/a")).To(Equal(passed))
}

func TestAHungRequestIsObservedAndGoesOnAfterClear(t *testing.T) {
	r := newRig(t)
	seen, answer := make(chan string, 1), make(chan string, 1)
	r.Observe(func(request *http.Request) { seen <- request.URL.Path })
	r.Inject(proxy.Fault{Hang: true})
	go func() { answer <- r.ask(http.MethodGet, "/api") }()
	r.Eventually(seen).Should(Receive(Equal("/api")))
	r.Consistently(answer).ShouldNot(Receive())
	r.Clear()
	r.Eventually(answer).Should(Receive(Equal(passed)))
}

func TestDelayAndLagHoldBackForAtLeastTheirTime(t *testing.T) {
	r := newRig(t)
	const pause = 200 * time.Millisecond
	lines := r.watch("/api/secrets")
	r.Inject(proxy.Fault{Delay: pause, Lag: pause})

	start := time.Now()
	r.Expect(r.ask(http.MethodGet, "/api")).To(Equal(passed))
	r.Expect(time.Since(start)).To(BeNumerically(">=", pause))

	start = time.Now()
	r.events <- "late"
	r.Eventually(lines).Should(Receive(Equal("late")))
	r.Expect(time.Since(start)).To(BeNumerically(">=", pause))
}

func TestAFrozenWatchCatchesUpInOrderAndABrokenOneEnds(t *testing.T) {
	r := newRig(t)
	lines := r.watch("/api/secrets")
	thaw := r.Inject(proxy.Fault{Path: "/secrets", Freeze: true})
	r.events <- "first"
	r.events <- "second"
	r.Consistently(lines).ShouldNot(Receive())
	r.Expect(r.ask(http.MethodGet, "/api/secrets")).To(Equal(passed))
	thaw()
	r.Eventually(lines).Should(Receive(Equal("first")))
	r.Eventually(lines).Should(Receive(Equal("second")))

	r.Expect(r.BreakWatches("/pods")).To(BeZero())
	r.Expect(r.BreakWatches("/secrets")).To(Equal(1))
	r.Eventually(lines).Should(BeClosed())
}
