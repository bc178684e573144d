package inventory

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy"
)

// Confirmed is a decision that was made against the API server. Only [Live.Decide] makes
// one, and the writer takes nothing else, so a forecast can't be carried out by mistake.
type Confirmed struct {
	live     *Live
	child    *policy.Object
	decision policy.Decision
}

// Live returns the view that the decision was made against.
func (c Confirmed) Live() *Live { return c.live }

// Child returns the version of the child that was decided on.
func (c Confirmed) Child() *policy.Object { return c.child }

// Decision returns what should happen to the child.
func (c Confirmed) Decision() policy.Decision { return c.decision }

// Decide decides a child against the API server. The forecast, which may be empty, only tells which owners to read together.
func (l *Live) Decide(child *policy.Object, forecast policy.Decision, when policy.Circumstances) (Confirmed, error) {
	var cluster policy.Cluster = l
	if slices.Contains(when.Prune, policy.PendingOwners) {
		cluster = searchByUID{l}
	} else if len(forecast.Claims) > 1 {
		cluster = l.forSharedChild(child, forecast, when)
	}
	d, err := l.Set.Decide(child, cluster, when)
	return Confirmed{l, child, d}, err
}

// forSharedChild reads at once the owners that the decision is certain to ask for.
func (l *Live) forSharedChild(child *policy.Object, forecast policy.Decision, when policy.Circumstances) readTogether {
	cluster := readTogether{Live: l, unread: map[types.UID]policy.Mark{}}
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
	l.readAhead(certain)
	return cluster
}

// readTogether is a Live for one decision about a shared child. Asked for one owner, it reads all
// that are being deleted by then, since more may go while the decision is under way.
type readTogether struct {
	*Live
	unread map[types.UID]policy.Mark
}

// Read implements policy.Cluster.
func (r readTogether) Read(mark policy.Mark) (*policy.Object, error) {
	if _, unread := r.unread[mark.UID]; unread {
		var going []policy.Mark
		maps.DeleteFunc(r.unread, func(_ types.UID, owner policy.Mark) bool {
			if cached := r.Cached(owner); cached != nil && !cached.Terminating() {
				return false
			}
			going = append(going, owner)
			return true
		})
		r.readAhead(going)
	}
	return r.Live.Read(mark)
}

// searchByUID is a Live that confirms the absence of an owner that is known by its UID alone, which takes a list of its kind.
type searchByUID struct{ *Live }

// Read implements policy.Cluster.
func (s searchByUID) Read(mark policy.Mark) (found *policy.Object, err error) {
	if found, err = s.Live.Read(mark); found != nil || err != nil || mark.Name != "" {
		return found, err
	}
	_, err = s.inv.api.Each(s.ctx, s.Set.Kinds()[mark.Kind].Resource, "", metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		if m.UID == mark.UID {
			found = policy.NewObject(mark.Kind, m)
		}
	})
	return found, err
}
