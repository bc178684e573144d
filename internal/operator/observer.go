package operator

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
)

const (
	// queuedSightings bounds what waits to be stored. What doesn't fit is dropped, and seen again at the next write.
	queuedSightings = 256
	// Each update of a webhook configuration makes every API server load it again.
	storeEvery, storeBurst = 5 * time.Second, 10
)

// Observer stores what admission sees of finalizers, for all replicas and across restarts.
type Observer struct {
	source *Watched
	// client writes, and live reads from the API server.
	client client.Client
	live   client.Reader
	queue  chan sighting
	stored atomic.Pointer[Observations]
}

// sighting is an observation whose Pod has not been traced to its workload.
type sighting struct {
	Observation
	pod object.Mark
}

// NewObserver gives a source the stored observations, and keeps them up to date while the manager runs.
func NewObserver(ctx context.Context, mgr manager.Manager, source *Watched) (*Observer, error) {
	o := &Observer{source: source, client: mgr.GetClient(), live: mgr.GetAPIReader(), queue: make(chan sighting, queuedSightings)}
	o.stored.Store(new(Observations))
	source.observations = func() Observations { return *o.stored.Load() }
	informer, err := mgr.GetCache().GetInformer(ctx, &admissionv1.ValidatingWebhookConfiguration{})
	if err != nil {
		return nil, err
	}
	load := func(configuration any) {
		stored := ParseObservations(configuration.(client.Object).GetAnnotations()[AnnotationObservations])
		o.stored.Store(&stored)
		source.changed()
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: load, UpdateFunc: func(_, now any) { load(now) }})
	return o, err
}

// Observe takes note of an update. It never waits, since an operator's own work does.
func (o *Observer) Observe(u Update) {
	for _, seen := range u.observations() {
		select {
		case o.queue <- sighting{seen, u.Pod}:
		default:
		}
	}
}

// NeedLeaderElection is false: any replica may be asked about an update.
func (*Observer) NeedLeaderElection() bool { return false }

// Start stores what is observed until the context ends.
func (o *Observer) Start(ctx context.Context) error {
	log, pace := logr.FromContextOrDiscard(ctx).WithName("operators"), rate.NewLimiter(rate.Every(storeEvery), storeBurst)
	var news Observations
	for {
		var due <-chan time.Time
		if len(news) > 0 && len(o.queue) == 0 {
			due = time.After(time.Duration((1 - pace.Tokens()) * float64(storeEvery)))
		}
		select {
		case <-ctx.Done():
			return nil
		case s := <-o.queue:
			seen, counts, err := o.trace(ctx, s)
			if err != nil {
				log.V(1).Info("A Pod that changed a finalizer can't be read", "pod", s.pod.Ref.String(), "error", err.Error())
			}
			if counts && !o.stored.Load().has(seen) && !news.has(seen) && len(news) < queuedSightings {
				news = append(news, seen)
			}
			if len(news) == 0 || pace.Tokens() < 1 {
				continue
			}
		case <-due:
		}
		pace.Reserve()
		if err := o.store(ctx, news); err != nil && ctx.Err() == nil {
			log.Error(err, "Storing who changed a finalizer failed")
		}
		news = nil
	}
}

// trace finds the workload of a sighting's Pod. A Job's doesn't count: it is somebody's script, or a chart's hook.
func (o *Observer) trace(ctx context.Context, s sighting) (seen Observation, counts bool, err error) {
	if s.pod.Name == "" {
		return s.Observation, true, nil
	}
	owner, err := shared(ctx, o.source, fmt.Sprint("workload of ", s.pod.UID), keptFor, func(ctx context.Context) (object.Ref, error) {
		pod, err := o.source.api.Get(ctx, builtIn(object.KindPod), s.pod.Ref)
		switch {
		case err != nil:
			return object.Ref{}, err
		case pod == nil || pod.UID != s.pod.UID:
			return object.Ref{}, fmt.Errorf("%s has gone", s.pod.Ref)
		}
		return WorkloadOf(pod), nil
	})
	if slices.Contains(workloadKinds, owner.Kind) {
		s.Workload = workloadName(owner)
	} else {
		s.Workload = loosePod
	}
	return s.Observation, err == nil && owner.Kind != kindJob, err
}

func (o *Observer) store(ctx context.Context, news Observations) error {
	workloads, err := o.source.Workloads(ctx)
	if err != nil {
		return err
	}
	stale := func(seen Observation) bool {
		return !slices.ContainsFunc(workloads, func(w *Record) bool { return seen.of(Suspect{Workload: w, Account: w.Template.Account}) })
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		configuration := &admissionv1.ValidatingWebhookConfiguration{}
		if err := o.live.Get(ctx, client.ObjectKey{Name: route.Configuration}, configuration); err != nil {
			return client.IgnoreNotFound(err)
		}
		stored := ParseObservations(configuration.Annotations[AnnotationObservations])
		all := stored
		for _, seen := range news {
			all = all.with(seen, stale)
		}
		if all.String() == stored.String() {
			return nil
		}
		metav1.SetMetaDataAnnotation(&configuration.ObjectMeta, AnnotationObservations, all.String())
		return o.client.Update(ctx, configuration)
	})
}
