package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// cost is what each run of some work took: seconds, CPU seconds, and requests by anyone.
type cost struct{ time, belay, apiServer, requests series }

// charge runs work, which returns its own time, and adds what the processes spent on it.
func (b *bench) charge(ctx context.Context, c *cost, work func() (float64, error)) error {
	before, err := b.apiRequests(ctx)
	if err != nil {
		return err
	}
	var seconds float64
	run := func() (err error) { seconds, err = work(); return err }
	apiServer, err := cpuDuring(b.APIServerPID(), func() error {
		if !b.belay.Replicas[0].Running() {
			return run()
		}
		belay, err := cpuDuring(b.pid(), run)
		c.belay.add(belay.Seconds())
		return err
	})
	if err != nil {
		return err
	}
	after, err := b.apiRequests(ctx)
	c.time.add(seconds)
	c.apiServer.add(apiServer.Seconds())
	c.requests.add(after - before)
	return err
}

// chargeRemoval is charge for work that must leave no Secret.
func (b *bench) chargeRemoval(ctx context.Context, c *cost, work func() (float64, error)) error {
	if err := b.charge(ctx, c, work); err != nil {
		return err
	}
	return b.noSecrets(ctx)
}

func timed(work func() error) (float64, error) {
	began := time.Now()
	err := work()
	return time.Since(began).Seconds(), err
}

func (b *bench) apiRequests(ctx context.Context) (float64, error) {
	return b.apiServerCount(ctx, "apiserver_request_total", `verb="WATCH"`, `resource="leases"`)
}

// apiServerCount adds up one of the API server's counters, but for the series that contain one of those texts.
func (b *bench) apiServerCount(ctx context.Context, metric string, except ...string) (float64, error) {
	text, err := b.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	var total float64
	for line := range strings.Lines(string(text)) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), "} ")
		if strings.HasPrefix(series, metric+"{") && !slices.ContainsFunc(except, func(text string) bool { return strings.Contains(series, text) }) {
			count, err := strconv.ParseFloat(value, 64)
			if err != nil {
				return 0, err
			}
			total += count
		}
	}
	if total == 0 {
		return 0, fmt.Errorf("the API server's %s is zero", metric)
	}
	return total, nil
}
