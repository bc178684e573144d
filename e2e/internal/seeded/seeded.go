// Package seeded has what the chaos run and the no-harm run share.
package seeded

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Report is the outcome of a run.
type Report interface {
	fmt.Stringer
	Passed() bool
}

// Main adds the flag -limit, parses the flags, plays a run and prints its report. If that didn't pass, it exits with the failure as its error.
func Main(run func(context.Context) (Report, error), failure string) {
	limit := flag.Duration("limit", 30*time.Minute, "time after which the run is given up")
	flag.Parse()
	if err := play(run, *limit, failure); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func play(run func(context.Context) (Report, error), limit time.Duration, failure string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	report, err := run(ctx)
	if err != nil {
		return err
	}
	fmt.Print(report)
	if !report.Passed() {
		return errors.New(failure)
	}
	return nil
}

// Pause says whether d passed before ctx ended.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
