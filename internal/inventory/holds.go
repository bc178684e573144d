package inventory

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// FirstPass is how long after a namespace's deletion the namespace controller begins to empty it.
	// An operator may add its finalizer until then, so an earlier survey proves nothing.
	FirstPass = 5 * time.Second
	// A replica reuses a survey that it made for a review for this long.
	verdictMemory = 15 * time.Second
)

// verdicts remembers where each held namespace stands, for the answers of the hold webhook.
type verdicts struct {
	recent, lockouts *cache.Expiring
	// surveying admits one survey for a review at a time.
	surveying chan struct{}
}

func newVerdicts() verdicts {
	return verdicts{recent: cache.NewExpiring(), lockouts: cache.NewExpiring(), surveying: make(chan struct{}, 1)}
}

// HoldState says where a namespace's hold stands.
type HoldState struct {
	// Over says that a complete survey found nothing left to wait for.
	Over bool
	// Explanation names what is awaited, the deadline and the override.
	Explanation string

	teardown policy.Teardown
}

// RememberVerdict notes, for some time, what a survey of a namespace has found.
func (inv *Inventory) RememberVerdict(t policy.Teardown, v policy.Verdict, lasting time.Duration) {
	inv.verdicts.recent.Set(t.Namespace.UID, HoldState{Over: v.Release, Explanation: t.Explain(v.Wait), teardown: t}, lasting)
}

// HoldState says where a hold stands, as far as can be found out before the context ends.
//
// A replica that doesn't lead goes by the policies' status. If that doesn't list the namespace it
// makes a survey of its own, so that the hold ends even where the leader can't label the namespace.
func (inv *Inventory) HoldState(ctx context.Context, t policy.Teardown) HoldState {
	remembered := func() (HoldState, bool) {
		value, _ := inv.verdicts.recent.Get(t.Namespace.UID)
		if state, ok := value.(HoldState); ok && SamePolicies(state.teardown.Policies, t.Policies) {
			return state, true
		}
		return HoldState{Explanation: t.Explain(policy.Wait{})}, false
	}
	state, ok := remembered()
	if ok {
		return state
	}
	if reported := t.Reported(); reported != "" {
		return HoldState{Explanation: reported}
	}
	select {
	case inv.verdicts.surveying <- struct{}{}:
	case <-ctx.Done():
		return state
	}
	done := make(chan struct{})
	go func() {
		defer func() { <-inv.verdicts.surveying; close(done) }()
		if _, ok := remembered(); !ok {
			// The next review can use an answer that comes too late for this one.
			inv.surveyForReview(context.WithoutCancel(ctx), t)
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	state, _ = remembered()
	return state
}

func (inv *Inventory) surveyForReview(ctx context.Context, t policy.Teardown) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	began := time.Now()
	surveys, _, err := inv.Survey(ctx, []SurveyRequest{{Teardown: t}}, began)
	if err != nil {
		return
	}
	verdict, lasting := t.Judge(surveys[0], time.Now()), verdictMemory
	if firstPass := t.Namespace.Deleted.Add(FirstPass); began.Before(firstPass) {
		verdict.Release, lasting = false, time.Until(firstPass)
	} else if verdict.Release {
		// The namespace controller may come back only after a minute.
		lasting = time.Until(t.Deadline())
	}
	inv.RememberVerdict(t, verdict, lasting)
}

// SamePolicies says whether two lists have the same versions of the same policies.
func SamePolicies(a, b []*policy.TeardownPolicy) bool {
	return slices.EqualFunc(a, b, func(x, y *policy.TeardownPolicy) bool { return x.UID == y.UID && x.Generation == y.Generation })
}

// LiveTeardowns confirms teardowns with the API server. It reads the policies once, when it
// is first asked, so it serves only for surveys that were made before it, and only briefly.
type LiveTeardowns struct {
	view *View
	// Policies returns the TeardownPolicies that the API server has.
	Policies func() (*policy.Set, error)
}

// LiveTeardowns returns a reader of the policies that the API server has now.
func (v *View) LiveTeardowns() *LiveTeardowns {
	return &LiveTeardowns{view: v, Policies: sync.OnceValues(func() (*policy.Set, error) {
		ctx, cancel := context.WithTimeout(v.ctx, kube.RequestTimeout)
		defer cancel()
		var stored v1alpha1.TeardownPolicyList
		list, err := v.inv.api.Dynamic.Resource(v1alpha1.GroupVersion.WithResource("teardownpolicies")).List(ctx, metav1.ListOptions{})
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &stored)
		}
		if err != nil {
			return nil, fmt.Errorf("confirming the policies: %w", err)
		}
		return policy.Compile(policy.Input{Teardown: stored.Items, Namespace: v.inv.namespace}), nil
	})}
}

// ConfirmedHold shows that a namespace was still held, under the same policies, after it was
// surveyed. Only Confirm makes one, and the writer asks for it.
type ConfirmedHold struct{ teardown policy.Teardown }

// Teardown has the namespace as the API server gave it.
func (c *ConfirmedHold) Teardown() policy.Teardown { return c.teardown }

// Confirm checks a teardown that came from the cache. It returns nil if the namespace is no
// longer held, and ErrPoliciesChanged if other policies hold it.
func (l *LiveTeardowns) Confirm(t policy.Teardown) (*ConfirmedHold, error) {
	// Read after the survey, this shows that the objects were in this namespace and not in a successor.
	namespace, err := l.view.Live().Read(policy.Mark{Ref: t.Namespace.Ref})
	if err != nil || namespace == nil || namespace.UID != t.Namespace.UID {
		return nil, err
	}
	set, err := l.Policies()
	if err != nil {
		return nil, err
	}
	switch live := set.Teardown(namespace); {
	case !SamePolicies(live.Policies, t.Policies):
		return nil, ErrPoliciesChanged
	case live.Holding():
		return &ConfirmedHold{live}, nil
	}
	return nil, nil
}
