package noharm

import (
	"context"
	"path"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/e2e/internal/cluster"
)

// censusEvery is how often both worlds are listed.
const censusEvery = 2 * time.Second

// counted has the kinds whose objects are compared.
var counted = []schema.GroupVersionKind{
	{Version: "v1", Kind: "Namespace"},
	{Version: "v1", Kind: "Secret"},
	{Version: "v1", Kind: "ConfigMap"},
	{Version: "v1", Kind: "ServiceAccount"},
	{Version: "v1", Kind: "Pod"},
	{Version: "v1", Kind: "PersistentVolumeClaim"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "Role"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "RoleBinding"},
	{Group: "apps", Version: "v1", Kind: "StatefulSet"},
	{Group: "apps", Version: "v1", Kind: "Deployment"},
	{Group: "batch", Version: "v1", Kind: "Job"},
	cluster.Widget.GVK(),
	cluster.Database.GVK(),
}

// key names an object alike in both worlds.
type key struct{ kind, namespace, name string }

func (k key) String() string { return path.Join(k.kind, k.namespace, k.name) }

// story is the name of the story that the object belongs to, if it belongs to one.
func (k key) story() string {
	name, _, _ := strings.Cut(path.Join(k.namespace, k.name), "-")
	return name
}

// census has the objects that the stories had before the first deletion, and what became of each.
type census map[key]*fate

type fate struct {
	uid types.UID
	// gone is when the object was first missed. Until then the rest is its latest state.
	gone        time.Time
	terminating bool
	finalizers  []string
	owners      []metav1.OwnerReference
	// child says that an OwnershipPolicy may delete it.
	child bool
}

func (w *world) list(ctx context.Context) (census, error) {
	found := census{}
	for _, kind := range counted {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := w.Client.List(ctx, list); err != nil {
			return nil, err
		}
		for _, obj := range list.Items {
			k := key{kind.Kind, obj.Namespace, obj.Name}
			// A generated name differs between the worlds, but a StatefulSet's Pods only look generated.
			if obj.GenerateName != "" && obj.Labels[appsv1.StatefulSetPodNameLabel] == "" {
				k.name = obj.GenerateName + "*"
			}
			if strings.HasPrefix(k.story(), "story") {
				found[k] = &fate{
					uid: obj.UID, terminating: obj.DeletionTimestamp != nil, finalizers: obj.Finalizers,
					owners: obj.OwnerReferences, child: isChild(kind.Kind, &obj),
				}
			}
		}
	}
	return found, nil
}

func (w *world) takeCensus(ctx context.Context) (err error) {
	w.census, err = w.list(ctx)
	return err
}

func (w *world) noteDepartures(ctx context.Context) error {
	present, err := w.list(ctx)
	if err != nil {
		return err
	}
	w.present = present
	for k, f := range w.census {
		if now := present[k]; now != nil && now.uid == f.uid {
			*f = *now
		} else if f.gone.IsZero() {
			f.gone = time.Now()
		}
	}
	return nil
}

// comparison sorts the objects that went without Belay by what became of them with it.
type comparison struct {
	compared int
	// awaited counts those that are still there and have time left. Stuck ones have none, and late ones went after the bound.
	awaited     int
	stuck, late []key
	// slowest is the one that Belay delayed most, by longest.
	slowest key
	longest time.Duration
	// lastDeparture is when the last of them went without Belay.
	lastDeparture time.Time
}

func compare(without, with census, bound time.Duration, now time.Time) (c comparison) {
	for k, there := range without {
		here := with[k]
		if there.gone.IsZero() || here == nil {
			continue
		}
		c.compared++
		if there.gone.After(c.lastDeparture) {
			c.lastDeparture = there.gone
		}
		switch delay := here.gone.Sub(there.gone); {
		case here.gone.IsZero() && now.Sub(there.gone) <= bound:
			c.awaited++
		case here.gone.IsZero():
			c.stuck = append(c.stuck, k)
		case delay > bound:
			c.late = append(c.late, k)
		case delay > c.longest:
			c.slowest, c.longest = k, delay
		}
	}
	return c
}
