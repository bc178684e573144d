package operators

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/e2e/internal/cluster"
)

// Backup clears its finalizer from a deleted Database after a last backup. Its
// flaw: its rights come from inside the namespace, and may go before it is done.
type Backup struct {
	Namespace string
	// Kind is Database unless it is set.
	Kind cluster.CustomKind
	// Done is closed when the backup has finished.
	Done <-chan struct{}
	// Takes is the least time from an object's deletion to the end of its backup.
	Takes time.Duration
}

// Pass adds the finalizer to new Databases and, once Done, clears it from deleted ones.
func (b Backup) Pass(ctx context.Context, c client.Client) error {
	return each(ctx, c, cmp.Or(b.Kind, cluster.Database), client.InNamespace(b.Namespace), func(db *unstructured.Unstructured) error {
		changed := false
		if db.GetDeletionTimestamp() == nil {
			changed = controllerutil.AddFinalizer(db, Finalizer)
		} else if time.Since(db.GetDeletionTimestamp().Time) >= b.Takes {
			select {
			case <-b.Done:
				changed = controllerutil.RemoveFinalizer(db, Finalizer)
			default:
			}
		}
		if !changed {
			return nil
		}
		return c.Update(ctx, db)
	})
}
