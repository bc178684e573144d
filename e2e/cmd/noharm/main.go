// Command noharm plays the same random deletions without and with Belay, on local control planes, and compares the outcomes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"belay.dev/belay/e2e/internal/noharm"
	"belay.dev/belay/e2e/internal/programs"
)

func main() {
	options := noharm.Options{Progress: os.Stderr}
	flag.Uint64Var(&options.Seed, "seed", 1, "seed of the stories")
	flag.IntVar(&options.Stories, "stories", 80, "number of stories; 0 plays one for each trait")
	flag.DurationVar(&options.Bound, "bound", noharm.DefaultBound, "how much later than without Belay an object may go")
	flag.BoolVar(&options.Released, "released", false, "test the release, commit "+programs.ReleasedCommit+", in place of the checkout")
	limit := flag.Duration("limit", 30*time.Minute, "time after which the run is given up")
	flag.Parse()
	if err := run(options, *limit); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(options noharm.Options, limit time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	report, err := noharm.Run(ctx, options)
	if err != nil {
		return err
	}
	fmt.Print(report)
	if !report.Passed() {
		return errors.New("something that goes without Belay didn't go with it")
	}
	return nil
}
