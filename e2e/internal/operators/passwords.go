package operators

import (
	"context"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/e2e/internal/cluster"
)

// Finalizer is what the stand-ins put on a Database.
const Finalizer = "example.com/cleanup"

const passesToFinalize = 4

// Passwords gives each Database a Secret NAME-passwords. Its flaw: finalizing
// takes several passes, each deletes the Secret, and it takes 404 for an error.
type Passwords struct {
	Namespace string

	passes map[types.UID]int
}

// Pass provisions new Databases and takes one step in finalizing deleted ones.
func (p *Passwords) Pass(ctx context.Context, c client.Client) error {
	if p.passes == nil {
		p.passes = map[types.UID]int{}
	}
	return each(ctx, c, cluster.Database, client.InNamespace(p.Namespace), func(db *unstructured.Unstructured) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: db.GetName() + "-passwords"}}
		if db.GetDeletionTimestamp() == nil {
			if !controllerutil.AddFinalizer(db, Finalizer) {
				return nil
			}
			secret.StringData = map[string]string{"password": rand.Text()}
			if err := client.IgnoreAlreadyExists(c.Create(ctx, secret)); err != nil {
				return err
			}
			return c.Update(ctx, db)
		}
		if !controllerutil.RemoveFinalizer(db, Finalizer) {
			return nil
		}
		if err := c.Delete(ctx, secret); err != nil {
			return fmt.Errorf("deleting the passwords: %w", err)
		}
		if p.passes[db.GetUID()]++; p.passes[db.GetUID()] < passesToFinalize {
			return nil
		}
		return c.Update(ctx, db)
	})
}
