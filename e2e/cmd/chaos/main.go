// Command chaos plays random operations against Belay under faults, on a local control plane, and checks the outcome.
package main

import (
	"context"
	"flag"
	"os"

	"belay.dev/belay/e2e/internal/chaos"
	"belay.dev/belay/e2e/internal/seeded"
)

func main() {
	options := chaos.Options{Progress: os.Stderr}
	flag.Uint64Var(&options.Seed, "seed", 1, "seed of the operations, the faults and the kills")
	flag.IntVar(&options.Operations, "operations", 2000, "least number of operations that the API server accepts")
	flag.IntVar(&options.Kills, "kills", 50, "least number of replicas killed")
	flag.IntVar(&options.APIServerRestarts, "restarts", 2, "number of restarts of the API server")
	seeded.Main(func(ctx context.Context) (seeded.Report, error) { return chaos.Run(ctx, options) }, "the checker found something wrong")
}
