package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Directory knows a cluster's finalized objects and their operators. It is safe for concurrent use.
type Directory struct {
	source Source
	api    *kube.Client
	kinds  func() object.Kinds
	census census
	// counting fills the census on first use. It is nil in the service, whose census is watched.
	counting *sync.Once
	// keepWatching starts the source's watches, or puts off their end.
	keepWatching             func()
	listeners, kindListeners []func()
	// followTerminating keeps the census running for the report of stuck objects.
	followTerminating atomic.Bool

	// turn is held while the answers below are used. They are shared between reviews for freshFor.
	turn    chan struct{}
	begun   time.Time
	answers map[graph.Cohort]graph.Finalized
	// attributedFrom is the census's list that lastAttributed was made from with those answers, or nil.
	attributedFrom []graph.Finalized
	// lastAttributed also stands in for the answers while they can't be worked out.
	lastAttributed atomic.Pointer[[]graph.Finalized]
}

// ReadDirectory is the directory of a command. It lists every kind once, if it is asked for finalized objects.
func ReadDirectory(source *Read) *Directory {
	return &Directory{source: source, api: source.reader.API, kinds: sync.OnceValue(source.reader.Served), counting: new(sync.Once), turn: make(chan struct{}, 1)}
}

// WatchDirectory is the directory of the service. It knows finalized objects only during [Directory.Run].
func WatchDirectory(source *Watched) *Directory {
	d := &Directory{source: source, api: source.api, kinds: source.kinds, turn: make(chan struct{}, 1)}
	d.census.taps = map[schema.GroupVersionResource]*censusMirror{}
	source.changed, d.keepWatching = d.announce, func() { source.watching() }
	return d
}

// Listen adds a function that is called when an answer may have changed. It must not block, and must be added before Run.
func (d *Directory) Listen(changed func()) { d.listeners = append(d.listeners, changed) }

// ListenToKinds is Listen for a change of [Directory.ObservedKinds].
func (d *Directory) ListenToKinds(changed func()) { d.kindListeners = append(d.kindListeners, changed) }

func (d *Directory) announce() {
	for _, changed := range d.listeners {
		changed()
	}
}

// Run watches every kind's metadata for as long as wanted says so, until the context ends.
func (d *Directory) Run(ctx context.Context, wanted func() bool) {
	const checkEvery = 500 * time.Millisecond
	f := d.newFollower()
	var observed []schema.GroupKind
	for {
		if wanted() {
			f.follow(ctx, d.kinds())
			d.keepWatching()
			if now := d.ObservedKinds(); !slices.Equal(now, observed) {
				observed = now
				for _, changed := range d.kindListeners {
					changed()
				}
			}
		} else if d.followTerminating.Load() {
			f.follow(ctx, d.kinds())
		} else if len(f.followed) > 0 {
			f.follow(ctx, nil)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkEvery):
		}
	}
}

// Counted says whether every kind has been listed once, well or not.
func (d *Directory) Counted() bool {
	_, err := d.census.finalized()
	return !errors.Is(err, ErrCounting)
}

// InUse says, from memory, whether a kind has any object. Known is false unless its watch is in order.
func (d *Directory) InUse(kind schema.GroupKind) (inUse, known bool) {
	d.census.mu.RLock()
	defer d.census.mu.RUnlock()
	counted := d.census.kinds[kind]
	if counted == nil || counted.err != nil {
		return false, false
	}
	return counted.objects > 0, true
}

// usuallyFinalized are the built-in kinds on which operators often set finalizers. Secrets and Pods are too, but a
// webhook's conditions cost the API server some time on each write, which for those is spent only once one is finalized.
var usuallyFinalized = []schema.GroupKind{
	object.KindService, object.KindConfigMap, object.KindNamespace, object.KindClaim, object.KindVolume, {Kind: "Node"}, {Group: "networking.k8s.io", Kind: "Ingress"},
}

// ObservedKinds lists the kinds whose finalizers admission should see come and go. A custom kind
// counts before it has objects, so that a new operator's first finalizer is seen.
func (d *Directory) ObservedKinds() []schema.GroupKind {
	d.census.mu.RLock()
	defer d.census.mu.RUnlock()
	kinds := slices.Clone(usuallyFinalized)
	for kind, counted := range d.census.kinds {
		if Custom(kind) || counted.everFinalized {
			kinds = append(kinds, kind)
		}
	}
	return object.SortKinds(kinds)
}

// At begins the questions of one moment, such as one admission review. The context bounds all its reads.
func (d *Directory) At(ctx context.Context) *Moment {
	return &Moment{Finder: NewFinder(ctx, d.source), recalled: NewFinder(ctx, d.source.Recalled()), directory: d}
}

