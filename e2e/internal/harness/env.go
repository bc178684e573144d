package harness

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/internal/timers"
)

// CaseLabel holds a test's ID on its namespaces and cluster-scoped objects.
const CaseLabel = "example.com/case"

// Env is one test's view of a cluster. Its Eventually waits for
// cluster.Patience and its Consistently for 3 seconds.
type Env struct {
	*gomega.WithT
	T   *testing.T
	Ctx context.Context
	// ID is unique to this run of the test, and fit for use in names and labels.
	ID string
	// Cluster and Client act as an admin.
	Cluster *cluster.Cluster
	Client  client.WithWatch
	// Timers are those that this cluster's Belay runs with.
	Timers timers.Timers

	// Belay is set by Exclusive, Proxied and Own.
	Belay service.Switch
	// Plane, Service and Proxy are set by Proxied and Own.
	Plane   *plane.Plane
	Service *service.Service
	Proxy   *proxy.Proxy

	site *site
	// local says that the test is skipped on an existing cluster, so the API server is on this machine.
	local bool
	mu    sync.Mutex
	// policies and leftovers are removed after the test, in that order.
	policies, leftovers []client.Object
}

var unfit = regexp.MustCompile(`[^a-z0-9]+`)

func newEnv(t *testing.T, s *site) *Env {
	g := gomega.NewWithT(t)
	g.SetDefaultEventuallyTimeout(cluster.Patience)
	g.SetDefaultEventuallyPollingInterval(400 * time.Millisecond)
	g.SetDefaultConsistentlyDuration(3 * time.Second)
	g.SetDefaultConsistentlyPollingInterval(500 * time.Millisecond)
	name := unfit.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	e := &Env{WithT: g, T: t, Ctx: t.Context(), ID: cluster.UniqueName(name[:min(len(name), 20)]), Cluster: s.cluster, Client: s.cluster.Client, Timers: s.timers, site: s}
	t.Cleanup(func() {
		if t.Failed() && s.plane != nil {
			t.Logf("this test's ID is %s; logs are in %s", e.ID, s.plane.Dir)
		}
	})
	return e
}

func (e *Env) expose() {
	e.local = true
	e.Belay, e.Plane, e.Service = e.site.belay, e.site.plane, e.site.service
	if e.Service != nil {
		e.Proxy = e.Service.Proxy
	}
}

// Must fails the test on an error.
func (e *Env) Must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Name returns a name for a cluster-scoped object that no other test uses.
func (e *Env) Name(suffix string) string { return e.ID + "-" + suffix }

// Labels returns the labels that Selector selects, merged with more.
func (e *Env) Labels(more ...map[string]string) map[string]string {
	labels := map[string]string{CaseLabel: e.ID}
	for _, m := range more {
		maps.Copy(labels, m)
	}
	return labels
}

// Selector selects this test's namespaces, and other objects that carry Labels.
func (e *Env) Selector() *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: e.Labels()} }

// Namespace creates a namespace with Labels and any more, and returns it.
func (e *Env) Namespace(more ...map[string]string) *corev1.Namespace {
	e.T.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.UniqueName(e.ID), Labels: e.Labels(more...)}}
	e.Create(ns)
	return ns
}

// DeleteLater has cluster-scoped objects deleted after the test. Create does so by itself.
func (e *Env) DeleteLater(objs ...client.Object) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, obj := range objs {
		switch {
		case cluster.IsPolicy(obj):
			e.policies = append(e.policies, obj)
		case obj.GetNamespace() == "":
			e.leftovers = append(e.leftovers, obj)
		}
	}
}

// restore undoes what a test may have done to an exclusive cluster.
func (e *Env) restore() bool {
	ctx := context.Background()
	errs := []error{e.site.health()}
	if e.Proxy != nil {
		e.Proxy.Clear()
		errs = append(errs, e.Plane.StartAPIServer(ctx), e.Plane.StartControllerManager(ctx))
	}
	return e.report(errors.Join(append(errs, e.Belay.Start(ctx))...))
}

func (e *Env) tidy() bool {
	ctx := context.Background()
	if !e.report(e.site.health()) {
		return false
	}
	var errs []error
	for _, policy := range e.policies {
		errs = append(errs, e.Cluster.RemovePolicy(ctx, policy))
	}
	for _, obj := range slices.Backward(e.leftovers) {
		// A namespace's deletion costs some 70 requests, wasted on a plane that is thrown away.
		if _, ok := obj.(*corev1.Namespace); ok && e.site.plane != nil {
			continue
		}
		// Belay goes on protecting an object until it has heard that the policy has gone.
		errs = append(errs, cluster.Await(ctx, func(ctx context.Context) error {
			if err := e.Client.Delete(ctx, obj); !meta.IsNoMatchError(err) {
				return client.IgnoreNotFound(err)
			}
			return nil
		}))
	}
	return e.report(errors.Join(errs...))
}

func (e *Env) report(err error) bool {
	if err != nil {
		e.T.Errorf("after the test: %v", err)
	}
	return err == nil
}
