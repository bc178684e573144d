// Package cluster defines the [Source] from which Belay reads a cluster, and has the live one.
// Package files has the other, so whatever reads only through a Source also works offline.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrNotInFiles answers a question that only a live cluster could. Like any other error, it never means absence.
var ErrNotInFiles = errors.New("not in the files")

// ErrPartlyInFiles ends a list of which the files may have only some objects. Those have been visited. It is an [ErrNotInFiles].
var ErrPartlyInFiles = fmt.Errorf("partly %w", ErrNotInFiles)

// Source answers questions about one cluster, and changes nothing in it. Its errors are the
// API server's: an object is absent only if a NotFound names it. It is safe for concurrent use.
type Source interface {
	// Discover says what the cluster serves.
	Discover(ctx context.Context) (Discovery, error)
	// Each visits the metadata of the selected objects, and returns the list's resourceVersion.
	Each(ctx context.Context, s Selection, visit func(*metav1.ObjectMeta)) (string, error)
	// EachWhole visits the selected objects as JSON, until visit fails.
	EachWhole(ctx context.Context, s Selection, visit func(json.RawMessage) error) error
	// Get reads one object's metadata.
	Get(ctx context.Context, at Address) (*metav1.ObjectMeta, error)
	// GetWhole reads one object as JSON.
	GetWhole(ctx context.Context, at Address) (json.RawMessage, error)
	// Allowed makes an access review. One that names no user and no group is about the caller.
	Allowed(ctx context.Context, question authorizationv1.SubjectAccessReviewSpec) (bool, error)
	// DryRun asks what the API server would do with a request. Every delete, dry or not, is sent by package write.
	DryRun(ctx context.Context, request DryRun) (*metav1.ObjectMeta, error)
}

// Origin says where a source's objects come from.
type Origin int

// The origins.
const (
	// FromCluster is a live cluster.
	FromCluster Origin = iota
	// FromSnapshot is what `belay snapshot` wrote. It says what it lacks.
	FromSnapshot
	// FromExport is what a tool such as `kubectl get` read from a cluster. It may lack anything.
	FromExport
	// FromManifests is objects that have never been in a cluster. They are taken to be all of a healthy one.
	FromManifests
)

// Discovery is what a cluster serves.
type Discovery struct {
	// Resources has an entry, with its group and version set, for each version of each resource.
	// The server's preferred groups and versions come first.
	Resources []metav1.APIResource
	// Failed has the APIs that didn't answer.
	Failed map[schema.GroupVersion]error
	// Omitted has the resources of which files say nothing. A search of every kind skips them.
	Omitted map[schema.GroupResource]bool
	Origin  Origin
	// Taken is when a snapshot was made, and zero for any other source.
	Taken time.Time
	// Withheld has the keys of the annotations that a snapshot was stripped of, by Kind.group.
	Withheld map[string][]string
	// Fields has the paths outside the metadata that a snapshot keeps of every object, by Kind.group.
	Fields map[string][]string
}

// Address locates an object.
type Address struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

// Selection is the objects of one resource in a namespace or, if that is empty, in all.
type Selection struct {
	Resource  schema.GroupVersionResource
	Namespace string
	Options   metav1.ListOptions
}

// DryRun is a request that goes through admission and is not stored. It is a patch or a create.
type DryRun struct {
	Address
	// JSONPatch is an RFC 6902 patch of the object.
	JSONPatch []byte
	// Create is a new object, as JSON. The address then has no name.
	Create json.RawMessage
}
