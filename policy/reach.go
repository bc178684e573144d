package policy

import (
	"context"
	"time"

	"belay.dev/belay/policy/internal/ownership"
)

// Reach is a forecast of what Belay deletes along with an owner, chains counted.
type Reach = ownership.Reach

// Reach forecasts what goes with an owner, whether or not its deletion has begun. It stops early when the context ends.
func (s *Set) Reach(ctx context.Context, owner *Object, c Cluster, index Index, now time.Time) Reach {
	return s.ownership.Reach(ctx, owner, c, index, now)
}
