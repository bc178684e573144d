package deferral

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	concurrentReads = 8
	// Helm sends all the deletes of an uninstall within moments, and they share one look at the release.
	assessmentMemory = 5 * time.Second
)

// Deferrer decides which deletes are deferred, and stores them. It is safe for concurrent use.
type Deferrer struct {
	api *kube.Client
	// assessments has the latest *assessment of each release.
	assessments *cache.Expiring
	assessing   singleflight.Group
	// decoding lets one release be decoded at a time, which bounds the memory.
	decoding chan struct{}
}

// NewDeferrer returns a Deferrer that has looked at no release.
func NewDeferrer(api *kube.Client) *Deferrer {
	return &Deferrer{api: api, assessments: cache.NewExpiring(), decoding: make(chan struct{}, 1)}
}

// assessment is one look at a release that is being uninstalled.
type assessment struct {
	// record has no deletes.
	record Record
	// objects has the live objects that the uninstall deletes.
	objects map[types.UID]*policy.Object
	survey  policy.Survey
	// mayDelete says, for each held kind, whether Belay has that right.
	mayDelete map[schema.GroupKind]func() (bool, error)
}

// Offer is a delete that a policy puts off, or in Audit mode would.
type Offer struct {
	// Defers is false in Audit mode.
	Defers bool

	record Record
	object v1alpha1.ObjectReference
	wait   policy.Wait
}

// Consider returns nil for a delete that should go ahead as it is.
func (d *Deferrer) Consider(ctx context.Context, set *policy.Set, o *policy.Object) (*Offer, error) {
	release := releaseOf(o)
	value, _ := d.assessments.Get(release)
	a, _ := value.(*assessment)
	// Letting a delete pass needs no confirmation.
	if a != nil && a.objects[o.UID] != nil && a.offer(set, o) == nil {
		return nil, nil
	}
	found, err := revisions(ctx, d.api, release)
	i := slices.IndexFunc(found, func(o *policy.Object) bool { return o.Labels["status"] == "uninstalling" })
	if i < 0 {
		return nil, err
	}
	// An uninstall that failed leaves its revision as it was, even after the release has been upgraded.
	if slices.ContainsFunc(found, func(o *policy.Object) bool { return revisionOf(o) > revisionOf(found[i]) }) {
		return nil, nil
	}
	if a == nil || a.record.Spec.Release.StorageUID != found[i].UID {
		value, err, _ := d.assessing.Do(string(found[i].UID), func() (any, error) { return d.assess(ctx, set, release, found[i]) })
		if err != nil {
			return nil, err
		}
		a = value.(*assessment)
		d.assessments.Set(release, a, assessmentMemory)
	}
	offer := a.offer(set, o)
	if offer != nil && offer.Defers {
		if allowed, err := a.mayDelete[o.Kind](); !allowed {
			return nil, err
		}
	}
	return offer, nil
}

func revisionOf(storage *policy.Object) int {
	// A label that is no number sorts first.
	revision, _ := strconv.Atoi(storage.Labels["version"])
	return revision
}

func (a *assessment) offer(set *policy.Set, o *policy.Object) *Offer {
	spec := a.record.Spec
	for _, under := range []*policy.Set{set, set.Rehearsal()} {
		u := under.UninstallUnder(spec.Policies, spec.Since.Time)
		if a.objects[o.UID] == nil || !u.Holds(o) {
			continue
		}
		if verdict := u.Judge(a.survey, time.Now()); !verdict.Release {
			return &Offer{Defers: under == set, record: a.record, object: referenceTo(o, set.Kinds()), wait: verdict.Wait}
		}
	}
	return nil
}

func (d *Deferrer) assess(ctx context.Context, set *policy.Set, release types.NamespacedName, storage *policy.Object) (*assessment, error) {
	kinds := set.Kinds()
	namespace, err := d.api.Get(ctx, kinds[policy.KindNamespace].Resource, policy.Ref{Kind: policy.KindNamespace, Name: release.Namespace})
	if namespace == nil {
		return &assessment{}, err
	}
	stored, deleted, err := d.decode(ctx, storage, kinds)
	if err != nil {
		return nil, err
	}
	// Helm's clock may be ahead, and must not put the timeout off.
	began := slices.MinFunc([]time.Time{cmp.Or(stored.Info.Deleted, time.Now()), time.Now()}, time.Time.Compare)
	a := &assessment{objects: map[types.UID]*policy.Object{}, mayDelete: map[schema.GroupKind]func() (bool, error){}}
	a.record.Name = fmt.Sprintf("%s.%s.%.8s", release.Namespace, strings.ToLower(strings.ReplaceAll(release.Name, "_", "-")), storage.UID)
	spec := &a.record.Spec
	spec.Release, spec.Since = v1alpha1.HelmRevision{Namespace: release.Namespace, Name: release.Name, Revision: stored.Version, StorageUID: storage.UID}, metav1.NewTime(began)
	for _, p := range set.Rehearsal().Uninstall(namespace, began).Policies {
		spec.Policies = append(spec.Policies, p.Name)
	}
	if len(spec.Policies) == 0 {
		return a, nil
	}
	if err := d.findObjects(ctx, a, deleted, kinds); err != nil {
		return nil, err
	}
	for _, o := range a.objects {
		if slices.ContainsFunc(o.Finalizers, func(name string) bool { return !policy.OwnFinalizer(name) && !policy.ControlPlaneFinalizer(name) }) {
			spec.Dependents = append(spec.Dependents, referenceTo(o, kinds))
		}
		if right := (policy.Right{Resource: kinds[o.Kind].Resource.GroupResource(), Verb: "delete"}); a.mayDelete[o.Kind] == nil {
			a.mayDelete[o.Kind] = sync.OnceValues(func() (bool, error) { return d.api.HasRight(context.WithoutCancel(ctx), right) })
		}
	}
	for kind, served := range kinds {
		if deleted[policy.Ref{Kind: policy.KindDefinition, Name: served.Resource.GroupResource().String()}] {
			spec.Definitions = append(spec.Definitions, resourceReference(kind, kinds))
		}
	}
	a.survey = Survey(ctx, d.api, spec)
	return a, nil
}

