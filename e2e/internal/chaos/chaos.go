// Package chaos plays random operations against two replicas of Belay while it
// kills them, changes their policies and rights, restarts the API server and injects faults. Then it judges the
// outcome from what it asked for and what the API server's watches showed.
// It knows the documented rules and keys, and none of Belay's decisions.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/seeded"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/internal/timers"
)

// Options sets the size of a run. It goes on until it has reached every number.
type Options struct {
	// Seed fixes the operations, faults and victims that are drawn, but not how they interleave.
	Seed                                 uint64
	Operations, Kills, APIServerRestarts int
	// Race runs Belay with the race detector.
	Race bool
	// Timers, if set, replaces Belay's own.
	Timers *timers.Timers
	// Progress receives a line now and then.
	Progress io.Writer
}

// Run starts a control plane, plays a run on it and stops it. The logs stay unless the run passed.
func Run(ctx context.Context, options Options) (report *Report, err error) {
	began := time.Now()
	audit, err := newAuditLog()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, audit.remove()) }()
	// Without its cache the API server resumes a watch from any revision, also after a restart, so the checker misses nothing.
	p, err := plane.Start(ctx, plane.Options{APIServerFlags: append(audit.flags(), "--watch-cache=false", "--etcd-compaction-interval=0")})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err == nil && report.Passed() && os.Getenv("BELAY_E2E_LOGS") == "" {
			err = p.Remove()
			return
		}
		_, _ = fmt.Fprintf(options.Progress, "The logs and the history are in %s\n", p.Dir)
		err = errors.Join(err, p.Stop())
	}()
	s, err := service.Start(ctx, p.Cluster, p.Dir, service.Options{Replicas: 2, Proxy: true, Race: options.Race, Timers: options.Timers, Flags: []string{"--log-level=debug"}})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	r := &run{Options: options, plane: p, service: s, audit: audit, report: &Report{Seed: options.Seed}}
	if err := r.play(ctx); err != nil {
		return nil, err
	}
	r.report.Duration = time.Since(began)
	return r.report, s.DataRaces()
}

type run struct {
	Options
	plane   *plane.Plane
	service *service.Service
	audit   auditLog
	report  *Report
	disks   *diskUsers
}

func (r *run) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(r.Seed, stream)) }

func (r *run) sayf(format string, args ...any) { _, _ = fmt.Fprintf(r.Progress, format+"\n", args...) }

func (r *run) play(ctx context.Context) (err error) {
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()

	if err := applyPolicies(ctx, r.plane.Cluster); err != nil {
		return err
	}
	journal, err := startJournal(ctx, r.plane.Cluster, &background)
	if err != nil {
		return err
	}
	users, err := newUsers(ctx, r.plane.Cluster, r.random(1))
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.plane.Dir, "history.log"), chronicle(users.history, journal.snapshot()), 0o644))
	}()
	if r.disks, err = newDiskUsers(ctx, r.plane.Cluster, r.random(5), users.history, &background); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.disks.removeFolders()) }()
	killer, err := newKiller(r.plane, r.service, r.random(2))
	if err != nil {
		return err
	}
	admin := &admin{cluster: r.plane.Cluster, replicas: r.service.Replicas, random: r.random(4), history: users.history, done: map[string]int{}}
	background.Go(func() { killer.supervise(ctx) })
	background.Go(func() { admin.approve(ctx) })
	if err := r.storm(ctx, users, admin, killer); err != nil {
		return err
	}

	r.sayf("The faults have ended; waiting for the cluster to settle")
	verdict, err := r.settle(ctx, users, journal)
	if err != nil {
		return err
	}
	r.report.Verdict, r.report.Exits = verdict, int(killer.exits.Load())
	r.report.Panics, err = killer.panics()
	return err
}

// storm runs the users, the admin, the killer and the faults together.
func (r *run) storm(ctx context.Context, users *users, admin *admin, killer *killer) error {
	storming, calm := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer calm()
	var usersErr, adminErr error
	workers.Go(func() { adminErr = admin.work(ctx, storming); calm() })
	workers.Go(func() { usersErr = users.work(storming); calm() })
	workers.Go(func() { r.disks.work(storming) })
	workers.Go(func() { r.report.Faults = injectFaults(storming, r.service.Proxy, r.random(3)) })

	for report := r.report; report.Kills < r.Kills || int(users.accepted.Load()) < r.Operations || report.APIServerRestarts < r.APIServerRestarts; {
		// The kills keep pace with the operations, or a slow machine would do little but start replicas.
		for int(users.accepted.Load())*r.Kills < r.Operations*min(report.Kills, r.Kills) && storming.Err() == nil {
			seeded.Pause(storming, 100*time.Millisecond)
		}
		if err := killer.strike(storming, report); err != nil {
			calm()
			workers.Wait()
			return errors.Join(usersErr, adminErr, err)
		}
		if report.APIServerRestarts < r.APIServerRestarts && report.Kills*(r.APIServerRestarts+1) >= r.Kills*(report.APIServerRestarts+1) {
			if err := r.plane.RestartAPIServer(ctx); err != nil {
				return err
			}
			report.APIServerRestarts++
		}
		r.sayf("%d operations, %d kills, %d restarts of the API server", users.accepted.Load(), report.Kills, report.APIServerRestarts)
	}
	calm()
	workers.Wait()
	r.report.Operations, r.report.Refused, r.report.Upsets = users.done, users.refused, admin.done
	maps.Copy(r.report.Operations, r.disks.done)
	return errors.Join(usersErr, adminErr)
}

// A prune takes 30 seconds after an election, and the collector backs off for as long as it was refused.
const settleLimit = 4 * time.Minute

// settle judges the cluster again and again, until nothing is left to wait for or the time is up.
func (r *run) settle(ctx context.Context, users *users, journal *journal) (Verdict, error) {
	for deadline := time.Now().Add(settleLimit); seeded.Pause(ctx, 2*time.Second); {
		late := time.Now().After(deadline)
		verdict, err := r.inspect(ctx, users, journal, late)
		r.disks.finishRestores(ctx)
		verdict.judgeDisks(r.disks.snapshot(), fileExists)
		if late || err == nil && verdict.settled() {
			return verdict, err
		}
	}
	return Verdict{}, ctx.Err()
}

func (r *run) inspect(ctx context.Context, users *users, journal *journal, final bool) (Verdict, error) {
	if err := finalizeAll(ctx, users.cluster); err != nil {
		return Verdict{}, err
	}
	// Asking Belay is costly, and pointless while something is still going.
	changes := journal.snapshot()
	unasked, err := r.audit.unasked()
	if err != nil {
		return Verdict{}, err
	}
	users.history.unasked = unasked
	if verdict := judge(users.history, changes, nil); !final && len(verdict.Stuck)+len(verdict.Unstamped) > 0 {
		return verdict, nil
	}
	reported, err := reportedOrphans(ctx, r.plane.Cluster)
	if err != nil {
		return Verdict{}, err
	}
	if err := journal.confirm(ctx, changes); err != nil {
		return Verdict{}, err
	}
	return judge(users.history, changes, reported), nil
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
