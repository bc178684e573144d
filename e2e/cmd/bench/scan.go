package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"belay.dev/belay/e2e/internal/programs"
)

// reading is a command that only reads, with what each of its runs took.
type reading struct {
	args       []string
	time, peak series
}

// scan times the reading commands on the crowd and on a snapshot of it, and one kubectl get of every kind. Belay doesn't run.
func (b *bench) scan(ctx context.Context, r *report) error {
	snapshot := filepath.Join(b.Dir, "snapshot.yaml")
	if err := b.createCrowd(ctx); err != nil {
		return err
	}
	// No operator runs, so this stays terminating.
	stuck := extraKind(0).New(b.homes[0], "object-0")
	if err := b.Client.Delete(ctx, stuck); err != nil {
		return err
	}
	if err := b.saveSnapshot(ctx, snapshot); err != nil {
		return err
	}
	var live, saved []*reading
	for _, args := range [][]string{{"scan", "-A"}, {"plan", "ns/" + b.homes[0]}, {"why", stuck.GetKind() + "/" + stuck.GetName(), "-n", b.homes[0]}} {
		live = append(live, &reading{args: args})
		saved = append(saved, &reading{args: append(slices.Clone(args), "--from", snapshot)})
	}
	var steps []step
	for _, command := range slices.Concat(live, saved) {
		steps = append(steps, b.quiet, b.read(command))
	}
	var gets series
	err := b.repeat(ctx, append(steps, b.quiet, b.getEverything(&gets))...)
	r.readings("", live)
	r.readings(" --from", saved)
	r.figure("kubectl get -A of every kind", gets, "s", target{})
	r.ratio("belay scan / kubectl", live[0].time, gets, under(1))
	return err
}

func (b *bench) saveSnapshot(ctx context.Context, path string) error {
	belay, err := programs.Belay(ctx)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = b.commandTo(ctx, file, belay, "snapshot")
	return errors.Join(err, file.Close())
}

// readings compares each command with the first, which is scan.
func (r *report) readings(suffix string, commands []*reading) {
	for i, command := range commands {
		r.figure("belay "+command.args[0]+suffix, command.time, "s", target{})
		r.figure("  its peak memory", command.peak, "MiB", atMost(200))
		if i > 0 {
			r.ratio("  against scan", command.time, commands[0].time, atMost(1))
		}
	}
}

func (b *bench) read(command *reading) step {
	return func(ctx context.Context) error {
		took, err := timed(func() error {
			ended, err := b.cli(ctx, command.args...)
			if err == nil {
				command.peak.add(peakMiB(ended))
			}
			return err
		})
		command.time.add(took)
		return err
	}
}

func (b *bench) getEverything(into *series) step {
	return func(ctx context.Context) error {
		kubectl, missing := programs.Kubectl.Find(ctx)
		served, err := b.Clientset.Discovery().ServerPreferredResources()
		if err := errors.Join(missing, err); err != nil {
			return err
		}
		var kinds []string
		for _, list := range served {
			group, _, _ := strings.Cut(strings.TrimPrefix(list.GroupVersion, "v1"), "/")
			for _, resource := range list.APIResources {
				if slices.Contains(resource.Verbs, "list") && resource.Name != "componentstatuses" {
					kinds = append(kinds, strings.TrimSuffix(resource.Name+"."+group, "."))
				}
			}
		}
		took, err := timed(func() error {
			_, err := b.command(ctx, kubectl, "get", "-A", strings.Join(kinds, ","))
			return err
		})
		into.add(took)
		return err
	}
}

func peakMiB(ended *exec.Cmd) float64 {
	return float64(ended.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}