func (d *Deferrer) decode(ctx context.Context, storage *policy.Object, kinds policy.Kinds) (*storedRelease, map[policy.Ref]bool, error) {
	select {
	case d.decoding <- struct{}{}:
		defer func() { <-d.decoding }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	stored, err := readRelease(ctx, d.api, storage)
	if err != nil {
		return nil, nil, err
	}
	deleted, err := stored.deleted(storage.Namespace, kinds)
	return stored, deleted, err
}

// findObjects lists each kind of the release once in each of its namespaces.
func (d *Deferrer) findObjects(ctx context.Context, a *assessment, deleted map[policy.Ref]bool, kinds policy.Kinds) error {
	places := map[policy.Ref]bool{}
	for ref := range deleted {
		places[policy.Ref{Kind: ref.Kind, Namespace: ref.Namespace}] = true
	}
	var mu sync.Mutex
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	release := types.NamespacedName{Namespace: a.record.Spec.Release.Namespace, Name: a.record.Spec.Release.Name}
	for place := range places {
		lists.Go(func() error {
			_, err := d.api.Each(ctx, kinds[place.Kind].Resource, place.Namespace, metav1.ListOptions{LabelSelector: ManagedByHelm.String()}, func(m *metav1.ObjectMeta) {
				if o := policy.NewObject(place.Kind, m); deleted[o.Ref] && releaseOf(o) == release {
					mu.Lock()
					defer mu.Unlock()
					o.Annotations, a.objects[o.UID] = nil, o
				}
			})
			return d.api.IgnoreUndefined(ctx, kinds[place.Kind].Resource, err)
		})
	}
	return lists.Wait()
}

func resourceReference(kind schema.GroupKind, kinds policy.Kinds) v1alpha1.ResourceReference {
	resource := kinds[kind].Resource
	return v1alpha1.ResourceReference{Group: kind.Group, Version: resource.Version, Resource: resource.Resource, Kind: kind.Kind}
}

func referenceTo(o *policy.Object, kinds policy.Kinds) v1alpha1.ObjectReference {
	return v1alpha1.ObjectReference{ResourceReference: resourceReference(o.Kind, kinds), Namespace: o.Namespace, Name: o.Name, UID: o.UID}
}

// Explain says what really happens. It gives only a count, since a CRD's objects may be other tenants'.
func (o *Offer) Explain() string {
	awaited := fmt.Sprintf("%d dependents of release %s have", len(o.wait.Dependents), o.record.Spec.Release.Name)
	if len(o.wait.Dependents) == 1 {
		awaited = fmt.Sprintf("the dependent of release %s has", o.record.Spec.Release.Name)
	}
	subject := fmt.Sprintf("%s %q", strings.ToLower(o.object.Kind), o.object.Name)
	if !o.Defers {
		return fmt.Sprintf("%s would stay until %s gone, but its TeardownPolicy is in Audit mode", subject, awaited)
	}
	return fmt.Sprintf("%s is deleted once %s gone, by %s; or now: kubectl %s",
		subject, awaited, o.wait.Deadline.UTC().Format("15:04:05 UTC"), strings.Join(Override(&o.record), " "))
}

// Store adds a delete to the uninstall's record, which it creates if there is none. In Audit mode it adds no delete.
func (d *Deferrer) Store(ctx context.Context, offer *Offer, propagation metav1.DeletionPropagation, user string) error {
	record := offer.record.DeepCopy()
	record.SetGroupVersionKind(Kind)
	record.Spec.Deletes = []v1alpha1.DeferredDelete{}
	deferred := v1alpha1.DeferredDelete{ObjectReference: offer.object, PropagationPolicy: propagation, User: user}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(record)
	if err != nil {
		return err
	}
	// An append needs no resourceVersion, so the deletes that Helm sends side by side don't conflict.
	value, err := json.Marshal(deferred)
	if err != nil {
		return err
	}
	records, patch := d.api.Dynamic.Resource(Resource), fmt.Appendf(nil, `[{"op":"add","path":"/spec/deletes/-","value":%s}]`, value)
	err = retry.OnError(retry.DefaultRetry, apierrors.IsNotFound, func() error {
		if _, err := records.Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{}); client.IgnoreAlreadyExists(err) != nil || !offer.Defers {
			return client.IgnoreAlreadyExists(err)
		}
		_, err := records.Patch(ctx, record.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("storing the deferred delete of %s: %w", Ref(offer.object), err)
	}
	return nil
}
