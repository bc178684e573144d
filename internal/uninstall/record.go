package uninstall

import (
	"context"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
)

// A creationTimestamp has whole seconds, and is by the API server's clock.
const creationMargin = 2 * time.Second

// begun is the record of an uninstall that is under way.
type begun struct {
	record helm.Record
	since  time.Time
}

// isOf says that an object can't be from a later install under the same name, which has a record of its own.
func (b begun) isOf(o *object.Object) bool { return o.Created.Before(b.since.Add(-creationMargin)) }

// recordFor is latestRecord, shared by the burst of deletes of one user's uninstall.
func (g *Gate) recordFor(ctx context.Context, view *inventory.View, request Delete) (record helm.Record, found bool, err error) {
	release, _ := helm.ReleaseOf(request.Object)
	user := request.User.Username
	key := fmt.Sprintf("%q %q", release, user)
	readHere := false
	if _, known := g.recent.Get(key); !known {
		// Helm sends the deletes of a kind all at once. One of them reads, and the others wait for that.
		_, _, _ = g.reading.Do(key, func() (any, error) {
			readHere = true
			record, found, err = g.latestRecord(ctx, view, request.Object)
			if !found {
				return nil, nil
			}
			if n, waits := g.waitingNote(record); waits && slices.Contains(n.Users, user) && len(n.Refused) == 0 {
				g.recent.Set(key, begun{record, n.Since}, g.Inventory.Timers.UninstallBurst)
			}
			return nil, nil
		})
	}
	if readHere {
		return record, found, err
	}
	if shared, known := g.recent.Get(key); known && shared.(begun).isOf(request.Object) {
		return shared.(begun).record, true, nil
	}
	return g.latestRecord(ctx, view, request.Object)
}

// latestRecord finds the newest record of an object's release, if it has a note.
func (g *Gate) latestRecord(ctx context.Context, view *inventory.View, o *object.Object) (helm.Record, bool, error) {
	release, _ := helm.ReleaseOf(o)
	namespaces, err := helm.StorageNamespaces(ctx, g.Inventory.API(), view.Set.Kinds(), o)
	if err != nil {
		return helm.Record{}, false, err
	}
	for _, namespace := range namespaces {
		history, err := helm.ReadHistory(ctx, g.Inventory.API(), namespace, release.Name)
		if err != nil {
			return helm.Record{}, false, err
		}
		latest, stored := history.Latest()
		if !stored {
			continue
		}
		if n, signed := g.noteOn(latest); signed && n.Namespace == release.Namespace {
			return latest, true, nil
		}
	}
	return helm.Record{}, false, nil
}
