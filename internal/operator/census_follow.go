package operator

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// follower has each kind counted: from its [Tap] where there is one, and otherwise
// by a watch of the census's own. It belongs to the goroutine that runs the directory.
type follower struct {
	*Directory
	// watch runs one of the census's own watches, until its context ends.
	watch    func(schema.GroupKind, *censusMirror)
	followed map[schema.GroupKind]*followedKind
}

type followedKind struct {
	resource schema.GroupVersionResource
	counted  *kindCensus
	// stop ends the census's own watch, and is nil while there is none.
	stop context.CancelFunc
}

func (k *followedKind) stopWatch() {
	if k.stop != nil {
		k.stop()
		k.stop = nil
	}
}

func (d *Directory) newFollower() *follower {
	listing := make(chan struct{}, concurrentLists)
	return &follower{Directory: d, followed: map[schema.GroupKind]*followedKind{}, watch: func(kind schema.GroupKind, m *censusMirror) {
		go runReflector(m.ctx, kind.String(), &censusWatch{m, listing})
	}}
}

// follow brings the census in line with the kinds. With nil it ends all its watches.
func (f *follower) follow(ctx context.Context, kinds object.Kinds) {
	for kind, k := range f.followed {
		if kinds[kind].Resource != k.resource {
			k.stopWatch()
			delete(f.followed, kind)
		}
	}
	first := len(f.followed) == 0
	var counted map[schema.GroupKind]*kindCensus
	if kinds != nil {
		counted = make(map[schema.GroupKind]*kindCensus, len(kinds))
	}
	for _, kind := range object.SortKinds(slices.Collect(maps.Keys(kinds))) {
		served := kinds[kind]
		if served.Unwatchable || uncounted(kind, served) {
			continue
		}
		if f.followed[kind] == nil {
			// A kind that comes later is new, and has no objects to speak of.
			f.followed[kind] = &followedKind{resource: served.Resource, counted: newKindCensus(first)}
		}
		f.chooseWatch(ctx, kind, f.followed[kind])
		counted[kind] = f.followed[kind].counted
	}
	if f.census.replaceKinds(counted) {
		f.announce()
	}
}

// chooseWatch changes over between a kind's tap and the census's own watch. What the one has counted stands until the other has listed the kind.
func (f *follower) chooseWatch(ctx context.Context, kind schema.GroupKind, k *followedKind) {
	tap, answered := f.census.tapOn(k.resource)
	switch {
	case answered:
		k.stopWatch()
		k.counted = tap.kind
	case tap == nil && k.stop == nil:
		m := &censusMirror{Directory: f.Directory, resource: k.resource, kind: k.counted}
		m.ctx, k.stop = context.WithCancel(ctx)
		f.watch(kind, m)
	}
}

// replaceKinds says whether that changed anything.
func (c *census) replaceKinds(kinds map[schema.GroupKind]*kindCensus) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for kind, counted := range kinds {
		if was := c.kinds[kind]; was != nil && was.everFinalized {
			counted.everFinalized = true
		}
	}
	changed := !maps.Equal(c.kinds, kinds)
	c.kinds = kinds
	if changed {
		c.sorted = nil
	}
	return changed
}
