package operator

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// terminating has the objects of one kind whose deletion has begun, whatever keeps them.
// The census sees every kind's metadata anyway, so this costs no further watch.
type terminating map[types.UID]terminatingObject

type terminatingObject struct {
	namespace, name string
	deleted         time.Time
}

func (t terminating) put(m *metav1.ObjectMeta) {
	if m.DeletionTimestamp != nil {
		t[m.UID] = terminatingObject{m.Namespace, m.Name, m.DeletionTimestamp.Time}
	}
}

// FollowTerminating has the directory watch every kind from now on, whether or not a policy needs that.
func (d *Directory) FollowTerminating() { d.followTerminating.Store(true) }

// TerminatingBefore lists, in order and with only their names, the objects whose deletionTimestamp is before a time.
func (d *Directory) TerminatingBefore(limit time.Time) (objects []*object.Object) {
	d.census.mu.RLock()
	defer d.census.mu.RUnlock()
	for kind, counted := range d.census.kinds {
		for uid, o := range counted.terminating {
			if o.deleted.Before(limit) {
				objects = append(objects, &object.Object{Ref: object.Ref{Kind: kind, Namespace: o.namespace, Name: o.name}, UID: uid, Deleted: o.deleted})
			}
		}
	}
	slices.SortFunc(objects, compareObjects)
	return objects
}
