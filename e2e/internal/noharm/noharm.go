// Package noharm plays the same random deletions on two control planes, one without Belay and one
// with it. Whatever goes on the first must go on the second too, within a bound, and whatever
// stays on the first must stay, an OwnershipPolicy's children aside.
// It knows the policies' fields and the documented keys, and none of Belay's decisions.
package noharm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/seeded"
	"belay.dev/belay/e2e/internal/service"
)

// DefaultBound covers the longest wait that Belay may add here, a minute for an operator that is refused,
// and the minute for which the namespace controller may back off. It is far below the policies' default timeout.
const DefaultBound = 3 * time.Minute

// Options sets the size of a run.
type Options struct {
	// Seed fixes the stories and the moments of their deletions.
	Seed uint64
	// Stories is how many are played. The default is just enough for each trait to lead one.
	Stories int
	// Bound is how much later than without Belay an object may go.
	Bound time.Duration
	// Race runs Belay with the race detector.
	Race bool
	// Progress receives a line now and then.
	Progress io.Writer
}

// Run starts two control planes, plays a run on them and stops them. The logs stay unless the run passed.
func Run(ctx context.Context, options Options) (report *Report, err error) {
	began := time.Now()
	var planes []*plane.Plane
	defer func() {
		keep := err != nil || !report.Passed() || os.Getenv("BELAY_E2E_LOGS") != ""
		for i, p := range planes {
			if !keep {
				err = errors.Join(err, p.Remove())
				continue
			}
			_, _ = fmt.Fprintf(options.Progress, "The logs %s Belay are in %s\n", []string{"without", "with"}[i], p.Dir)
			err = errors.Join(err, p.Stop())
		}
	}()
	for range 2 {
		p, err := plane.Start(ctx, plane.Options{})
		if err != nil {
			return nil, err
		}
		planes = append(planes, p)
	}
	belay, err := service.Start(ctx, planes[1].Cluster, planes[1].Dir, service.Options{Race: options.Race, Flags: []string{"--log-level=debug"}})
	if err != nil {
		return nil, err
	}
	defer belay.Close()

	r := &run{Options: options, without: &world{Plane: planes[0]}, with: &world{Plane: planes[1], hasBelay: true}}
	if report, err = r.play(ctx); err != nil {
		return nil, err
	}
	if replica := belay.Replicas[0]; replica.Crashed() {
		return nil, fmt.Errorf("belay ended by itself; see %s", replica.Log)
	}
	report.Duration = time.Since(began)
	return report, belay.DataRaces()
}

type run struct {
	Options
	without, with *world
}

func (r *run) sayf(format string, args ...any) { _, _ = fmt.Fprintf(r.Progress, format+"\n", args...) }

// onBoth does the same to both worlds at once.
func (r *run) onBoth(ctx context.Context, step func(*world, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range []*world{r.without, r.with} {
		group.Go(func() error { return step(w, ctx) })
	}
	return group.Wait()
}

func (r *run) play(ctx context.Context) (*Report, error) {
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()

	random := rand.New(rand.NewPCG(r.Seed, 0))
	r.with.files = append(drawFiles(random, optionalFiles), teardownHelm, guardrails)
	stories := drawStories(random, r.Stories, r.with.files)
	r.sayf("Setting up %d stories on both control planes, with the shipped files %s", len(stories), strings.Join(r.with.files, ", "))
	// The rules and the broken APIs arrive once the children are stamped, since that is when they can hurt.
	for _, step := range []func(*world, context.Context) error{
		(*world).prepare,
		func(w *world, ctx context.Context) error { return w.populate(ctx, stories) },
		(*world).breakThings,
		(*world).takeCensus,
	} {
		if err := r.onBoth(ctx, step); err != nil {
			return nil, err
		}
	}

	r.sayf("Deleting")
	for _, w := range []*world{r.without, r.with} {
		for _, s := range w.stages {
			s.start(ctx, &background)
		}
	}
	for end := time.Now().Add(lastDeletion + time.Duration(random.Int64N(int64(10*time.Second)))); time.Now().Before(end) && seeded.Pause(ctx, censusEvery); {
		if err := r.onBoth(ctx, (*world).noteDepartures); err != nil {
			return nil, err
		}
	}
	if err := r.onBoth(ctx, (*world).endOutages); err != nil {
		return nil, err
	}
	return r.watch(ctx, stories)
}

// A run lasts for this long after the outages, and after the last object has gone without Belay.
// Kubernetes' controllers back off during an outage, so a quiet moment right after one means little.
const leastAfterOutages, leastQuiet = 45 * time.Second, 15 * time.Second

// watch compares the worlds until nothing more goes without Belay, and Belay has caught up or run out of time.
func (r *run) watch(ctx context.Context, stories []*story) (*Report, error) {
	for began, round := time.Now(), 0; seeded.Pause(ctx, censusEvery); round++ {
		if err := r.onBoth(ctx, (*world).noteDepartures); err != nil {
			return nil, err
		}
		now := time.Now()
		c := compare(r.without.census, r.with.census, r.Bound, now)
		quiet := now.Sub(began) > leastAfterOutages && now.Sub(c.lastDeparture) > leastQuiet
		// A story that Belay has delayed may still be about to apply its objects again.
		played := now.Sub(began) > r.Bound || !slices.ContainsFunc(r.with.stages, func(s *stage) bool { return !s.played.Load() })
		if c.awaited == 0 && quiet && played {
			return r.report(stories, c)
		}
		if round%10 == 0 {
			r.sayf("%d objects have gone without Belay; %d of them are still there with it", c.compared, c.awaited+len(c.stuck))
		}
	}
	return nil, ctx.Err()
}
