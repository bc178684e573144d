package uninstall

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

const concurrentReads = 8

// place is a kind in a namespace, or in all.
type place struct {
	kind      schema.GroupKind
	namespace string
}

// survey reads, live, a release's objects and the finalized ones that its workloads may serve.
func (g *Gate) survey(ctx context.Context, view *inventory.View, release *helm.Release, under teardown.Uninstall) *teardown.Plan {
	deletes, places := map[object.Ref]bool{}, map[place]bool{}
	for _, ref := range release.Deletes(view.Set.Kinds()) {
		deletes[ref], places[place{ref.Kind, ref.Namespace}] = true, true
	}
	targets := g.list(ctx, view, places, helm.ManagedByHelm.String(), func(o *object.Object) bool {
		of, _ := helm.ReleaseOf(o)
		return deletes[o.Ref] && of == release.Name
	})

	model := view.WithContext(ctx).Graph(time.Now())
	model.Operators = running{Operators: model.Operators, ctx: ctx, source: g.Inventory.Operators.Source()}
	var around teardown.Survey
	if len(under.Policies) > 0 {
		served, err := g.served(ctx, model, targets.Objects, under)
		around = g.list(ctx, view, served, "", (*object.Object).Finalized)
		if err != nil {
			around.Blind = append(around.Blind, teardown.BlindSpot{Kind: object.KindDeployment, Err: err})
		}
	}
	around.Blind = append(around.Blind, targets.Blind...)
	plan := under.Plan(model, targets.Objects, around)
	plan.Blind = slices.DeleteFunc(plan.Blind, func(b teardown.BlindSpot) bool { return lasting(b.Err) })
	return plan
}

// lasting says that a read will fail again, so that waiting can't help. An operator can't read what can't be converted either.
func lasting(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || kube.ConversionFailed(err)
}

// numerous has the kinds that are too many to list across the cluster, unless a policy names them.
var numerous = []string{"ConfigMap", "ControllerRevision", "EndpointSlice", "Endpoints", "Event", "Lease", "Pod", "ReplicaSet", "Secret"}

// served lists where the workloads that go with a release may remove a finalizer.
func (g *Gate) served(ctx context.Context, model *graph.Graph, targets []*object.Object, under teardown.Uninstall) (map[place]bool, error) {
	namespaces := map[string]bool{}
	for _, o := range targets {
		namespaces[o.Namespace] = true
	}
	accounts, err := g.accountsOf(ctx, model.Delete("", targets...), namespaces)
	if len(accounts) == 0 {
		return nil, err
	}
	rbac, failed := g.Inventory.Operators.Source().RBAC(ctx)
	if failed != nil {
		return nil, failed
	}
	places := map[place]bool{}
	for kind, served := range model.Kinds {
		awaited, named := under.Awaits(kind)
		if !awaited || !served.Deletable {
			continue
		}
		finalizes := func(namespace string) bool {
			return slices.ContainsFunc(accounts, func(account operator.Account) bool {
				request := operator.Request{Resource: served.Resource.GroupResource(), Namespace: namespace}
				update, patch := request, request
				update.Verb, patch.Verb = "update", "patch"
				return rbac.Allows(account, update) || rbac.Allows(account, patch)
			})
		}
		listable := named || operator.Custom(kind) || !slices.Contains(numerous, kind.Kind)
		if listable && finalizes("") {
			places[place{kind: kind}] = true
			continue
		}
		for namespace := range namespaces {
			if served.Namespaced && namespace != "" && finalizes(namespace) {
				places[place{kind, namespace}] = true
			}
		}
	}
	return places, err
}

// accountsOf lists the accounts of the workloads that a deletion takes in some namespaces.
func (g *Gate) accountsOf(ctx context.Context, deletion *graph.Deletion, namespaces map[string]bool) (accounts []operator.Account, err error) {
	workloads, err := g.Inventory.Operators.Source().Workloads(ctx)
	for _, workload := range workloads {
		if !namespaces[workload.Namespace] || slices.Contains(accounts, workload.Template.Account) {
			continue
		}
		taken, failed := deletion.Takes(workload.Object)
		err = cmp.Or(err, failed)
		if taken != nil {
			accounts = append(accounts, workload.Template.Account)
		}
	}
	return accounts, err
}

// list makes one list for each place, and keeps the objects that pass a test.
func (g *Gate) list(ctx context.Context, view *inventory.View, places map[place]bool, selector string, keep func(*object.Object) bool) teardown.Survey {
	var survey teardown.Survey
	var mu sync.Mutex
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	api := g.Inventory.API()
	for at := range places {
		served, ok := view.Set.Kinds()[at.kind]
		if !ok {
			continue
		}
		lists.Go(func() error {
			var found []*object.Object
			_, err := api.Each(ctx, served.Resource, at.namespace, metav1.ListOptions{LabelSelector: selector}, func(m *metav1.ObjectMeta) {
				if o := object.NewObject(at.kind, m); keep(o) {
					// That annotation can hold a copy of the whole object.
					delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
					found = append(found, o)
				}
			})
			err = api.IgnoreUndefined(ctx, served.Resource, err)
			mu.Lock()
			defer mu.Unlock()
			survey.Objects = append(survey.Objects, found...)
			if err != nil {
				survey.Blind = append(survey.Blind, teardown.BlindSpot{Kind: at.kind, Err: err})
			}
			return nil
		})
	}
	// A list that fails is a blind spot, and no error.
	_ = lists.Wait()
	slices.SortFunc(survey.Objects, func(a, b *object.Object) int { return cmp.Compare(a.String(), b.String()) })
	slices.SortFunc(survey.Blind, func(a, b teardown.BlindSpot) int { return cmp.Compare(a.Kind.String(), b.Kind.String()) })
	return survey
}

// poll reads some objects again, with one list for each kind. Those that have gone are left out.
func (g *Gate) poll(ctx context.Context, view *inventory.View, objects []*object.Object) (map[types.UID]*object.Object, error) {
	wanted, namespaces := map[types.UID]bool{}, map[schema.GroupKind]string{}
	for _, o := range objects {
		wanted[o.UID] = true
		if namespace, seen := namespaces[o.Kind]; seen && namespace != o.Namespace {
			namespaces[o.Kind] = metav1.NamespaceAll
		} else if !seen {
			namespaces[o.Kind] = o.Namespace
		}
	}
	places := map[place]bool{}
	for kind, namespace := range namespaces {
		places[place{kind, namespace}] = true
	}
	found := g.list(ctx, view, places, "", func(o *object.Object) bool { return wanted[o.UID] })
	for _, blind := range found.Blind {
		if !lasting(blind.Err) {
			return nil, blind.Err
		}
	}
	live := map[types.UID]*object.Object{}
	for _, o := range found.Objects {
		live[o.UID] = o
	}
	return live, nil
}

// running counts an operator that is scaled to zero as gone, since waiting for it can't help.
type running struct {
	graph.Operators
	ctx    context.Context
	source operator.Source
}

func (r running) Behind(o *object.Object, finalizer string) (graph.Operator, error) {
	behind, err := r.Operators.Behind(o, finalizer)
	if len(behind.Workloads) == 0 {
		return behind, err
	}
	for _, workload := range behind.Workloads {
		record, err := r.source.Workload(r.ctx, workload)
		scaled := workload.Kind == object.KindDeployment || workload.Kind == object.KindStatefulSet
		if err != nil || !scaled || record == nil || record.Template.Wanted > 0 {
			return behind, err
		}
	}
	return graph.Operator{Attribution: graph.Gone}, nil
}
