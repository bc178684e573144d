package cleanup

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
)

// decideLive decides a child again, against the API server. The forecast only tells which owners to read together.
func decideLive(live *inventory.Live, child *policy.Object, forecast policy.Decision, when policy.Circumstances) (policy.Decision, error) {
	if len(forecast.Claims) < 2 {
		return live.Set.Decide(child, live, when)
	}
	cluster := eager{Live: live, unread: map[types.UID]policy.Mark{}}
	// A binding that can't be read has no claims to confirm.
	stored, _ := policy.ReadBinding(child)
	var certain []policy.Mark
	for _, claim := range stored.Claims {
		mark := policy.Mark{Ref: claim.Owner, UID: claim.UID}
		switch {
		case claim.UID == "" || claim.Owner.Name == "":
		case forecast.Action == policy.Delete || slices.Contains(when.Prune, claim.UID):
			certain = append(certain, mark)
		case claim.State.Binds():
			cluster.unread[claim.UID] = mark
		}
	}
	live.ReadAhead(certain)
	return live.Set.Decide(child, cluster, when)
}

// eager is a Live for one decision about a shared child. With any owner it reads
// all that are going by then, since more may go while the decision is under way.
type eager struct {
	*inventory.Live
	unread map[types.UID]policy.Mark
}

// Read implements policy.Cluster.
func (e eager) Read(mark policy.Mark) (*policy.Object, error) {
	if _, unread := e.unread[mark.UID]; unread {
		var going []policy.Mark
		maps.DeleteFunc(e.unread, func(_ types.UID, owner policy.Mark) bool {
			if cached := e.Cached(owner); cached != nil && !cached.Terminating() {
				return false
			}
			going = append(going, owner)
			return true
		})
		e.ReadAhead(going)
	}
	return e.Live.Read(mark)
}
