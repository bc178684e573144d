package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

const (
	// A replica that hasn't yet heard of a policy's end may still stamp its kinds.
	linger = time.Minute
	// Aggregated APIs come and go without a CRD to tell of it.
	rediscoverEvery = 30 * time.Second
	retryEvery      = 2 * time.Second
	// Discovery trails the CRD that changes it.
	settleEvery, settleFor = 250 * time.Millisecond, 2 * time.Second
)

// Follower keeps an inventory's policies and watches in step with the cluster. Every replica runs one.
type Follower struct {
	inv      *Inventory
	policies cache.Cache
	wake     chan struct{}
	// redefined is when a CRD last changed, in Unix nanoseconds.
	redefined atomic.Int64
	ready     atomic.Bool

	kinds      object.Kinds
	failed     map[string]error
	discovered time.Time
	signature  string
	// parents has when each kind was last seen above an owner.
	parents map[schema.GroupKind]time.Time
}

// Follow prepares to run the inventory on the policies in a cache.
func (inv *Inventory) Follow(ctx context.Context, policies cache.Cache) (*Follower, error) {
	f := &Follower{inv: inv, policies: policies, wake: make(chan struct{}, 1), parents: map[schema.GroupKind]time.Time{}}
	inv.Listen(Listener{Changed: func(old, now *object.Object, _ []object.Mark) {
		if old != nil && old.Kind == object.KindDefinition || now != nil && now.Kind == object.KindDefinition {
			f.redefined.Store(time.Now().UnixNano())
			f.poke()
		}
		if now != nil && inv.hasNewParentKind(now) {
			f.poke()
		}
	}, Reset: f.poke})
	return f, OnChange(ctx, policies, f.poke, f.poke, policykind.Objects()...)
}

// OnChange calls back on every event of the given kinds in a cache: touched for an
// update that leaves the generation as it was, such as one of the status, and changed for any other.
func OnChange(ctx context.Context, c cache.Cache, changed, touched func(), kinds ...client.Object) error {
	updated := func(old, now any) {
		if was, is := old.(client.Object), now.(client.Object); was.GetUID() == is.GetUID() && was.GetGeneration() == is.GetGeneration() {
			touched()
		} else {
			changed()
		}
	}
	for _, kind := range kinds {
		informer, err := c.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { changed() }, UpdateFunc: updated, DeleteFunc: func(any) { changed() },
		}); err != nil {
			return err
		}
	}
	return nil
}

func (f *Follower) poke() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// NeedLeaderElection is false: every replica answers webhooks.
func (*Follower) NeedLeaderElection() bool { return false }

// Check fails until the policies have been read and every kind has been listed
// once. A kind that can't be listed is its policy's problem, not the replica's.
func (f *Follower) Check(*http.Request) error {
	if f.ready.Load() {
		return nil
	}
	f.inv.mu.RLock()
	defer f.inv.mu.RUnlock()
	if f.inv.set == nil {
		return errors.New("the policies have not been read yet")
	}
	for kind, s := range f.inv.stores {
		if errors.Is(s.err, ErrSyncing) {
			return fmt.Errorf("%s: %w", kind, s.err)
		}
	}
	f.ready.Store(true)
	return nil
}

// Start runs until the context ends.
func (f *Follower) Start(ctx context.Context) error {
	for {
		next, err := f.refresh(ctx)
		if err != nil && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Refreshing the inventory failed")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-f.wake:
		case <-time.After(next):
		}
	}
}

func (f *Follower) refresh(ctx context.Context) (time.Duration, error) {
	in, err := policykind.Read(ctx, f.policies)
	if err != nil {
		return retryEvery, err
	}
	in.Kinds, in.Namespace, in.Previous = f.kinds, f.inv.namespace, f.inv.Set()
	in.Parents = f.parentKinds()
	set := policy.Compile(in)
	interval := f.discoveryInterval(set)
	if time.Since(f.discovered) >= interval {
		if err = f.discover(); f.kinds == nil {
			return retryEvery, err
		}
		in.Kinds, in.Previous = f.kinds, set
		set = policy.Compile(in)
	}
	signature := signature(in, set, f.failed)
	changed := signature != f.signature
	f.signature = signature
	f.inv.publish(ctx, set, f.failed, changed)
	if err != nil {
		return retryEvery, err
	}
	return max(time.Until(f.discovered.Add(f.discoveryInterval(set))), settleEvery), nil
}

func (f *Follower) discoveryInterval(set *policy.Set) time.Duration {
	if f.discovered.Before(time.Unix(0, f.redefined.Load()).Add(settleFor)) {
		return settleEvery
	}
	for _, kind := range relevantKinds(set) {
		if _, ok := f.kinds[kind]; !ok || f.failed[kind.Group] != nil {
			return retryEvery
		}
	}
	return rediscoverEvery
}

