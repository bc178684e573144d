package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
)

// Read is the Source of a command. It reads each thing once, with the user's rights,
// and notes as a blind spot what an answer depends on and can't be read.
type Read struct {
	reader *kube.Reader

	lists    memo[listing, []*Record]
	objects  memo[object.Ref, *object.Object]
	managers memo[sample, string]
	reviews  memo[review, bool]
	accounts memo[struct{}, []Account]
	rbac     memo[struct{}, *RBAC]
}

type listing struct {
	kind      schema.GroupKind
	namespace string
}

// sample stands for the objects that are taken to have got a finalizer from the same program.
type sample struct {
	listing
	finalizer string
}

type review struct {
	account Account
	request Request
}

// memo computes each of its values on first use.
type memo[K comparable, V any] struct{ values sync.Map }

func (m *memo[K, V]) get(key K, load func() (V, error)) (V, error) {
	once, _ := m.values.LoadOrStore(key, sync.OnceValues(load))
	return once.(func() (V, error))()
}

// NewRead starts with nothing read.
func NewRead(reader *kube.Reader) *Read { return &Read{reader: reader} }

// Resource implements Source.
func (r *Read) Resource(kind schema.GroupKind) schema.GroupResource {
	if served, ok := r.reader.Kind(kind); ok {
		return schema.GroupResource{Group: kind.Group, Resource: served.Plural}
	}
	return object.Resource(nil, kind)
}

// Workloads implements Source.
func (r *Read) Workloads(ctx context.Context) ([]*Record, error) { return r.WorkloadsIn(ctx, "") }

// WorkloadsIn lists the Deployments, StatefulSets and DaemonSets of one namespace, or of all.
func (r *Read) WorkloadsIn(ctx context.Context, namespace string) ([]*Record, error) {
	var all []*Record
	var hidden error
	for _, kind := range workloadKinds {
		records, err := r.List(ctx, kind, namespace)
		if err != nil {
			r.reader.Note(r.Resource(kind).String()+" in "+cmp.Or(namespace, "all namespaces"), err)
		}
		all, hidden = append(all, records...), cmp.Or(hidden, err)
	}
	return all, hidden
}

// Nearby implements Source. A tenant may read in their own namespace what they may not across the cluster.
func (r *Read) Nearby(ctx context.Context, namespace string) []*Record {
	if namespace == "" {
		return nil
	}
	workloads, _ := r.WorkloadsIn(ctx, namespace)
	// Pods only add to what workloads say, so being unable to read them is no blind spot.
	pods, _ := r.List(ctx, object.KindPod, namespace)
	return append(workloads, LoosePods(pods, workloads)...)
}

// Pods implements Source.
func (r *Read) Pods(ctx context.Context, account Account) ([]*Record, error) {
	pods, err := r.List(ctx, object.KindPod, account.Namespace)
	return filter(pods, func(pod *Record) bool { return pod.Template.Account == account }), err
}

// Accounts implements Source.
func (r *Read) Accounts(ctx context.Context) ([]Account, error) {
	return r.accounts.get(struct{}{}, func() ([]Account, error) {
		records, err := r.List(ctx, object.KindServiceAccount, "")
		var accounts []Account
		for _, record := range records {
			if record.Name != defaultAccount {
				accounts = append(accounts, Account{record.Namespace, record.Name})
			}
		}
		return accounts, err
	})
}

// RBAC implements Source.
func (r *Read) RBAC(ctx context.Context) (*RBAC, error) {
	return r.rbac.get(struct{}{}, func() (*RBAC, error) {
		var all []*Record
		var hidden error
		for _, kind := range rbacKinds {
			records, err := r.List(ctx, kind, "")
			all, hidden = append(all, records...), cmp.Or(hidden, err)
		}
		return NewRBAC(all), hidden
	})
}

// Allowed implements Source.
func (r *Read) Allowed(ctx context.Context, account Account, request Request) (bool, error) {
	return r.reviews.get(review{account, request}, func() (bool, error) {
		allowed, err := r.reader.Allowed(ctx, authorizationv1.SubjectAccessReviewSpec{
			User: account.Username(), Groups: account.Groups(),
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: request.Verb, Group: request.Resource.Group, Resource: request.Resource.Resource, Namespace: request.Namespace, Name: request.Name,
			},
		})
		if err == nil {
			return allowed, nil
		}
		// Files answer no review, and a user may be allowed to read roles but not to ask.
		if rbac, hidden := r.RBAC(ctx); hidden == nil {
			return rbac.Allows(account, request), nil
		}
		r.reader.Note("the rights of "+account.String(), err)
		return false, hide(err)
	})
}

