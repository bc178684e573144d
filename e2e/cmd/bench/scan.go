package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"belay.dev/belay/e2e/internal/programs"
)

// scan times belay scan against one kubectl get of every kind, on a cluster where Belay doesn't run.
func (b *bench) scan(ctx context.Context, r *report) (err error) {
	if b.homes, err = b.createNamespaces(ctx, "home", b.size(homes)); err != nil {
		return err
	}
	if err := inParallel(ctx, b.size(50*thousand), func(ctx context.Context, i int) error {
		home, name := b.homes[i%len(b.homes)], fmt.Sprint("object-", i)
		if i%2 == 0 {
			return b.Client.Create(ctx, secret(home, name))
		}
		return b.Client.Create(ctx, extraKind(i/2%b.size(scannedCRDs)).New(home, name))
	}); err != nil {
		return err
	}
	served, err := b.Clientset.Discovery().ServerPreferredResources()
	if err != nil {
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
	kubectl, err := programs.Kubectl.Find(ctx)
	if err != nil {
		return err
	}
	var scans, gets cost
	var peak series
	err = b.repeat(ctx, b.quiet, func(ctx context.Context) error {
		return b.charge(ctx, &scans, func() (float64, error) {
			return timed(func() error {
				scanned, err := b.cli(ctx, "scan", "-A")
				if err == nil {
					peak.add(peakMiB(scanned))
				}
				return err
			})
		})
	}, b.quiet, func(ctx context.Context) error {
		return b.charge(ctx, &gets, func() (float64, error) {
			return timed(func() error {
				_, err := b.command(ctx, kubectl, "get", "-A", strings.Join(kinds, ","))
				return err
			})
		})
	})
	r.cost("belay scan -A", scans)
	r.figure("  its peak memory", peak, "MiB", atMost(200))
	r.cost("kubectl get -A of every kind", gets)
	r.ratio("belay / kubectl", scans.time, gets.time, under(1))
	return err
}

const scannedCRDs = 200

func peakMiB(ended *exec.Cmd) float64 {
	return float64(ended.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}
