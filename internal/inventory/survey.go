package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

const (
	concurrentReads = 8
	// From this many namespaces on, one list across the cluster costs less than one in each.
	listAcrossFrom = 8
)

// SurveyRequest asks what is in a namespace.
type SurveyRequest struct {
	Teardown policy.Teardown
	// Only confines the survey to some kinds. Without it the survey is complete.
	Only policy.Kinds
}

// Survey lists, live, what matters to each namespace's teardown. It also returns the kinds that it went by.
func Survey(ctx context.Context, a *kube.Client, requests []SurveyRequest) ([]policy.Survey, policy.Kinds, error) {
	surveys, kinds := make([]policy.Survey, len(requests)), policy.Kinds{}
	var failed map[string]error
	if slices.ContainsFunc(requests, func(r SurveyRequest) bool { return r.Only == nil }) {
		var err error
		// A CRD may have been installed a moment ago.
		if kinds, failed, err = a.Discover(); err != nil {
			return nil, nil, err
		}
	}
	askers := map[schema.GroupKind]map[string]int{}
	ask := func(kind schema.GroupKind, i int) {
		if askers[kind] == nil {
			askers[kind] = map[string]int{}
		}
		askers[kind][requests[i].Teardown.Namespace.Name] = i
	}
	complete := maps.Clone(kinds)
	for i, r := range requests {
		for kind, served := range r.Only {
			kinds[kind] = served
			ask(kind, i)
		}
		if r.Only != nil {
			continue
		}
		for kind, served := range complete {
			// Events are many, and nothing finalizes one.
			if served.Namespaced && served.Deletable && r.Teardown.Reads(kind) && !isEvent(kind) {
				ask(kind, i)
			}
		}
		for group, err := range failed {
			surveys[i].Blind = append(surveys[i].Blind, policy.BlindSpot{Kind: schema.GroupKind{Group: group}, Err: err})
		}
	}

	var mu sync.Mutex
	list := func(kind schema.GroupKind, namespace string, asked map[string]int) {
		_, err := a.Each(ctx, kinds[kind].Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			i, ok := asked[m.Namespace]
			if o := policy.NewObject(kind, m); ok && requests[i].Teardown.Matters(o) {
				o.Annotations = nil
				mu.Lock()
				surveys[i].Objects = append(surveys[i].Objects, o)
				mu.Unlock()
			}
		})
		if err != nil {
			mu.Lock()
			for _, i := range asked {
				surveys[i].Blind = append(surveys[i].Blind, policy.BlindSpot{Kind: kind, Err: err})
			}
			mu.Unlock()
		}
	}
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	for kind, asked := range askers {
		scopes := map[string]map[string]int{metav1.NamespaceAll: asked}
		if len(asked) < listAcrossFrom {
			clear(scopes)
			for namespace, i := range asked {
				scopes[namespace] = map[string]int{namespace: i}
			}
		}
		for namespace, asked := range scopes {
			lists.Go(func() error { list(kind, namespace, asked); return nil })
		}
	}
	_ = lists.Wait()
	// A message that changed with the order would have the namespace controller rewrite its conditions.
	for _, s := range surveys {
		slices.SortFunc(s.Objects, func(a, b *policy.Object) int { return cmp.Compare(a.String(), b.String()) })
		slices.SortFunc(s.Blind, func(a, b policy.BlindSpot) int { return cmp.Compare(a.Kind.String(), b.Kind.String()) })
	}
	return surveys, kinds, ctx.Err()
}

func isEvent(kind schema.GroupKind) bool {
	return kind.Kind == "Event" && (kind.Group == "" || kind.Group == "events.k8s.io")
}

// verdicts remembers what each held namespace waits for, for the text of refusals.
type verdicts struct {
	recent *cache.Expiring
	// surveying admits one survey for a message at a time.
	surveying chan struct{}
}

const verdictMemory = 15 * time.Second

func newVerdicts() verdicts { return verdicts{cache.NewExpiring(), make(chan struct{}, 1)} }

// RememberWait notes what a namespace was last found to wait for.
func (inv *Inventory) RememberWait(namespace *policy.Object, wait policy.Wait) {
	inv.verdicts.recent.Set(namespace.UID, wait, verdictMemory)
}

// Wait says what a held namespace waits for, as far as can be found out before
// the context ends. A replica that doesn't lead has to look for itself.
func (inv *Inventory) Wait(ctx context.Context, t policy.Teardown) policy.Wait {
	remembered := func() (policy.Wait, bool) {
		value, _ := inv.verdicts.recent.Get(t.Namespace.UID)
		wait, ok := value.(policy.Wait)
		return wait, ok
	}
	if wait, ok := remembered(); ok {
		return wait
	}
	select {
	case inv.verdicts.surveying <- struct{}{}:
	case <-ctx.Done():
		return policy.Wait{}
	}
	done := make(chan struct{})
	go func() {
		defer func() { <-inv.verdicts.surveying; close(done) }()
		if _, ok := remembered(); ok {
			return
		}
		// The next refusal can use an answer that comes too late for this one.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if surveys, _, err := Survey(ctx, inv.api, []SurveyRequest{{Teardown: t}}); err == nil {
			inv.RememberWait(t.Namespace, t.Judge(surveys[0], time.Now()).Wait)
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	wait, _ := remembered()
	return wait
}
