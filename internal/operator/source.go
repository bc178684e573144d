package operator

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// ErrHidden marks a read that failed in a command, whose user may be allowed to see only part of
// the cluster. A Finder goes on with what it could read. Any other error ends the question.
var ErrHidden = errors.New("part of the cluster can't be read")

// Source is what a Finder reads. What it returns is shared, and must not be changed.
type Source interface {
	// Resource gives a kind's plural name.
	Resource(schema.GroupKind) schema.GroupResource
	// Workloads lists the cluster's Deployments, StatefulSets and DaemonSets.
	Workloads(context.Context) ([]*Record, error)
	// Nearby lists further workloads in an object's own namespace, where that is cheap.
	Nearby(ctx context.Context, namespace string) []*Record
	// Pods lists the Pods that run as an account.
	Pods(context.Context, Account) ([]*Record, error)
	// Accounts lists ServiceAccounts. It may leave out those that a binding names.
	Accounts(context.Context) ([]Account, error)
	// RBAC returns the cluster's roles and bindings. With ErrHidden it returns those that could be read.
	RBAC(context.Context) (*RBAC, error)
	// Allowed asks the API server about a right, for when RBAC is hidden.
	Allowed(context.Context, Account, Request) (bool, error)
	// FieldManager says who set a finalizer on an object, or on another of its kind and namespace.
	FieldManager(ctx context.Context, o *object.Object, finalizer string) (string, error)
	// Workload reads the Pod template of an object of any kind that has one. It is nil if the object has gone.
	Workload(context.Context, *object.Object) (*Record, error)
	// List lists a namespace's Services, Leases, NetworkPolicies or claims.
	List(ctx context.Context, kind schema.GroupKind, namespace string) ([]*Record, error)
	// Find reads an object's metadata. It is nil if there is no such object.
	Find(context.Context, object.Ref) (*object.Object, error)
	// Observations returns what admission has seen, as far as it can be read.
	Observations(context.Context) Observations
	// Recalled returns the same source, content with reads that are up to a minute old.
	Recalled() Source
}
