package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

const (
	// pollEvery is how often the awaited objects are listed, however many requests wait for them.
	pollEvery = 900 * time.Millisecond
	// surveyEvery is how often all else is read again, such as whether the operator is still there.
	surveyEvery = 30 * time.Second
	// blindSurveyEvery takes its place while something can't be read.
	blindSurveyEvery = 2 * time.Second
	// historyEvery is how often a wait that is reported is checked for a rollback.
	historyEvery = 5 * time.Second
)

// tracker is one replica's memory of one uninstall. Losing it costs only reads. It is safe for concurrent use.
type tracker struct {
	gate   *Gate
	record helm.Record
	note   note

	looking singleflight.Group
	// deleting lets one request at a time make the deletes that are due.
	deleting sync.Mutex

	mu    sync.Mutex
	state state
	// refused has the objects that Helm's user may not delete, and refusal the first such answer.
	refused map[types.UID]bool
	refusal error
	// awaited is the longest list of dependents that has been waited for.
	awaited teardown.Wait
	// conclusion tells Helm how the wait ended, in the answers to the delete of toldWith. It is empty until then.
	conclusion string
	toldWith   object.Ref

	// rolledBack says that the release had a later record when its history was last read. Only the Observer uses these.
	rolledBack  bool
	historyRead time.Time
}

// state is what was last read of an uninstall.
type state struct {
	release   *helm.Release
	namespace *object.Object
	// deletes has what Helm deletes by name.
	deletes map[object.Ref]bool
	plan    *teardown.Plan
	// under are the policies that the plan was made for.
	under            []*teardown.Policy
	surveyed, polled time.Time
}

func (t *tracker) name() helm.Name {
	return helm.Name{Namespace: t.note.Namespace, Name: t.record.Release}
}

func (t *tracker) governing(s state) teardown.Uninstall {
	return t.gate.Inventory.Set().Teardown.Uninstall(s.namespace, t.note.Since)
}

func (t *tracker) current() state {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.state
	if s.plan != nil && len(t.refused) > 0 {
		s.plan = s.plan.Without(t.refused)
	}
	return s
}

// look returns a state that is about a second old at most. The reads go on if the caller gives up, so that its next attempt is quick.
func (t *tracker) look(ctx context.Context) (state, error) {
	if s := t.current(); time.Since(s.polled) < pollEvery {
		return s, nil
	}
	return t.awaitRefresh(ctx)
}

// lookAfresh returns a state whose reads began after the call did.
func (t *tracker) lookAfresh(ctx context.Context) (state, error) {
	// This one may join reads that are already under way.
	if _, err := t.awaitRefresh(ctx); err != nil {
		return state{}, err
	}
	return t.awaitRefresh(ctx)
}

func (t *tracker) awaitRefresh(ctx context.Context) (state, error) {
	select {
	case result := <-t.looking.DoChan("", func() (any, error) { return nil, t.refresh() }):
		return t.current(), result.Err
	case <-ctx.Done():
		return state{}, ctx.Err()
	}
}

func (t *tracker) refresh() error {
	ctx, cancel := context.WithTimeout(t.gate.ctx, time.Minute)
	defer cancel()
	s, err := t.withRelease(ctx, t.current())
	if err != nil {
		return err
	}
	view, governing := t.gate.Inventory.Forecast(ctx), t.governing(s)
	outdated := s.outdated(governing)
	if !outdated {
		live, err := t.gate.poll(ctx, view, s.plan.Watched())
		if err != nil {
			return err
		}
		remaining := s.plan.Remaining()
		s.plan = s.plan.Updated(live, time.Now())
		// A clean-up may have deleted other finalized objects, and not waited for them.
		outdated = s.plan.Remaining() < remaining && !s.plan.Underway()
	}
	if outdated {
		s.plan, s.under, s.surveyed = t.gate.survey(ctx, view, s.release, governing), governing.Policies, time.Now()
	}
	s.polled = time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state = s
	return nil
}

func (s state) outdated(governing teardown.Uninstall) bool {
	if s.plan == nil || !teardown.SamePolicies(s.under, governing.Policies) {
		return true
	}
	if len(s.plan.Blind) > 0 {
		return time.Since(s.surveyed) > blindSurveyEvery
	}
	// A new survey would miss what has lost its owner, and is yet to be deleted by the garbage collector.
	return time.Since(s.surveyed) > surveyEvery && !s.plan.Collecting()
}

