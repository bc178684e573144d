// Command bench measures Belay on local control planes. Each measure runs its
// subject and its baselines in turn, checks that the work was really done, and
// prints medians with an interval. It needs Linux, and a machine with nothing else to do.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/tools/release"
)

type measure struct {
	name, about string
	run         func(*bench, context.Context, *report) error
	// idle measures mostly wait, and run beside the untimed ones, which count. Any other has the machine to itself.
	idle, untimed bool
	// crds is the number of extra CRDs on its plane.
	crds int
	// unthrottled raises the controller manager's rate limit.
	unthrottled bool
	// guarded has the guardrails enforce.
	guarded bool
}

var measures = []measure{
	{name: "collector", about: "the garbage collector at its default rate limit", run: (*bench).collector, idle: true},
	{name: "teardown", about: "one namespace: with no dependent, and with a slow one", run: (*bench).teardown, idle: true},
	{name: "held", about: "requests for 50 held namespaces at rest", run: (*bench).held, idle: true},
	{name: "requests", about: "API requests of cascades, of admissions and at rest", run: (*bench).requests, untimed: true},
	{name: "memory", about: "anonymous memory: idle, beside unrelated Secrets, with 100,000 children; admission while a policy changes", run: (*bench).memory},
	{name: "cascade", about: "1,000 children: Belay, a bare client, the unthrottled collector, collection deletes", run: (*bench).cascade, unthrottled: true},
	{name: "guarded-cascade", about: "the same under the guardrails", run: (*bench).cascade, unthrottled: true, guarded: true},
	{name: "admission", about: "stamping against a fixed patch: CPU, and latency through the API server", run: (*bench).admission},
	{name: "unrelated", about: "writes that don't concern Belay, with 50 policies", run: (*bench).unrelated},
	{name: "scale", about: "10,000 children, and 1,000 owners of 10, against a bare client", run: (*bench).scale},
	{name: "fairness", about: "what others see during a cascade of 10,000", run: (*bench).fairness},
	{name: "shapes", about: "shared children, slow children and chains, at two sizes", run: (*bench).shapes},
	{name: "protection", about: "a delete that a ProtectionPolicy allows, with 10,000 dependents", run: (*bench).protection},
	{name: "uninstall", about: "helm uninstall under the guardrails", run: (*bench).uninstall, guarded: true},
	{name: "scan", about: "belay scan, plan and why with 200 CRDs and 50,000 objects, live and from a snapshot", run: (*bench).scan, crds: crowdCRDs},
	{name: "rest", about: "the guardrails in that cluster: memory, CPU to start, requests", run: (*bench).atRest, crds: crowdCRDs, guarded: true},
	{name: "everyday", about: "writes and deletes there that nothing objects to", run: (*bench).everydayRequests, crds: crowdCRDs, guarded: true},
	{name: "growth", about: "the guardrails with ten times the objects", run: (*bench).growth, crds: crowdCRDs, guarded: true},
	{name: "volumes", about: "10,000 kept volumes: memory and requests", run: (*bench).volumes, unthrottled: true},
	{name: "namespaces", about: "200 namespaces at once, with 100 CRDs", run: (*bench).namespaces, crds: 100, unthrottled: true},
	{name: "guarded-namespaces", about: "the same under the guardrails", run: (*bench).namespaces, crds: 100, unthrottled: true, guarded: true},
}

// settings are the same for every measure.
type settings struct {
	runs, shrink int
	profiles     string
	// collected is the default collector's time, if that was measured.
	collected series
}

// size scales a workload down for a trial.
func (s *settings) size(full int) int { return max(1, full/s.shrink) }

func main() {
	s := &settings{}
	flag.IntVar(&s.runs, "runs", 5, "runs of each subject and each baseline")
	flag.IntVar(&s.shrink, "shrink", 1, "divide the workloads by this, for a trial")
	flag.StringVar(&s.profiles, "profiles", "", "folder for profiles of Belay and the API server; taking them slows the runs")
	fixed := flag.String(fixedPatchFlag, "", "serve the baseline webhook that this folder describes (the admission measure does this)")
	flag.Usage = usage
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *fixed != "" {
		err = serveFixedPatch(ctx, *fixed)
	} else {
		err = s.run(ctx, flag.Args())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: bench [flags] [measure ...]\n\nMeasures (the default is all):")
	for _, m := range measures {
		fmt.Fprintf(os.Stderr, "  %-19s %s\n", m.name, m.about)
	}
	fmt.Fprintln(os.Stderr, "\nFlags:")
	flag.PrintDefaults()
}

func (s *settings) run(ctx context.Context, names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(measures, func(m measure) bool { return m.name == name }) {
			return fmt.Errorf("there is no measure %q; -help lists them", name)
		}
	}
	switch {
	case s.runs < 1 || s.shrink < 1:
		return errors.New("-runs and -shrink must be at least 1")
	case runtime.GOOS != "linux":
		return errors.New("the benchmarks read /proc, so they need Linux")
	}
	if err := buildRelease(ctx); err != nil {
		return err
	}
	fmt.Printf("%s, %d cores, %s. Each figure is a median, with its 90%% interval and the number of its runs.\n", processor(), runtime.NumCPU(), runtime.Version())
	if s.shrink > 1 {
		fmt.Printf("A trial: every workload is 1/%d of its stated size.\n", s.shrink)
	}

	var background errgroup.Group
	var errs []error
	for _, m := range measures {
		if len(names) > 0 && !slices.Contains(names, m.name) || ctx.Err() != nil {
			continue
		}
		if m.idle {
			background.Go(func() error { return s.take(ctx, m) })
			continue
		}
		if !m.untimed {
			_ = background.Wait()
		}
		errs = append(errs, s.take(ctx, m))
	}
	return errors.Join(append(errs, background.Wait(), ctx.Err())...)
}

// take runs a measure on a plane of its own, and prints what it found even if it failed.
func (s *settings) take(ctx context.Context, m measure) error {
	began, r := time.Now(), &report{}
	b, err := startBench(ctx, s, m)
	if err != nil {
		return fmt.Errorf("%s: %w", m.name, err)
	}
	err = m.run(b, ctx, r)
	r.print(fmt.Sprintf("%s: %s (Kubernetes %s, %s)", m.name, m.about, b.version, time.Since(began).Round(time.Second)))
	b.belay.Close()
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w (the logs are in %s)", m.name, err, b.Dir), b.Stop())
	}
	return b.Remove()
}

// buildRelease has the planes run the binary that ships, which is smaller than one linked with cgo.
func buildRelease(ctx context.Context) error {
	if os.Getenv("BELAY_BIN") != "" {
		return nil
	}
	root, err := programs.Root()
	if err != nil {
		return err
	}
	source, err := release.Describe(ctx, root, "")
	if err != nil {
		return err
	}
	binary, err := source.Build(ctx, release.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH})
	if err != nil {
		return err
	}
	return os.Setenv("BELAY_BIN", binary.Path)
}
