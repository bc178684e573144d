package harness

import (
	"time"

	"belay.dev/belay/internal/timers"
)

// ShortTimers are those of every Belay that the harness starts, unless Options.RealTimers is set.
// A test that waits for one reads it from Env.Timers, so that it also passes on an existing cluster.
func ShortTimers() timers.Timers {
	t := timers.Default()

	t.PruneDelay = 3 * time.Second
	t.OverrideRenewal = 3 * time.Second

	return t
}
