package why

import (
	"context"
	"fmt"
	"strings"
	"time"

	"belay.dev/belay/internal/kube"
)

// An explanation takes a hundred requests, so one that doesn't change is repeated less and less often.
const (
	shortestPause = time.Second
	longestPause  = 30 * time.Second
)

// Watcher follows a deletion to its end.
type Watcher[T any] struct {
	// Show is called with the first answer, with each that differs from the one before, and with the last.
	Show func(T) error
	// Warn is told of a look that failed. The watch goes on, so that it outlasts a restart of the API server.
	Warn func(error)
}

// Follow explains an object again and again until it has gone, or another has taken its name.
func Follow(ctx context.Context, c *kube.Reader, first *Report, options Options, w Watcher[*Report]) error {
	ref := first.Object
	kind, _ := c.Kind(ref.GroupKind())
	last := &Report{Object: ref, Gone: true, Findings: []*Finding{}, Fixes: []Fix{}, BlindSpots: []kube.BlindSpot{}}
	ended := func() bool {
		o, err := c.Get(ctx, kind, ref.Namespace, ref.Name)
		return kube.Absent(err) || c.Withdrawn(ctx, kind, err) || err == nil && first.uid != "" && o.UID != first.uid
	}
	return w.run(ctx, c, first, ended, (*Report).state, func(c *kube.Reader) (*Report, bool, error) {
		report, err := Explain(ctx, c, kind, ref.Namespace, ref.Name, options)
		if ended() {
			return last, true, nil
		}
		return report, false, err
	})
}

// FollowList lists what is stuck again and again until nothing is.
func FollowList(ctx context.Context, c *kube.Reader, first *List, options Options, w Watcher[*List]) error {
	if len(first.Items) == 0 {
		return w.Show(first)
	}
	return w.run(ctx, c, first, func() bool { return false }, (*List).state, func(c *kube.Reader) (*List, bool, error) {
		list, err := ListStuck(ctx, c, first.scope, options)
		if kube.Absent(err) {
			return &List{Items: []Stuck{}, BlindSpots: []kube.BlindSpot{}, scope: first.scope}, true, nil
		}
		// What was stuck may only have moved into a new blind spot.
		return list, err == nil && len(list.Items) == 0 && len(list.BlindSpots) <= len(first.BlindSpots), err
	})
}

// run asks the cheap question, ended, every second, and takes a whole look only after a pause or at the end.
func (w Watcher[T]) run(ctx context.Context, c *kube.Reader, first T, ended func() bool, state func(T) string, look func(*kube.Reader) (T, bool, error)) error {
	if err := w.Show(first); err != nil {
		return err
	}
	tick := time.NewTicker(shortestPause)
	defer tick.Stop()
	shown, pause, looked := state(first), shortestPause, time.Now()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
		if time.Since(looked) < pause && !ended() {
			continue
		}
		var answer T
		var done bool
		fresh, err := c.Again(ctx)
		if err == nil {
			answer, done, err = look(fresh)
		}
		looked, pause = time.Now(), min(2*pause, longestPause)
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
			shown, pause = state(answer), shortestPause
		}
	}
}

func (r *Report) state() string { return fmt.Sprint(r.TerminatingSince, outline(r.Findings)) }

func (l *List) state() string {
	var b strings.Builder
	for _, item := range l.Items {
		fmt.Fprintln(&b, item.Object, item.Finalizers)
	}
	for _, cause := range l.Causes {
		b.WriteString(outline([]*Finding{cause.Finding}))
	}
	return b.String()
}

// outline describes findings without the words that change by themselves, such as ages.
func outline(findings []*Finding) string {
	var b strings.Builder
	for _, f := range findings {
		fmt.Fprint(&b, "(", f.Cause, f.Objects, outline(f.Because), ")")
		if f.Cause == causeStatus || f.Cause == causeFinalizer {
			b.WriteString(f.Summary)
		}
	}
	return b.String()
}
