package inventory

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// Confirmed is a decision that was made against the API server. Only [Live.Decide] makes
// one, and the writer takes nothing else, so a forecast can't be carried out by mistake.
type Confirmed struct {
	live     *Live
	child    *object.Object
	decision ownership.Decision
	// cluster and when are what the decision was made from.
	cluster object.Cluster
	when    ownership.Circumstances
}

// Live returns the view that the decision was made against.
func (c Confirmed) Live() *Live { return c.live }

// Child returns the version of the child that was decided on.
func (c Confirmed) Child() *object.Object { return c.child }

// Decision returns what should happen to the child.
func (c Confirmed) Decision() ownership.Decision { return c.decision }

// Decide decides a child against the API server. The forecast, which may be empty, only tells which owners to read together.
func (l *Live) Decide(child *object.Object, forecast ownership.Decision, when ownership.Circumstances) (Confirmed, error) {
	var cluster object.Cluster = l
	if slices.Contains(when.Prune, ownership.PendingOwners) {
		cluster = searchByUID{l}
	} else if len(forecast.Claims) > 1 {
		cluster = l.forSharedChild(child, forecast, when)
	}
	d, err := l.Set.Ownership.Decide(child, cluster, when)
	return Confirmed{live: l, child: child, decision: d, cluster: cluster, when: when}, err
}

// forSharedChild reads at once the owners that the decision is certain to ask for.
func (l *Live) forSharedChild(child *object.Object, forecast ownership.Decision, when ownership.Circumstances) readTogether {
	cluster := readTogether{Live: l, unread: map[types.UID]object.Mark{}}
	// A binding that can't be read has no claims to confirm.
	stored, _ := ownership.ReadBinding(child)
	var certain []object.Mark
	for _, claim := range stored.Claims {
		mark := object.Mark{Ref: claim.Owner, UID: claim.UID}
		switch {
		case claim.UID == "" || claim.Owner.Name == "":
		case forecast.Action == ownership.Delete || slices.Contains(when.Prune, claim.UID):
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
	unread map[types.UID]object.Mark
}

// Read implements object.Cluster.
func (r readTogether) Read(mark object.Mark) (*object.Object, error) {
	if _, unread := r.unread[mark.UID]; unread {
		var going []object.Mark
		maps.DeleteFunc(r.unread, func(_ types.UID, owner object.Mark) bool {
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

// Read implements object.Cluster.
func (s searchByUID) Read(mark object.Mark) (found *object.Object, err error) {
	if found, err = s.Live.Read(mark); found != nil || err != nil || mark.Name != "" {
		return found, err
	}
	_, err = s.inv.api.Each(s.ctx, s.Set.Kinds()[mark.Kind].Resource, "", metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		if m.UID == mark.UID {
			found = object.NewObject(mark.Kind, m)
		}
	})
	return found, err
}
