package cases

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// neighbourFamilies makes bound families in one namespace, and returns the path that requests on their children have.
func neighbourFamilies(e *harness.Env, count, each int) (owners, children []client.Object, path string) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	for i := range count {
		owner := cluster.Widget.New(ns, fmt.Sprint("owner-", i))
		e.Create(owner)
		for j := range each {
			child := harness.Marked(harness.Secret(ns, fmt.Sprintf("child-%d-%d", i, j)), e.Mark(owner))
			e.Create(child)
			e.Bound(owner, child)
			children = append(children, child)
		}
		owners = append(owners, owner)
	}
	return owners, children, "/namespaces/" + ns + "/secrets/"
}

func TestCascadesShareOneBoundOnTheirWrites(t *testing.T) {
	const concurrency = 16
	e := harness.Proxied(t)
	owners, children, path := neighbourFamilies(e, 3, 10)
	var inFlight atomic.Int32
	defer e.Proxy.Observe(func(r *http.Request) {
		if strings.Contains(r.URL.Path, path) {
			inFlight.Add(1)
			context.AfterFunc(r.Context(), func() { inFlight.Add(-1) })
		}
	})()
	answer := e.Proxy.Inject(proxy.Fault{Path: path, Hang: true})

	for _, owner := range owners {
		e.Delete(owner)
	}
	e.Eventually(inFlight.Load).Should(BeEquivalentTo(concurrency))
	e.Consistently(inFlight.Load).Should(BeNumerically("<=", concurrency))

	answer()
	e.Gone(append(children, owners...)...)
}

func TestACascadeWaitsOutRetryAfter(t *testing.T) {
	e := harness.Proxied(t)
	owners, children, path := neighbourFamilies(e, 1, 1)
	var mu sync.Mutex
	var tries []time.Time
	// The proxy's 429 says to come back in a second.
	e.Proxy.Inject(proxy.Fault{Path: path, Status: http.StatusTooManyRequests, When: func(*http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		tries = append(tries, time.Now())
		return len(tries) <= 3
	}})

	e.Delete(owners[0])
	e.Gone(append(children, owners...)...)

	mu.Lock()
	defer mu.Unlock()
	e.Expect(tries).To(HaveLen(5), "three refusals, then the patch and the delete")
	for i := range 3 {
		e.Expect(tries[i+1].Sub(tries[i])).To(BeNumerically(">=", time.Second))
	}
}

// A pass lasts two seconds, and these answers make the cascade outlast it.
func TestALongCascadeConfirmsItsOwnerAgainAndSparesAChildThatIsKeptMeanwhile(t *testing.T) {
	e := harness.Proxied(t)
	owners, children, path := neighbourFamilies(e, 1, 20)
	var ownerReads atomic.Int32
	var asked sync.Map
	var askedFor atomic.Int32
	defer e.Proxy.Observe(func(r *http.Request) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/widgets/"+owners[0].GetName()) {
			ownerReads.Add(1)
		} else if _, name, ok := strings.Cut(r.URL.Path, path); ok {
			asked.Store(name, true)
			askedFor.Add(1)
		}
	})()
	answer := e.Proxy.Inject(proxy.Fault{Path: path, Hang: true})
	e.Delete(owners[0])
	e.Eventually(askedFor.Load).Should(BeNumerically(">=", 16))
	readsBefore := ownerReads.Load()

	waiting := slices.IndexFunc(children, func(child client.Object) bool {
		_, ok := asked.Load(child.GetName())
		return !ok
	})
	kept := children[waiting]
	e.Change(kept, func() { harness.Annotated(kept, v1alpha1.AnnotationKeep, "true") })
	e.Stays(kept)
	answer()

	e.Gone(append(slices.Delete(children, waiting, waiting+1), owners...)...)
	e.Stays(kept)
	e.Expect(ownerReads.Load()).To(BeNumerically(">", readsBefore))
}

func TestOwnersThatGoDuringADecisionAreConfirmedTogether(t *testing.T) {
	e := harness.Proxied(t)
	witnesses, _, _ := neighbourFamilies(e, 1, 1)
	owners := make([]client.Object, 40)
	for i := range owners {
		owners[i] = cluster.Widget.New(witnesses[0].GetNamespace(), fmt.Sprintf("sharer-%02d", i))
	}
	child, last := secretOf(e, "shared", owners...), len(owners)-1
	e.Create(owners...)
	e.Create(child)
	for _, owner := range owners {
		e.Bound(owner, child)
	}
	var begun atomic.Bool
	var definitionReads atomic.Int32
	defer e.Proxy.Observe(func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/sharer-00") && r.Method == http.MethodGet {
			begun.Store(true)
		} else if strings.Contains(r.URL.Path, "/customresourcedefinitions/") {
			definitionReads.Add(1)
		}
	})()
	answer := e.Proxy.Inject(proxy.Fault{Path: "/sharer-00$", Method: http.MethodGet, Hang: true})
	e.Delete(owners[0])
	e.Eventually(begun.Load).Should(BeTrue())

	// The witness goes last, so its cascade shows that Belay has seen the others go.
	for _, owner := range slices.Concat(owners[1:last], witnesses) {
		e.Delete(owner)
	}
	e.Gone(witnesses...)
	definitionReads.Store(0)
	answer()

	e.Gone(owners[:last]...)
	e.Expect(e.Live(child)()).To(And(harness.BeBoundTo(owners[last]), Not(harness.BeTerminating())))
	e.Expect(definitionReads.Load()).To(BeNumerically("<", 5), "their CRD is not read again after each owner")
}

func TestAStreamOfChildrenHasThePolicysCountsWrittenOnceASecond(t *testing.T) {
	const children = 300
	e := harness.Proxied(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	e.Create(owner)
	var writes atomic.Int32
	began := time.Now()
	defer e.Proxy.Observe(func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, policy.Name+"/status") {
			writes.Add(1)
		}
	})()

	for i := range children {
		e.Create(secretOf(e, fmt.Sprint("child-", i), owner))
	}
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Bound: children}))
	// The margin is for a conflict, and for runs that the policy's arrival left queued.
	e.Expect(writes.Load()).To(BeNumerically("<=", time.Since(began).Seconds()+4))
}
