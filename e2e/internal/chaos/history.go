package chaos

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// history is what the users asked for. A request is noted before it is sent, since its answer may be lost.
type history struct {
	// deleted has the objects that a user deleted, and forced those whose finalizers a user removed too.
	deleted, forced map[types.UID]bool
	// orphaning has the owners that were deleted with --cascade=orphan. Their names are not used again.
	orphaning map[types.UID]bool
	// copies has the objects that were made from another's metadata.
	copies map[ref]bool
	log    []entry
}

type entry struct {
	at   time.Time
	text string
}

func newHistory() *history {
	return &history{deleted: map[types.UID]bool{}, forced: map[types.UID]bool{}, orphaning: map[types.UID]bool{}, copies: map[ref]bool{}}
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