func (f *Follower) discover() error {
	began := time.Now()
	kinds, failed, err := f.inv.api.Discover()
	if err != nil {
		return err
	}
	// A group that doesn't answer still serves what it did.
	for kind, served := range f.kinds {
		if _, ok := kinds[kind]; !ok && failed[kind.Group] != nil {
			kinds[kind] = served
		}
	}
	f.kinds, f.failed, f.discovered = kinds, failed, began
	return nil
}

func relevantKinds(set *policy.Set) []schema.GroupKind {
	kinds := slices.Collect(maps.Keys(set.Watched()))
	for _, kind := range policykind.All {
		for _, p := range kind.Compiled(set) {
			kinds = append(kinds, p.Named...)
		}
	}
	return kinds
}

// signature changes when a decision might: not with a policy's counts, nor with an unrelated CRD.
func signature(in policy.Input, set *policy.Set, failed map[string]error) string {
	var lines []string
	for _, p := range policykind.Stored(in) {
		lines = append(lines, fmt.Sprint(p.GetUID(), p.GetGeneration(), p.GetDeletionTimestamp() == nil))
	}
	for _, p := range in.Ownership {
		lines = append(lines, fmt.Sprint(p.UID, p.Status.StampedKinds))
	}
	for _, p := range in.Protection {
		lines = append(lines, fmt.Sprint(p.UID, p.Status.OwnerKinds, p.Status.SelectedKinds))
		if p.Status.Operators != nil {
			lines = append(lines, fmt.Sprint(p.UID, p.Status.Operators.Namespaces))
		}
	}
	lines = append(lines, fmt.Sprint(in.Parents), fmt.Sprint(set.Teardown.NeededKinds()))
	for _, p := range in.Recovery {
		lines = append(lines, fmt.Sprint(p.UID, p.Finalizers))
	}
	for _, kind := range relevantKinds(set) {
		lines = append(lines, fmt.Sprint(kind, in.Kinds[kind], failed[kind.Group] == nil))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// publish installs a set, and under the same lock marks the stores that lack
// its keys. Otherwise a child would look unmarked, and lose its stamps.
func (inv *Inventory) publish(ctx context.Context, set *policy.Set, failed map[string]error, changed bool) {
	inv.mu.Lock()
	if inv.set == nil {
		close(inv.started)
	}
	inv.set, inv.undiscovered = set, failed
	watched := set.Watched()
	changes := inv.dropStores(watched)
	for kind, keys := range watched {
		served, ok := set.Kinds()[kind]
		if !ok || served.Unwatchable {
			continue
		}
		inv.resources[kind] = served.Resource.GroupResource().String()
		s := inv.stores[kind]
		if s == nil {
			s = newStore(kind)
			inv.stores[kind] = s
		}
		if s.feed == nil || s.feed.resource != served.Resource || !s.feed.keys.Covers(keys) {
			inv.feed(ctx, s, &feed{resource: served.Resource, keys: keys})
		}
	}
	if changed {
		inv.reindex()
	}
	inv.mu.Unlock()
	inv.announce(changes...)
	if changed {
		inv.announceReset()
	}
}

// reindex reads every object's marks again under the new policies. The caller holds the lock, which is
// let go in between so that reviews don't wait. A bound child is indexed by its binding throughout.
func (inv *Inventory) reindex() {
	const perTurn = 32
	done := 0
	for _, s := range inv.stores {
		for _, e := range s.byUID {
			inv.unindex(e)
			inv.index(e)
			if done++; done%perTurn == 0 {
				inv.mu.Unlock()
				runtime.Gosched()
				inv.mu.Lock()
			}
		}
	}
}

func (inv *Inventory) feed(ctx context.Context, s *store, next *feed) {
	if s.feed != nil {
		s.feed.stop()
		next.keys = next.keys.Union(s.feed.keys)
	}
	ctx, next.stop = context.WithCancel(ctx)
	s.feed, s.err = next, ErrSyncing
	go (&mirror{inv: inv, store: s, feed: next, labels: labelSets{}}).run(ctx)
}

// dropStores stops the watches of kinds that are no longer served, or have long been unwanted.
func (inv *Inventory) dropStores(watched map[schema.GroupKind]object.Keys) (changes []change) {
	for kind, s := range inv.stores {
		if _, wanted := watched[kind]; wanted {
			s.unwanted = time.Time{}
		} else if s.unwanted.IsZero() {
			s.unwanted = time.Now()
		}
		if _, served := inv.set.Kinds()[kind]; !served || !s.unwanted.IsZero() && time.Since(s.unwanted) > linger {
			s.feed.stop()
			s.feed = nil
			changes = append(changes, inv.replace(s, nil)...)
			delete(inv.stores, kind)
		}
	}
	return changes
}
