package inventory

import (
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// The owners in one namespace that stall together share a search for this long.
const nativeMemory = 10 * time.Second

// NativeDependents lists the objects that the garbage collector will delete once an owner has gone.
// Kubernetes has no index of them, so this lists every kind. One that can't be listed is passed over.
func (v *View) NativeDependents(owner *object.Object) []types.UID {
	found, _, _ := v.inv.nativeSearches.Do(owner.Namespace, func() (any, error) {
		found, ok := v.inv.nativeDependents.Get(owner.Namespace)
		if !ok {
			found = v.searchNative(owner.Namespace)
			v.inv.nativeDependents.Set(owner.Namespace, found, nativeMemory)
		}
		return found, nil
	})
	return found.(map[types.UID][]types.UID)[owner.UID]
}

// searchNative finds, by their owner, the living objects with an ownerReference to a kind that a policy has as its owner.
func (v *View) searchNative(namespace string) map[types.UID][]types.UID {
	var mu sync.Mutex
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	found := map[types.UID][]types.UID{}
	visit := func(m *metav1.ObjectMeta) {
		for _, ref := range m.OwnerReferences {
			if m.DeletionTimestamp == nil && len(v.Set.Ownership.AsOwner(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())) > 0 {
				mu.Lock()
				found[ref.UID] = append(found[ref.UID], m.UID)
				mu.Unlock()
			}
		}
	}
	for kind, served := range v.Set.Kinds() {
		if served.Deletable && (served.Namespaced || namespace == "") && !isEvent(kind) {
			lists.Go(func() error {
				_, err := v.inv.api.Each(v.ctx, served.Resource, namespace, metav1.ListOptions{}, visit)
				return err
			})
		}
	}
	_ = lists.Wait()
	return found
}
