package why

import (
	"context"
	"fmt"
	"strings"
	"time"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
)

// An explanation takes a hundred requests, so one that doesn't change is repeated less and less often.
const (
	shortestPause = time.Second
	longestPause  = 30 * time.Second
)

// pacer spaces looks out. Its zero value begins with the shortest pause.
type pacer struct{ pause time.Duration }

// wait returns after the next pause, or as soon as ended, a cheap question that it asks every second, is true.
func (p *pacer) wait(ctx context.Context, ended func() bool) error {
	p.pause = min(max(2*p.pause, shortestPause), longestPause)
	for waited := time.Duration(0); waited < p.pause; waited += shortestPause {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(shortestPause):
		}
		if ended() {
			break
		}
	}
	return ctx.Err()
}

// Watcher follows a deletion to its end.
type Watcher[T any] struct {
	// Show is called with the first answer, with each that differs from the one before, and with the last.
	Show func(T) error
	// Warn is told of a look that failed. The watch goes on, so that it outlasts a restart of the API server.
	Warn func(error)
}

// Gone is the explanation of an object that no longer exists.
func Gone(ref kube.Ref) Explanation {
	return Explanation{&diagnose.Report{Object: ref, Gone: true, Findings: []*diagnose.Finding{}, Fixes: []diagnose.Fix{}, BlindSpots: []kube.BlindSpot{}}}
}

// endOf returns a function that says whether an explained object has gone, or another has taken its name.
func endOf(ctx context.Context, c *kube.Reader, first Explanation) func() bool {
	kind, _ := c.Kind(first.Object.GroupKind())
	return func() bool {
		o, err := c.Get(ctx, kind, first.Object.Namespace, first.Object.Name)
		if err != nil {
			return kube.Absent(err) || c.Withdrawn(ctx, kind, err)
		}
		return first.UID != "" && o.UID != first.UID
	}
}

// explainAgain takes the reader of the first explanation, which still knows a kind whose CRD has gone, and a fresh one.
func explainAgain(ctx context.Context, c, fresh *kube.Reader, first Explanation, options diagnose.Options) (Explanation, error) {
	kind, _ := c.Kind(first.Object.GroupKind())
	report, err := diagnose.Explain(ctx, fresh, kind, first.Object.Namespace, first.Object.Name, options)
	if endOf(ctx, c, first)() {
		return Gone(first.Object), nil
	}
	return Explanation{report}, err
}

// listAgain also says whether nothing is stuck any more.
func listAgain(ctx context.Context, fresh *kube.Reader, first *List, options diagnose.Options) (list *List, done bool, err error) {
	list, err = ListStuck(ctx, fresh, first.scope, options)
	if kube.Absent(err) {
		return emptyList(first.scope), true, nil
	}
	// What was stuck may only have moved into a new blind spot.
	return list, err == nil && len(list.Items) == 0 && len(list.BlindSpots) <= len(first.BlindSpots), err
}

// Follow explains an object again and again until it has gone.
func Follow(ctx context.Context, c *kube.Reader, first Explanation, options diagnose.Options, w Watcher[Explanation]) error {
	return w.run(ctx, c, first, endOf(ctx, c, first), Explanation.state, func(fresh *kube.Reader) (Explanation, bool, error) {
		next, err := explainAgain(ctx, c, fresh, first, options)
		return next, err == nil && next.Gone, err
	})
}

// FollowList lists what is stuck again and again until nothing is.
func FollowList(ctx context.Context, c *kube.Reader, first *List, options diagnose.Options, w Watcher[*List]) error {
	if len(first.Items) == 0 {
		return w.Show(first)
	}
	return w.run(ctx, c, first, func() bool { return false }, (*List).state, func(fresh *kube.Reader) (*List, bool, error) {
		return listAgain(ctx, fresh, first, options)
	})
}

func (w Watcher[T]) run(ctx context.Context, c *kube.Reader, first T, ended func() bool, state func(T) string, look func(*kube.Reader) (T, bool, error)) error {
	if err := w.Show(first); err != nil {
		return err
	}
	shown, pace := state(first), pacer{}
	for {
		if err := pace.wait(ctx, ended); err != nil {
			return err
		}
		var answer T
		var done bool
		fresh, err := c.Again(ctx)
		if err == nil {
			answer, done, err = look(fresh)
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			w.Warn(err)
		case done:
			return w.Show(answer)
		case state(answer) != shown:
			if err := w.Show(answer); err != nil {
				return err
			}
			shown, pace = state(answer), pacer{}
		}
	}
}

func (e Explanation) state() string {
	return fmt.Sprint(e.TerminatingSince, diagnose.Outline(e.Findings...))
}

func (l *List) state() string {
	var b strings.Builder
	for _, item := range l.Items {
		fmt.Fprintln(&b, item.Object, item.Finalizers)
	}
	for _, cause := range l.Causes {
		b.WriteString(diagnose.Outline(cause.Finding))
	}
	return b.String()
}
