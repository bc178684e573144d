package uninstall

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

const observeEvery = time.Second

// Observer shows the waits in the policies' status, in events and in metrics. It deletes nothing.
//
// It runs on every replica, so that whichever gives Helm its last answer can say what was awaited. Only the leader reports.
type Observer struct {
	Gate   *Gate
	Status *report.StatusStore
	// Elected is closed once this replica leads.
	Elected <-chan struct{}

	// records has a watch for each storage kind, while there is a policy for uninstalls.
	records map[schema.GroupKind]cache.Store
	stop    context.CancelFunc
	// waits has what each uninstall waited for at the last look.
	waits map[*tracker]teardown.Verdict
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Observer) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable. It makes no request while nothing is being uninstalled.
func (o *Observer) Start(ctx context.Context) error {
	for ticks := time.Tick(observeEvery); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if set := o.Gate.Inventory.Set(); set != nil {
			o.watch(ctx, len(set.Teardown.ForUninstalls()) > 0)
			o.observe(ctx)
		}
	}
}

// watch starts or stops the watches of the records that are being uninstalled.
func (o *Observer) watch(ctx context.Context, wanted bool) {
	if wanted == (o.records != nil) {
		return
	}
	if !wanted {
		o.stop()
		o.records = nil
		return
	}
	ctx, o.stop = context.WithCancel(ctx)
	o.records = map[schema.GroupKind]cache.Store{}
	uninstalling := func(options *metav1.ListOptions) { options.LabelSelector = helm.RecordsIn(helm.Uninstalling).String() }
	for _, kind := range helm.StorageKinds {
		informer := metadatainformer.NewFilteredMetadataInformer(o.Gate.Inventory.API().Metadata, helm.StorageResource(kind), metav1.NamespaceAll, 0, nil, uninstalling).Informer()
		o.records[kind] = informer.GetStore()
		go informer.RunWithContext(ctx)
	}
}

// trackers lists the uninstalls that may be waiting, oldest first.
func (o *Observer) trackers() (trackers []*tracker) {
	for kind, store := range o.records {
		for _, item := range store.List() {
			record, ok := helm.RecordOf(object.NewObject(kind, &item.(*metav1.PartialObjectMetadata).ObjectMeta))
			if !ok {
				continue
			}
			n, waits := o.Gate.waitingNote(record)
			// Most uninstalls are over in a moment.
			if waits && time.Since(n.Since) > observeEvery && time.Now().Before(n.Deadline) {
				trackers = append(trackers, o.Gate.track(record, n))
			}
		}
	}
	slices.SortFunc(trackers, func(a, b *tracker) int {
		return cmp.Or(a.note.Since.Compare(b.note.Since), cmp.Compare(a.record.UID, b.record.UID))
	})
	return trackers
}

func (o *Observer) observe(ctx context.Context) {
	trackers := o.trackers()
	// A look that is slow goes on by itself, and shows in a later round.
	looking, cancel := context.WithTimeout(ctx, observeEvery)
	defer cancel()
	var looks errgroup.Group
	for _, t := range trackers {
		looks.Go(func() error {
			_, err := t.look(looking)
			return err
		})
	}
	// The request that waits for the same look logs its error.
	_ = looks.Wait()

	waits := map[*tracker]teardown.Verdict{}
	for _, t := range trackers {
		s := t.current()
		if s.plan == nil {
			continue
		}
		verdict := t.governing(s).Forecast(s.plan, time.Now())
		begun := s.plan.Underway() || len(s.plan.Blind) > 0
		if begun && !verdict.Release {
			waits[t] = verdict
			t.remember(verdict.Wait)
		}
	}
	select {
	case <-o.Elected:
		maps.DeleteFunc(waits, func(t *tracker, _ teardown.Verdict) bool { return t.superseded(ctx) })
		o.report(trackers, waits)
	default:
	}
}

func (o *Observer) report(trackers []*tracker, waits map[*tracker]teardown.Verdict) {
	byPolicy, oldest := map[string][]v1alpha1.HeldNamespace{}, int64(0)
	for _, t := range trackers {
		verdict, waiting := waits[t]
		if !waiting {
			continue
		}
		oldest = cmp.Or(oldest, t.note.Since.Unix())
		for _, p := range o.Gate.Inventory.Set().Teardown.ForUninstalls() {
			wait, ok := verdict.ByPolicy[p.Name]
			if !ok {
				continue
			}
			byPolicy[p.Name] = append(byPolicy[p.Name], v1alpha1.HeldNamespace{
				Name: t.note.Namespace, HelmRelease: t.record.Release, Dependents: int32(len(wait.Dependents)), Awaiting: wait.String(),
				Since: metav1.NewTime(t.note.Since.Truncate(time.Second)), Deadline: metav1.NewTime(wait.Deadline.Truncate(time.Second)),
			})
			if _, reported := o.waits[t].ByPolicy[p.Name]; !reported {
				o.Gate.Events.OnPolicy(policykind.Teardown, p, t.name().String(), report.Held, eventNote(t.name(), "waits", wait))
			}
		}
	}
	o.waits = waits
	o.Status.SetHeld(v1alpha1.ScopeHelmRelease, byPolicy)
	metrics.WaitingUninstalls.Set(float64(len(waits)))
	metrics.OldestUninstallWait.Set(float64(oldest))
}