// attribute returns the census's cohorts, of which there must be some, with their operators. The answers are up to freshFor old.
func (d *Directory) attribute(ctx context.Context, counted []graph.Finalized) ([]graph.Finalized, error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if time.Since(d.begun) > freshFor {
		d.begun, d.answers, d.attributedFrom = time.Now(), map[graph.Cohort]graph.Finalized{}, nil
	}
	if sameList := d.attributedFrom != nil && &d.attributedFrom[0] == &counted[0]; sameList {
		return *d.lastAttributed.Load(), nil
	}
	// An earlier review's finder would not know an operator that came with a new cohort.
	finder := NewFinder(ctx, d.source.Recalled())
	cohorts := slices.Clone(counted)
	for i, f := range cohorts {
		answer, known := d.answers[f.Cohort]
		if !known {
			var err error
			answer, err = finder.attribute(f)
			if err != nil {
				return nil, err
			}
			d.answers[f.Cohort] = answer
		}
		cohorts[i].Operator, cohorts[i].Evidence = answer.Operator, answer.Evidence
	}
	d.attributedFrom = counted
	d.lastAttributed.Store(&cohorts)
	return cohorts, nil
}

func (f *Finder) attribute(cohort graph.Finalized) (graph.Finalized, error) {
	answer, err := f.Identify(cohort.Object(), cohort.Finalizer, cohort.FieldManager)
	cohort.Operator, cohort.Evidence = answer.Operator(), answer.evidence()
	return cohort, err
}

// evidence puts an answer into one line.
func (a Answer) evidence() string {
	const named = 3
	if len(a.Suspects) == 0 {
		return "nothing looks like its operator"
	}
	if a.Attribution.Certain() {
		return strings.Join(a.Suspects[0].Evidence, "; ")
	}
	var parts []string
	for _, s := range a.Suspects[:min(named, len(a.Suspects))] {
		parts = append(parts, s.String()+": "+strings.Join(s.Evidence, ", "))
	}
	return strings.Join(parts, "; ")
}

// Moment is a Finder that also knows which objects are finalized. It is not safe for concurrent use.
type Moment struct {
	*Finder
	// recalled may answer from reads that are up to keptFor old.
	recalled  *Finder
	directory *Directory
}

// Behind says who removes one of an object's finalizers.
func (m *Moment) Behind(o *object.Object, finalizer string) (graph.Operator, error) {
	if cohort, known := m.directory.census.cohortOf(o, finalizer); known {
		return m.behind(o, finalizer, cohort.FieldManager)
	}
	return m.Finder.Behind(o, finalizer)
}

// Finalized lists the cluster's finalized objects by cohort. Their operators may be a few seconds out of date.
// With an error it lists those that are known. The error is ErrCounting while a kind has not been listed yet.
// The list is shared between reviews, and must not be changed.
func (m *Moment) Finalized() ([]graph.Finalized, error) {
	d := m.directory
	if d.counting != nil {
		d.counting.Do(func() { d.count(m.ctx) })
	}
	counted, unknown := d.census.finalized()
	if len(counted) == 0 {
		return nil, unknown
	}
	cohorts, err := d.attribute(m.ctx, counted)
	if err == nil {
		return cohorts, unknown
	}
	if last := d.lastAttributed.Load(); last != nil {
		return *last, err
	}
	return nil, err
}

// Named returns the workload of a name. It is nil also if the workloads can't be read.
func (m *Moment) Named(workload object.Ref) *object.Object {
	records, _ := m.source.Workloads(m.ctx)
	if i := slices.IndexFunc(records, func(r *Record) bool { return r.Ref == workload }); i >= 0 {
		return records[i].Object
	}
	return nil
}

// Reconsider returns a cohort with its operator as it is now.
func (m *Moment) Reconsider(cohort graph.Finalized) (graph.Finalized, error) {
	return m.attribute(cohort)
}

// Members lists the cohorts' objects. From memory they have only their names, their deletion and those
// finalizers. With confirm they are listed live, and have all their metadata.
func (m *Moment) Members(cohorts []graph.Finalized, confirm bool) ([]*object.Object, error) {
	if confirm {
		return m.directory.confirm(m.ctx, cohorts)
	}
	return m.directory.census.members(cohorts), nil
}

// ObjectsOf lists, as Members does, the objects for whose finalizers a workload is
// the operator or a candidate. With an error it lists those that are known.
func (m *Moment) ObjectsOf(workload *object.Object, confirm bool) ([]*object.Object, error) {
	cohorts, unknown := m.Finalized()
	objects, err := m.Members(filter(cohorts, func(f graph.Finalized) bool {
		return slices.ContainsFunc(f.Operator.Workloads, func(w *object.Object) bool { return w.UID == workload.UID })
	}), confirm)
	return objects, cmp.Or(err, unknown)
}
