package chaos

import (
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// history is what the users and the admin asked for. A request is noted before it is sent, since its answer may be lost.
type history struct {
	// deleted has when a user deleted each object, and forced those whose finalizers a user removed too.
	deleted map[types.UID]time.Time
	forced  map[types.UID]bool
	// orphaning has the owners that were deleted with --cascade=orphan. Their names are not used again.
	orphaning map[types.UID]bool
	// copies has the objects that were made from another's metadata, and untouchable those that only the patcher tried to have deleted.
	copies, untouchable map[ref]bool
	// overridden has the hoards whose top a user labelled. unasked is from the API server's audit log.
	overridden map[string]bool
	unasked    map[ref]bool
	// releases has each Helm release under the name of its ConfigMap.
	releases map[ref]helmRun

	// guarding is held by the patcher, and by the admin while a policy is not enforced.
	guarding     sync.Mutex
	guardedAgain time.Time
	lapses       []lapse

	logging sync.Mutex
	log     []entry
}

// lapse is a time in which the policy for a kind of owner was not in force.
type lapse struct {
	kind     string
	from, to time.Time
}

type entry struct {
	at   time.Time
	text string
}

func newHistory() *history {
	return &history{
		deleted: map[types.UID]time.Time{}, forced: map[types.UID]bool{}, orphaning: map[types.UID]bool{},
		overridden: map[string]bool{}, unasked: map[ref]bool{},
		copies: map[ref]bool{}, untouchable: map[ref]bool{}, releases: map[ref]helmRun{},
	}
}

func (h *history) note(at time.Time, format string, args ...any) {
	h.logging.Lock()
	defer h.logging.Unlock()
	h.log = append(h.log, entry{at, fmt.Sprintf(format, args...)})
}

// beginLapse notes a lapse, which lasts for raceWindow after end is called. Unguarded says that the guard lapses too.
func (h *history) beginLapse(kind string, unguarded bool) (end func()) {
	if unguarded {
		h.guarding.Lock()
	}
	from := time.Now()
	return func() {
		h.lapses = append(h.lapses, lapse{kind, from, time.Now().Add(raceWindow)})
		if unguarded {
			h.guardedAgain = time.Now().Add(raceWindow)
			h.guarding.Unlock()
		}
	}
}

// lapsed says whether an owner's policy lapsed at any time between from and to.
func (h *history) lapsed(kind string, from, to time.Time) bool {
	return slices.ContainsFunc(h.lapses, func(l lapse) bool { return l.kind == kind && l.from.Before(to) && l.to.After(from) })
}

// whileGuarded calls do if every policy is enforced. A write that is made with no policy in force is nothing that a guard can stop.
func (h *history) whileGuarded(do func() error) error {
	unguarded := apierrors.NewBadRequest("a policy is not enforced")
	if !h.guarding.TryLock() {
		return unguarded
	}
	defer h.guarding.Unlock()
	if time.Now().Before(h.guardedAgain) {
		return unguarded
	}
	return do()
}

// chronicle merges the requests and the changes into one text, to be searched by an object's name.
func chronicle(h *history, changes []change) (text []byte) {
	entries := slices.Clone(h.log)
	for _, c := range changes {
		entries = append(entries, entry{c.at, fmt.Sprintf("revision %d: %s uid=%s gone=%t terminating=%t finalizers=%v labels=%v annotations=%v",
			c.revision, c.ref, c.UID, c.gone, c.DeletionTimestamp != nil, c.Finalizers, c.Labels, c.Annotations)})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	for _, e := range entries {
		text = fmt.Appendf(text, "%s %s\n", e.at.UTC().Format("15:04:05.000"), e.text)
	}
	return text
}