// FieldManager implements Source.
func (r *Read) FieldManager(ctx context.Context, o *object.Object, finalizer string) (string, error) {
	return r.managers.get(sample{listing{o.Kind, o.Namespace}, finalizer}, func() (string, error) {
		live, err := r.reader.Find(ctx, kube.RefTo(o.Ref))
		switch {
		case kube.Absent(err):
			return "", nil
		case err != nil:
			return "", hide(err)
		}
		return FieldManager(live.ManagedFields, finalizer), nil
	})
}

// Workload implements Source.
func (r *Read) Workload(ctx context.Context, o *object.Object) (*Record, error) {
	if !hasTemplate(o.Kind) {
		return nil, nil
	}
	records, err := r.List(ctx, o.Kind, o.Namespace)
	if err != nil {
		r.reader.Note(kube.RefTo(o.Ref).String(), err)
	}
	if i := slices.IndexFunc(records, func(record *Record) bool { return record.Name == o.Name }); i >= 0 {
		return records[i], nil
	}
	return nil, err
}

// List implements Source, for every kind that NewRecord knows. An empty namespace means all.
func (r *Read) List(ctx context.Context, kind schema.GroupKind, namespace string) ([]*Record, error) {
	if _, listed := r.lists.values.Load(listing{kind, ""}); listed && namespace != "" {
		if all, err := r.List(ctx, kind, ""); err == nil {
			return filter(all, func(record *Record) bool { return record.Namespace == namespace }), nil
		}
	}
	return r.lists.get(listing{kind, namespace}, func() ([]*Record, error) {
		served, ok := r.reader.Kind(kind)
		if !ok {
			return nil, hide(object.ErrNotServed)
		}
		records, err := listers[kind](ctx, r.reader, served, namespace)
		return records, hide(err)
	})
}

// Find implements Source.
func (r *Read) Find(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return r.objects.get(ref, func() (*object.Object, error) {
		o, err := r.reader.Find(ctx, kube.RefTo(ref))
		switch {
		case kube.Absent(err):
			return nil, nil
		case err != nil:
			return nil, hide(err)
		}
		return &o.Object, nil
	})
}

// Observations implements Source. Without Belay, or the right to read its webhook configuration, there are none.
func (r *Read) Observations(ctx context.Context) Observations {
	kind := schema.GroupKind{Group: admissionv1.GroupName, Kind: "ValidatingWebhookConfiguration"}
	configuration, _ := r.Find(ctx, object.Ref{Kind: kind, Name: route.Configuration})
	if configuration == nil {
		return nil
	}
	return ParseObservations(configuration.Annotations[AnnotationObservations])
}

// Recalled implements Source.
func (r *Read) Recalled() Source { return r }

// hiddenError is ErrHidden with the text of its cause.
type hiddenError struct{ error }

func (e hiddenError) Unwrap() []error { return []error{e.error, ErrHidden} }

func hide(err error) error {
	if err == nil {
		return nil
	}
	return hiddenError{err}
}

var listers = map[schema.GroupKind]func(context.Context, *kube.Reader, kube.Kind, string) ([]*Record, error){
	object.KindDeployment:         listRecords[appsv1.Deployment],
	object.KindStatefulSet:        listRecords[appsv1.StatefulSet],
	object.KindDaemonSet:          listRecords[appsv1.DaemonSet],
	object.KindReplicaSet:         listRecords[appsv1.ReplicaSet],
	kindJob:                       listRecords[batchv1.Job],
	kindCronJob:                   listRecords[batchv1.CronJob],
	object.KindPod:                listRecords[corev1.Pod],
	object.KindRole:               listRecords[rbacv1.Role],
	object.KindClusterRole:        listRecords[rbacv1.ClusterRole],
	object.KindRoleBinding:        listRecords[rbacv1.RoleBinding],
	object.KindClusterRoleBinding: listRecords[rbacv1.ClusterRoleBinding],
	object.KindServiceAccount:     listRecords[corev1.ServiceAccount],
	object.KindService:            listRecords[corev1.Service],
	object.KindClaim:              listRecords[corev1.PersistentVolumeClaim],
	object.KindNetworkPolicy:      listRecords[networkingv1.NetworkPolicy],
	kindLease:                     listRecords[coordinationv1.Lease],
}

func listRecords[T any](ctx context.Context, reader *kube.Reader, kind kube.Kind, namespace string) ([]*Record, error) {
	items, err := kube.ListJSON[trimmed[T]](ctx, reader, kind, namespace)
	records := make([]*Record, len(items))
	for i, item := range items {
		records[i] = item.record
	}
	return records, err
}

// trimmed decodes a T and keeps only its record, so that a list is never held whole.
type trimmed[T any] struct{ record *Record }

func (t *trimmed[T]) UnmarshalJSON(data []byte) error {
	var decoded any = new(T)
	if err := json.Unmarshal(data, decoded); err != nil {
		return err
	}
	whole, ok := decoded.(runtime.Object)
	if !ok {
		return fmt.Errorf("%T is no Kubernetes object", decoded)
	}
	t.record = NewRecord(whole)
	return nil
}
