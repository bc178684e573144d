package diagnose

import (
	"context"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// Options adjusts an explanation.
type Options struct {
	// Operator, if not nil, replaces the search for the controller behind a finalizer.
	Operator *Operator
	// Probe allows dry runs, which confirm that admission refuses a request.
	Probe bool
	// ClusterFlags go into each suggested command, so that it reaches the cluster that was examined.
	ClusterFlags []string
	// Program is how the user calls Belay: belay, or kubectl belay.
	Program []string
}

// Examiner answers questions about one moment in a cluster's life. It reads each
// thing once, so a later look needs a new one. It is not safe for concurrent use.
type Examiner struct {
	Options
	cluster   *kube.Reader
	leftovers *leftover.Finder

	// open holds the objects on the way from the first one to the one being explained.
	open map[types.UID]bool
	// explained holds what each object that is done with waits for.
	explained map[types.UID][]*Finding
	// unwritable holds the objects from which admission lets no one remove a finalizer.
	unwritable map[types.UID]bool

	objects           memo[kube.Ref, *kube.Object]
	contents          memo[string, listing]
	terminating       memo[string, []*kube.Object]
	namesakes         memo[identity, listing]
	referring         memo[types.UID, []reference]
	edges             memo[types.UID, []graph.Edge]
	documents         memo[types.UID, document]
	workloads         once[*operator.Read]
	pods              memo[string, []pod]
	nodes             memo[string, *Finding]
	services          memo[kube.Ref, *Finding]
	rights            memo[accessQuestion, access]
	absentAccounts    memo[account, bool]
	aggregated        memo[schema.GroupVersion, bool]
	removals          memo[finalizerOf, refusal]
	unreachable       map[string]*Finding
	refusalEvents     once[[]corev1.Event]
	admissionPolicies once[[]admissionregistrationv1.ValidatingAdmissionPolicy]
	naming            once[*graph.Graph]
	model             once[*world.Graph]
	admission         once[[]webhook]
	operators         once[*operator.Finder]
	attachments       once[[]attachment]
	belay             once[*Finding]
	stored            once[policy.Input]
	corrections       once[*protection.Set]
	world             once[*world.World]
}

// NewExaminer starts with nothing read.
func NewExaminer(c *kube.Reader, options Options) *Examiner {
	options.Probe = options.Probe && c.Live()
	return &Examiner{
		Options: options, cluster: c, leftovers: leftover.New(c),
		open: map[types.UID]bool{}, explained: map[types.UID][]*Finding{}, unwritable: map[types.UID]bool{}, unreachable: map[string]*Finding{},
	}
}

// memo computes each of its values on first use.
type memo[K comparable, V any] map[K]V

func (m *memo[K, V]) get(key K, load func() V) V {
	if *m == nil {
		*m = memo[K, V]{}
	}
	value, known := (*m)[key]
	if !known {
		value = load()
		(*m)[key] = value
	}
	return value
}

// once is a memo of one value.
type once[V any] struct{ memo memo[struct{}, V] }

func (o *once[V]) get(load func() V) V { return o.memo.get(struct{}{}, load) }

type listing struct {
	objects  []*kube.Object
	failures []kube.Failure
}

// contentsOf lists a namespace, or with an empty name the objects of the whole cluster that have owners.
func (x *Examiner) contentsOf(ctx context.Context, namespace string) listing {
	return x.contents.get(namespace, func() (l listing) {
		l.objects, l.failures = x.cluster.List(ctx, kube.Query{Namespace: namespace, Keep: func(o *kube.Object) bool {
			trim(o)
			return namespace != "" || len(o.OwnerReferences) > 0
		}})
		return l
	})
}

// trim drops the bulky metadata that is only read of terminating objects.
func trim(o *kube.Object) {
	if !o.Terminating() {
		o.ManagedFields, o.Annotations = nil, nil
	}
}

// lookUp is nil for an object that is gone, and for one that can't be read, which becomes a blind spot.
func (x *Examiner) lookUp(ctx context.Context, ref kube.Ref) *kube.Object {
	return x.objects.get(ref, func() *kube.Object {
		o, err := x.cluster.Find(ctx, ref)
		if err != nil && !kube.Absent(err) {
			x.cluster.Note(ref.String(), err)
		}
		return o
	})
}

// inTerminatingNamespace is false if the namespace can't be read.
func (x *Examiner) inTerminatingNamespace(ctx context.Context, o *kube.Object) bool {
	return o.Namespace != "" && x.lookUp(ctx, namespaceRef(o.Namespace)).Terminating()
}

// listWhole reads the fields that T names from every object of a kind, in a namespace or in all.
func listWhole[T any](ctx context.Context, x *Examiner, group, kind, namespace string) ([]T, error) {
	served, _ := x.cluster.Kind(schema.GroupKind{Group: group, Kind: kind})
	return kube.ListJSON[T](ctx, x.cluster, served, namespace)
}

// selectWhole is listWhole with selectors.
func selectWhole[T any](ctx context.Context, x *Examiner, kind schema.GroupKind, namespace string, options metav1.ListOptions) ([]T, error) {
	served, _ := x.cluster.Kind(kind)
	return kube.SelectJSON[T](ctx, x.cluster, served, namespace, options)
}

var (
	eventKind         = schema.GroupKind{Kind: "Event"}
	endpointSliceKind = schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"}
)

// identity is the part of an object's metadata that names it.
type identity struct{ Namespace, Name string }

func namespaceRef(name string) kube.Ref {
	return kube.RefTo(object.Ref{Kind: object.KindNamespace, Name: name})
}

func definitionOf(kind kube.Kind) kube.Ref {
	return kube.RefTo(object.Ref{Kind: object.KindDefinition, Name: kind.Resource()})
}

func partition[T any](all []T, test func(T) bool) (yes, no []T) {
	for _, item := range all {
		if test(item) {
			yes = append(yes, item)
		} else {
			no = append(no, item)
		}
	}
	return yes, no
}

func filter[T any](all []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !test(item) })
}
