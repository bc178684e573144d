// Command chaos plays random operations against Belay under faults, on a local control plane, and checks the outcome.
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

	"belay.dev/belay/e2e/internal/chaos"
	"belay.dev/belay/e2e/internal/programs"
)

func main() {
	options := chaos.Options{Progress: os.Stderr}
	flag.Uint64Var(&options.Seed, "seed", 1, "seed of the operations, the faults and the kills")
	flag.IntVar(&options.Operations, "operations", 2000, "least number of operations that the API server accepts")
	flag.IntVar(&options.Kills, "kills", 50, "least number of replicas killed")
	flag.IntVar(&options.APIServerRestarts, "restarts", 2, "number of restarts of the API server")
	flag.BoolVar(&options.Released, "released", false, "test the release, commit "+programs.ReleasedCommit+", in place of the checkout")
	limit := flag.Duration("limit", 30*time.Minute, "time after which the run is given up")
	flag.Parse()
	if err := run(options, *limit); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(options chaos.Options, limit time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	report, err := chaos.Run(ctx, options)
	if err != nil {
		return err
	}
	fmt.Print(report)
	if !report.Passed() {
		return errors.New("the checker found something wrong")
	}
	return nil
}
