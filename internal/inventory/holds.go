package inventory

import (
	"context"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// FirstPass is how long after a namespace's deletion the namespace controller begins to empty it.
	// An operator may add its finalizer until then, so an earlier survey proves nothing.
	FirstPass = 5 * time.Second
	// One list of a kind serves the reviews of one collection delete.
	siblingMemory = time.Second
	// needsBudget bounds the reads that tell what one namespace's dependents need.
	needsBudget = 20 * time.Second
)

// verdicts remembers where each held namespace stands, for the answers of the hold webhook.
type verdicts struct {
	recent, lockouts, siblings *cache.Expiring
	// surveying admits one survey for a review at a time.
	surveying chan struct{}
}

func newVerdicts() verdicts {
	return verdicts{recent: cache.NewExpiring(), lockouts: cache.NewExpiring(), siblings: cache.NewExpiring(), surveying: make(chan struct{}, 1)}
}

// verdictKey has the leader's count of what is held back, so that every replica looks again when that changes.
type verdictKey struct {
	namespace types.UID
	heldBack  string
}

func keyOf(t teardown.Teardown) verdictKey {
	return verdictKey{t.Namespace.UID, t.Namespace.Annotations[v1alpha1.AnnotationHeldBack]}
}

type rememberedVerdict struct {
	teardown.Verdict
	teardown teardown.Teardown
	// early says that the survey came before the first pass.
	early bool
	// unused says that the verdict is kept until a review has used it, and from then on for Timers.VerdictMemory.
	unused bool
}

// HeldBackCount is the value that a verdict gives the namespace's annotation.
func HeldBackCount(v teardown.Verdict) string { return strconv.Itoa(len(v.HeldBack())) }

// RememberVerdict notes, for some time, what the leader's survey of a namespace has found.
func (inv *Inventory) RememberVerdict(t teardown.Teardown, v teardown.Verdict, lasting time.Duration) {
	for _, key := range []verdictKey{keyOf(t), {t.Namespace.UID, HeldBackCount(v)}} {
		inv.verdicts.recent.Set(key, rememberedVerdict{Verdict: v, teardown: t}, lasting)
	}
}

func (inv *Inventory) recallVerdict(t teardown.Teardown) (rememberedVerdict, bool) {
	value, _ := inv.verdicts.recent.Get(keyOf(t))
	remembered, ok := value.(rememberedVerdict)
	return remembered, ok && remembered.teardown.SamePolicies(t)
}

// Held says whether an object is held in its terminating namespace, and gives the text for that.
// If that can't be found out before the view's context ends, it is held: a refusal costs only a retry.
//
// A replica that doesn't lead goes by the policies' status where that is enough. Otherwise it makes
// a survey of its own, so the hold also ends where the leader can't label the namespace.
func (v *View) Held(t teardown.Teardown, o *object.Object) (explanation string, held bool) {
	if !t.Holding() || !t.MayHold(o) || time.Now().After(t.End()) {
		return "", false
	}
	verdict, known := v.inv.recallVerdict(t)
	if !known {
		if reported := t.Reported(o.Kind); reported != "" && time.Now().Before(t.Deadline()) {
			return reported, true
		}
		v.awaitSurvey(t)
		verdict, known = v.inv.recallVerdict(t)
	}
	if known && verdict.unused {
		verdict.unused = false
		v.inv.verdicts.recent.Set(keyOf(t), verdict, v.inv.Timers.VerdictMemory)
	}
	why := verdict.Holds(o, time.Now())
	unconfirmed := !known || (verdict.early && t.Lists(o))
	return t.Explain(why.Wait()), len(why.Reasons) > 0 || unconfirmed
}

// Skips says whether a collection delete should pass over a held object, rather than be refused.
func (v *View) Skips(t teardown.Teardown, o *object.Object) bool {
	verdict, known := v.inv.recallVerdict(t)
	if !known {
		// Passing over a Pod keeps the namespace controller from going on to the other kinds.
		return o.Kind == object.KindPod
	}
	if verdict.HoldsAll(o.Kind) {
		return false
	}
	others, err := v.siblings(t.Namespace, o.Kind)
	if err != nil {
		// A Pod that is passed over for good would stop the whole deletion.
		return o.Kind != object.KindPod
	}
	return verdict.Skips(o, others, time.Now())
}

