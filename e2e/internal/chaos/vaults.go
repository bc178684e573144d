package chaos

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A vault is a ConfigMap that is protected for as long as the Database of its name exists.

func dependentOf(vault ref) ref { return ref{"Database", vault.Namespace, vault.Name} }

// createVault tries to delete a vault the moment after its dependent is created.
func (u *users) createVault() (ref, request) {
	r := u.newLasting("ConfigMap")
	u.vaults = append(u.vaults, r)
	vault, dependent := r.object(), dependentOf(r).object()
	dependent.Object["spec"] = map[string]any{"vault": r.Name}
	for _, obj := range []client.Object{vault, dependent} {
		obj.SetLabels(map[string]string{labelVault: "true"})
	}
	return r, func(ctx context.Context) error {
		if err := u.create(vault, dependent)(ctx); err != nil {
			return err
		}
		return u.tryRemove(ctx, r, metav1.DeletePropagationBackground)
	}
}

// deleteVault deletes a vault after its dependent.
func (u *users) deleteVault() (ref, request) {
	if len(u.vaults) == 0 {
		return ref{}, nil
	}
	r := u.take(&u.vaults, 3)
	return r, func(ctx context.Context) error {
		if _, err := u.remove(ctx, dependentOf(r), metav1.DeletePropagationBackground); err != nil {
			return err
		}
		_, err := u.remove(ctx, r, metav1.DeletePropagationBackground)
		return err
	}
}