// withRelease reads what never changes in an uninstall. A record that can't be read deletes nothing, so nothing waits.
func (t *tracker) withRelease(ctx context.Context, s state) (state, error) {
	if s.release != nil {
		return s, nil
	}
	release, err := t.gate.read(ctx, t.record, t.note)
	if err != nil {
		return s, err
	}
	s.namespace, err = t.gate.namespace(ctx, t.note.Namespace)
	s.release, s.deletes = release, map[object.Ref]bool{}
	for _, ref := range release.Deletes(t.gate.Inventory.Set().Kinds()) {
		s.deletes[ref] = true
	}
	return s, err
}

// read decodes a record. The release is empty if that is not possible, or if it is no longer the one that the note was made for.
func (g *Gate) read(ctx context.Context, record helm.Record, n note) (*helm.Release, error) {
	content, err := helm.ReadContent(ctx, g.Inventory.API(), record)
	if err != nil {
		return nil, err
	}
	release, err := g.decoding.decode(ctx, record, content)
	switch {
	case errors.Is(err, helm.ErrUnreadable):
		return &helm.Release{}, nil
	case err != nil:
		return nil, err
	case digest(release) != n.Objects || release.Name != helm.Name{Namespace: n.Namespace, Name: record.Release}:
		return &helm.Release{}, nil
	}
	return release, nil
}

func (g *Gate) namespace(ctx context.Context, name string) (*object.Object, error) {
	return g.Inventory.API().Get(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), object.NamespaceRef(name))
}

// superseded says that the release has a later record. A rollback leaves that of a failed uninstall at "uninstalling".
func (t *tracker) superseded(ctx context.Context) bool {
	if t.rolledBack || time.Since(t.historyRead) < historyEvery {
		return t.rolledBack
	}
	ctx, cancel := context.WithTimeout(ctx, observeEvery)
	defer cancel()
	history, _ := helm.ReadHistory(ctx, t.gate.Inventory.API(), t.record.Namespace, t.record.Release)
	latest, stored := history.Latest()
	t.rolledBack, t.historyRead = stored && latest.UID != t.record.UID, time.Now()
	return t.rolledBack
}

func (t *tracker) remember(wait teardown.Wait) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(wait.Dependents) > len(t.awaited.Dependents) {
		t.awaited = teardown.Wait{Dependents: wait.Dependents}
	}
}

// conclude gives the warnings for the first delete that passes after a wait, since Helm is silent while it waits.
// Each attempt at that delete gets them, because a client prints only the warnings of its last.
func (t *tracker) conclude(deleted object.Ref, last teardown.Verdict, timedOut bool) []string {
	s := t.current()
	governing := t.governing(s)
	// A delete that needn't wait may pass while others do.
	othersWait := s.plan != nil && s.plan.Underway() && !governing.Forecast(s.plan, time.Now()).Release
	calledOff := !last.Release && !timedOut && len(last.Dependents) > 0

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.toldWith == deleted {
		return []string{t.conclusion}
	}
	waited := timedOut || len(t.awaited.Dependents) > 0
	ended := !othersWait || calledOff || timedOut
	if t.conclusion != "" || !waited || !ended {
		return nil
	}
	took := time.Since(t.note.Since).Round(time.Second)
	reason, text := report.Released, fmt.Sprintf("waited %s for %s", took, describe(t.name(), t.awaited))
	note := fmt.Sprintf("the uninstall of Helm release %s goes on after %s", t.name(), took)
	switch {
	case timedOut:
		metrics.Timeouts.WithLabelValues("teardown").Inc()
		note = eventNote(t.name(), "timed out after "+took.String(), last.Wait)
		reason, text = report.HoldTimeout, fmt.Sprintf("timed out after %s, and goes on without %s", took, cmp.Or(describe(t.name(), last.Wait), "a look at its dependents"))
	case calledOff:
		text = fmt.Sprintf("was released after %s, and goes on without %s", took, describe(t.name(), last.Wait))
	case t.refusal != nil:
		text = fmt.Sprintf("could not wait for every dependent: %.400s", t.refusal)
	}
	t.conclusion, t.toldWith = fmt.Sprintf("the uninstall of Helm release %s %s", t.name(), text), deleted
	for _, p := range governing.Policies {
		t.gate.Events.OnPolicy(policykind.Teardown, p, t.name().String(), reason, note)
	}
	return []string{t.conclusion}
}

func (t *tracker) noteRefusal(o *object.Object, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused[o.UID] = true
	t.refusal = cmp.Or(t.refusal, err)
}
