package chaos

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/seeded"
)

// change is one version of an object, or its removal.
type change struct {
	*metav1.ObjectMeta
	ref  ref
	gone bool
	// revision orders changes across kinds, since one etcd stores them all.
	revision int64
	// at is when the watch delivered it.
	at time.Time
}

func newChange(kind string, m *metav1.ObjectMeta, gone bool) change {
	m.ManagedFields = nil
	// The control plane is ours, and its resourceVersions are etcd's revisions.
	revision, _ := strconv.ParseInt(m.ResourceVersion, 10, 64)
	return change{ObjectMeta: m, ref: ref{kind, m.Namespace, m.Name}, gone: gone, revision: revision, at: time.Now()}
}

// journal records every change to the kinds of a run, straight from the API server.
type journal struct {
	cluster *cluster.Cluster
	mu      sync.Mutex
	changes []change
}

func emptyList(kind string) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kinds[kind].GroupVersion().WithKind(kind + "List"))
	return list
}

func listAll(ctx context.Context, c *cluster.Cluster) (objects []change, _ error) {
	for kind := range kinds {
		list := emptyList(kind)
		// A kind whose CRD is away has no objects.
		if err := c.Client.List(ctx, list); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		for i := range list.Items {
			objects = append(objects, newChange(kind, &list.Items[i].ObjectMeta, false))
		}
	}
	return objects, nil
}

func startJournal(ctx context.Context, c *cluster.Cluster, background *sync.WaitGroup) (*journal, error) {
	api, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	j := &journal{cluster: c}
	for kind, resource := range kinds {
		background.Go(func() {
			// Nothing is compacted, so a watch from the first revision replays the kind's whole past.
			for version := "1"; seeded.Pause(ctx, 100*time.Millisecond); {
				if w, err := api.Resource(resource).Watch(ctx, metav1.ListOptions{ResourceVersion: version}); err == nil {
					version = cmp.Or(j.follow(kind, w), version)
				}
			}
		})
	}
	return j, nil
}

// follow records a watch's events until it ends, and returns the version of the last.
func (j *journal) follow(kind string, w watch.Interface) (version string) {
	defer w.Stop()
	for event := range w.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			break
		}
		version = obj.ResourceVersion
		j.mu.Lock()
		j.changes = append(j.changes, newChange(kind, &obj.ObjectMeta, event.Type == watch.Deleted))
		j.mu.Unlock()
	}
	return version
}

// snapshot returns the changes so far, in the order in which they were stored.
func (j *journal) snapshot() []change {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.SortedFunc(slices.Values(j.changes), func(a, b change) int { return cmp.Compare(a.revision, b.revision) })
}

// confirm checks that the changes add up to just what a list finds now.
func (j *journal) confirm(ctx context.Context, changes []change) error {
	replayed, listed := map[ref]int64{}, map[ref]int64{}
	for _, c := range changes {
		if replayed[c.ref] = c.revision; c.gone {
			delete(replayed, c.ref)
		}
	}
	objects, err := listAll(ctx, j.cluster)
	for _, o := range objects {
		listed[o.ref] = o.revision
	}
	if err == nil && !maps.Equal(replayed, listed) {
		return errors.New("the cluster is still changing, or the watches missed a change")
	}
	return err
}
