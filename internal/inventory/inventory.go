// Package inventory keeps the metadata of the kinds that policies name, trimmed
// to the keys in use, with an index from owners to children and a memory of the
// deletions that it saw.
//
// The service runs an [Inventory] on watches; the CLI fills one once, with [Load].
// Either way it is read through a [View], which is a object.Cluster: the one from
// [Inventory.Forecast] answers from memory, and its [View.Live] asks the API server.
package inventory

import (
	"sync"
	"unique"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/timers"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// Inventory is safe for concurrent use.
type Inventory struct {
	// Timers may be replaced before the inventory runs. The controllers and webhooks read theirs here too.
	Timers timers.Timers
	// Operators is set before the inventory runs or is asked. Observer is nil in a command.
	Operators *operator.Directory
	Observer  *operator.Observer

	api       *kube.Client
	namespace string
	contents  contents
	verdicts  verdicts
	started   chan struct{}

	policyLists      batchedRead[struct{}, []*object.Object]
	wholePolicyLists batchedRead[struct{}, policy.Input]
	definitionReads  batchedRead[object.Ref, *object.Object]
	liveLists        batchedRead[listOf, []*object.Object]
	discoveries      batchedRead[struct{}, object.Kinds]
	labelSearches    labelSearches

	nativeSearches   singleflight.Group
	nativeDependents *cache.Expiring
	// fields has what protection has read from objects' bodies, and unwatched what it has read for a status alone.
	// specs has the same as fields, for the graph.
	fields, specs, unwatched *cache.Expiring
	fieldLists               singleflight.Group

	mu  sync.RWMutex
	set *policy.Set
	// undiscovered has the API groups that didn't answer, whose kinds are unknown rather than not served.
	undiscovered map[string]error
	// resources has the plural name of each kind that was ever watched, and defined that of each CRD ever seen.
	resources map[schema.GroupKind]string
	defined   map[string]bool
	stores    map[schema.GroupKind]*store
	children  map[ownerKey]map[*entry]struct{}
	// dependents indexes, by the UIDs in their ownerReferences, the objects of the kinds that may have children below them.
	dependents map[types.UID]map[*entry]struct{}
	tombstones tombstones
	listeners  []Listener
}

// ownerKey is an owner's name, or its UID alone.
type ownerKey = unique.Handle[object.Mark]

// Listener hears of changes. Its functions must not block.
type Listener struct {
	// Changed gets an object's previous and present state, either of which may be
	// nil, and the owners that either names.
	Changed func(old, now *object.Object, owners []object.Mark)
	// Reset is called when the policies have changed, or a kind has become readable or unreadable.
	Reset func()
}

// New returns an empty inventory. Namespace is Belay's own, if it has one.
func New(api *kube.Client, namespace string) *Inventory {
	return &Inventory{
		Timers: timers.Default(), api: api, namespace: namespace, started: make(chan struct{}),
		nativeDependents: cache.NewExpiring(), fields: cache.NewExpiring(), specs: cache.NewExpiring(), unwatched: cache.NewExpiring(),
		contents: newContents(), verdicts: newVerdicts(), tombstones: newTombstones(),
		resources:  map[schema.GroupKind]string{},
		defined:    map[string]bool{},
		stores:     map[schema.GroupKind]*store{},
		children:   map[ownerKey]map[*entry]struct{}{},
		dependents: map[types.UID]map[*entry]struct{}{},
	}
}

// API returns the connection that the inventory reads through.
func (inv *Inventory) API() *kube.Client { return inv.api }

// Namespace returns Belay's own, or is empty if it has none.
func (inv *Inventory) Namespace() string { return inv.namespace }

// Listen adds a listener. It must be called before the inventory runs.
func (inv *Inventory) Listen(l Listener) { inv.listeners = append(inv.listeners, l) }

// Started is closed once the policies have been read.
func (inv *Inventory) Started() <-chan struct{} { return inv.started }

// Set returns the policies, or nil until they have been read.
func (inv *Inventory) Set() *policy.Set {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.set
}

type change struct {
	old, now *object.Object
	owners   []object.Mark
}

func (inv *Inventory) announce(changes ...change) {
	for _, l := range inv.listeners {
		for _, c := range changes {
			if l.Changed != nil {
				l.Changed(c.old, c.now, c.owners)
			}
		}
	}
}

func (inv *Inventory) announceReset() {
	for _, l := range inv.listeners {
		if l.Reset != nil {
			l.Reset()
		}
	}
}

func nameKey(ref object.Ref) ownerKey { return unique.Make(object.Mark{Ref: ref}) }

func uidKey(kind schema.GroupKind, uid types.UID) ownerKey {
	return unique.Make(object.Mark{Ref: object.Ref{Kind: kind}, UID: uid})
}

func (inv *Inventory) index(e *entry) {
	inv.indexDependent(e)
	for _, mark := range inv.set.Ownership.Marks(e.object) {
		var key ownerKey
		if mark.UID != "" && mark.Namespace == "" {
			key = uidKey(mark.Kind, mark.UID)
		} else {
			key = nameKey(mark.Ref)
		}
		children := inv.children[key]
		if children == nil {
			children = map[*entry]struct{}{}
			inv.children[key] = children
		}
		if _, ok := children[e]; !ok {
			children[e], e.owners = struct{}{}, append(e.owners, key)
		}
	}
}

func (inv *Inventory) unindex(e *entry) {
	inv.unindexDependent(e)
	for _, key := range e.owners {
		if delete(inv.children[key], e); len(inv.children[key]) == 0 {
			delete(inv.children, key)
		}
	}
	e.owners = nil
}

func (inv *Inventory) hasChildren(owner *object.Object) bool {
	return len(inv.children[nameKey(owner.Ref)])+len(inv.children[uidKey(owner.Kind, owner.UID)]) > 0
}
