// Command noharm plays the same random deletions without and with Belay, on local control planes, and compares the outcomes.
package main

import (
	"context"
	"flag"
	"os"

	"belay.dev/belay/e2e/internal/noharm"
	"belay.dev/belay/e2e/internal/seeded"
)

func main() {
	options := noharm.Options{Progress: os.Stderr}
	flag.Uint64Var(&options.Seed, "seed", 1, "seed of the stories")
	flag.IntVar(&options.Stories, "stories", 80, "number of stories; 0 plays one for each trait")
	flag.DurationVar(&options.Bound, "bound", noharm.DefaultBound, "how much later than without Belay an object may go")
	seeded.Main(func(ctx context.Context) (seeded.Report, error) { return noharm.Run(ctx, options) }, "Belay changed what goes, or delayed it too long")
}
