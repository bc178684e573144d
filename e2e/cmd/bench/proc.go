package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// procField returns the value of a "key: value" line.
func procField(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, key)
}

func processor() string {
	if name, err := procField("/proc/cpuinfo", "model name"); err == nil {
		return name
	}
	return "An unknown processor"
}

// footprint is a process's anonymous memory in each run, and the peak of that so far, in MiB.
type footprint struct{ anonymous, peak series }

func (f *footprint) read(pid int) error {
	mib := map[string]float64{}
	for _, key := range []string{"RssAnon", "RssFile", "VmHWM"} {
		value, err := procField(fmt.Sprintf("/proc/%d/status", pid), key)
		if err != nil {
			return err
		}
		kib, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
		if err != nil {
			return err
		}
		mib[key] = kib / 1024
	}
	f.anonymous.add(mib["RssAnon"])
	// The kernel keeps only the peak of all resident memory. The program's own pages are nearly all read in at its start.
	f.peak.add(mib["VmHWM"] - mib["RssFile"])
	return nil
}

// cpuTime adds up the scheduler's account of a process's threads, which is finer than the clock ticks in stat.
func cpuTime(pid int) (time.Duration, error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		return 0, fmt.Errorf("process %d has no scheduler statistics", pid)
	}
	var total time.Duration
	for _, thread := range threads {
		text, err := os.ReadFile(thread)
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return 0, err
		}
		first, _, _ := strings.Cut(string(text), " ")
		nanoseconds, err := strconv.ParseInt(first, 10, 64)
		if err != nil {
			return 0, err
		}
		total += time.Duration(nanoseconds)
	}
	return total, nil
}

// cpuDuring returns the CPU time that a process spent while work ran.
func cpuDuring(pid int, work func() error) (time.Duration, error) {
	before, err := cpuTime(pid)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := cpuTime(pid)
	return after - before, err
}

// awaitQuiet waits until a process uses under a tenth of a core, so that one step's aftermath isn't charged to the next.
func awaitQuiet(ctx context.Context, pid int) error {
	const window, tries = 100 * time.Millisecond, 1200
	for range tries {
		if used, err := cpuDuring(pid, func() error { return pause(ctx, window) }); err != nil || used < window/10 {
			return err
		}
	}
	return fmt.Errorf("process %d doesn't come to rest", pid)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