func (v *View) siblings(namespace *object.Object, kind schema.GroupKind) ([]*object.Object, error) {
	key := object.Mark{Ref: object.Ref{Kind: kind}, UID: namespace.UID}
	if listed, ok := v.inv.verdicts.siblings.Get(key); ok {
		return listed.([]*object.Object), nil
	}
	objects, err := v.liveWorld().List(kind, namespace.Name)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		o.Annotations = nil
	}
	v.inv.verdicts.siblings.Set(key, objects, siblingMemory)
	return objects, nil
}

// awaitSurvey has a verdict made. One that comes too late for this review serves the next.
func (v *View) awaitSurvey(t teardown.Teardown) {
	select {
	case v.inv.verdicts.surveying <- struct{}{}:
	case <-v.ctx.Done():
		return
	}
	done := make(chan struct{})
	go func() {
		defer func() { <-v.inv.verdicts.surveying; close(done) }()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(v.ctx), time.Minute)
		defer cancel()
		if _, known := v.inv.recallVerdict(t); !known {
			v.WithContext(ctx).surveyForReview(t)
		}
	}()
	select {
	case <-done:
	case <-v.ctx.Done():
	}
}

func (v *View) surveyForReview(t teardown.Teardown) {
	began := time.Now()
	surveys, kinds, err := v.inv.Survey(v.ctx, []SurveyRequest{{Teardown: t}})
	if err != nil {
		return
	}
	survey := v.Examine(t, surveys[0], kinds, began)
	remembered := rememberedVerdict{Verdict: t.Judge(survey, time.Now()), teardown: t}
	// The review may be over by now, and the namespace controller may come back only after minutes.
	lasting := time.Until(t.End())
	switch firstPass := t.Namespace.Deleted.Add(FirstPass); {
	case began.Before(firstPass):
		remembered.early, lasting = true, max(time.Until(firstPass), siblingMemory)
	case remembered.Unknown != nil:
		lasting = FirstPass
	case !remembered.Release:
		remembered.unused = true
	}
	v.inv.verdicts.recent.Set(keyOf(t), remembered, lasting)
}

// Examine adds to a survey, by live reads, all else that a verdict rests on.
// It keeps the needs that the survey has, unless they were not found in full.
func (v *View) Examine(t teardown.Teardown, survey teardown.Survey, kinds object.Kinds, now time.Time) teardown.Survey {
	ctx, cancel := context.WithTimeout(v.ctx, needsBudget)
	defer cancel()
	bounded := v.WithContext(ctx)
	if survey.Needs == nil || survey.Needs.Err != nil {
		survey.Needs = t.FindNeeds(ctx, survey.Objects, bounded.Graph(now))
	}
	survey.Protected = t.FindProtected(survey.Objects, bounded.liveWorld(), now)
	v.inv.findLockedOut(v.ctx, t, &survey, kinds, now)
	return survey
}

// ForecastHold says what a namespace with those contents holds, why and for which dependents. For
// a namespace whose deletion has not begun, it says what would be held if that began now.
func (v *View) ForecastHold(namespace *object.Object, contents teardown.Survey, operators graph.Operators, now time.Time) teardown.Verdict {
	supposed := *namespace
	if !supposed.Terminating() {
		supposed.Deleted = now
	}
	t := v.Set.Teardown.ForNamespace(&supposed)
	if !t.Holding() && namespace.Terminating() {
		return teardown.Verdict{Release: true}
	}
	g := v.ForecastGraph(now)
	g.Operators = operators
	contents.Needs = t.FindNeeds(v.ctx, contents.Objects, g)
	contents.Protected = t.FindProtected(contents.Objects, supposing{cachedWorld{v.liveWorld()}, &supposed}, now)
	return t.Judge(contents, now)
}
