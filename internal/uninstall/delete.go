package uninstall

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/waiting"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

// Delete is a request to delete an object that Helm has installed.
type Delete struct {
	Object      *object.Object
	User        User
	Propagation metav1.DeletionPropagation
	// Again says that the request has just been through another call, which may have failed. It is not held a second time.
	Again bool
	// AnswerBy is when the API server gives up on the answer.
	AnswerBy time.Time
}

// Delete lets a delete pass at once, unless it is part of an uninstall that was refused or has to wait.
func (g *Gate) Delete(ctx context.Context, view *inventory.View, request Delete) (Answer, error) {
	record, found, err := g.recordFor(ctx, view, request)
	if !found {
		return Answer{}, err
	}
	n, waits := g.waitingNote(record)
	if n.refuses(request.User.Username, time.Now()) {
		return refusalOf(record, n), nil
	}
	if !waits || !slices.Contains(n.Users, request.User.Username) {
		return Answer{}, nil
	}
	a := &attempt{Delete: request, tracker: g.track(record, n)}
	outcome := g.Room.Wait(ctx, waiting.Request{
		User: request.User.Username, Since: n.Since, Deadline: n.Deadline, Standing: request.Again, AnswerBy: request.AnswerBy,
	}, a.over)
	if outcome.RetryAfter > 0 {
		return Answer{Refusal: a.tracker.explainWait(a.verdict.Wait), RetryAfter: outcome.RetryAfter}, nil
	}
	if request.Again {
		// Only another replica may know of the wait. Most uninstalls are over in a moment, and have had none.
		return Answer{Waited: time.Since(n.Since) > pollEvery}, nil
	}
	return Answer{Warnings: a.tracker.conclude(request.Object.Ref, a.verdict, outcome.TimedOut || a.verdict.TimedOut), Waited: a.waited}, nil
}

// attempt is one of Helm's requests, while it waits.
type attempt struct {
	Delete
	tracker *tracker
	// verdict is what over has last found.
	verdict teardown.Verdict
	// waited says that over has found something to wait for.
	waited bool
}

// over says whether the delete may pass. If not, it makes the deletes that are due.
func (a *attempt) over(ctx context.Context) bool {
	state, err := a.tracker.look(ctx)
	if err != nil {
		logr.FromContextOrDiscard(a.tracker.gate.ctx).V(1).Info("A Helm uninstall waits for a read", "record", a.tracker.record.String(), "error", err.Error())
		calledOff, _ := a.calledOff(ctx)
		return calledOff
	}
	if !state.deletes[a.Object.Ref] {
		return true
	}
	a.verdict = a.tracker.governing(state).Judge(state.plan, a.Object, time.Now())
	if a.Again && !a.verdict.Release {
		// Another replica may just have let this request pass, on newer reads. To send it back would cost Helm a long pause.
		if fresh, err := a.tracker.lookAfresh(ctx); err == nil {
			a.verdict = a.tracker.governing(fresh).Judge(fresh.plan, a.Object, time.Now())
		}
	}
	if a.verdict.Release {
		return true
	}
	// This read also confirms, just before any delete, that the uninstall is still going on.
	if calledOff, err := a.calledOff(ctx); calledOff || err != nil {
		return calledOff
	}
	a.waited = true
	a.tracker.remember(a.verdict.Wait)
	refusedAny := a.tracker.deleteAhead(ctx, a.verdict, a.User, a.Propagation)
	// A delete that is refused leaves less to wait for, and a request without a seat is asked only once.
	return refusedAny && a.over(ctx)
}

// calledOff says that the record has gone or was released by hand. Either ends the wait.
func (a *attempt) calledOff(ctx context.Context) (bool, error) {
	was := a.tracker.record
	live, err := a.tracker.gate.Inventory.API().Get(ctx, helm.StorageResource(was.Kind), was.Ref)
	if live == nil {
		return err == nil, err
	}
	record, ok := helm.RecordOf(live)
	if !ok || record.UID != was.UID {
		return true, nil
	}
	return record.Status != helm.Uninstalling || released(record), nil
}
