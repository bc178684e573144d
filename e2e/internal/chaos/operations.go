package chaos

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// operation is one thing that users do. Draw returns no request if it has nothing to do it to.
type operation struct {
	name   string
	weight int
	draw   func(*users) (ref, request)
}

var operations = []operation{
	{"create an owner", 30, (*users).createOwner},
	{"create an owner under a used name", 6, (*users).reviveOwner},
	{"create a child", 70, withOwners((*users).createChild)},
	{"create a child before its owner", 5, (*users).createPending},
	{"create a namespace with a dependent", 2, withOwners((*users).createNamespace)},
	{"delete an owner", 16, withOwners(deleteOwner(metav1.DeletePropagationBackground))},
	{"delete an owner in the foreground", 3, withOwners(deleteOwner(metav1.DeletePropagationForeground))},
	{"delete an owner and orphan its children", 4, withOwners((*users).orphanChildren)},
	{"force an owner away", 3, withOwners((*users).forceOwner)},
	{"replace an owner", 3, withOwners((*users).replaceOwner)},
	{"turn keepWhile false", 3, withOwners(retire("true"))},
	{"turn keepWhile true", 3, withOwners(retire(""))},
	{"add a mark", 12, withChildren((*users).addMark)},
	{"remove a mark", 5, withChildren((*users).removeMark)},
	{"keep a child", 3, withChildren((*users).keepChild)},
	{"rewrite a child without its stamps", 6, withChildren((*users).rewriteChild)},
	{"copy a child", 4, withChildren((*users).copyChild)},
	{"restore a child", 4, withChildren((*users).restoreChild)},
	{"delete a child", 5, withChildren((*users).deleteChild)},
	{"delete a namespace", 2, (*users).deleteNamespace},
	{"clear a finalizer", 15, (*users).finalize},
	{"patch as a user who may not delete", 12, withOwners((*users).tamper)},
	{"install a Helm release", 2, (*users).installRelease},
	{"uninstall a Helm release", 2, (*users).uninstallRelease},
	{"delete a protected object", 3, (*users).createVault},
	{"delete an object that is no longer protected", 2, (*users).deleteVault},
	{"delete the top of a protected object's chain of owners", 4, (*users).raidChain},
	{"give a protected object an owner that has gone", 2, (*users).abandonTreasure},
	{"delete a protected object's namespace", 2, (*users).raidNamespace},
	{"delete a protected volume's claim", 2, (*users).raidVolume},
	{"delete the CRD of a protected object's owner", 1, (*users).raidDefinition},
	{"delete by an override", 5, (*users).overrideHoard},
}

func withOwners(draw func(*users) (ref, request)) func(*users) (ref, request) {
	return func(u *users) (ref, request) {
		if len(u.owners) < 3 {
			return ref{}, nil
		}
		return draw(u)
	}
}

func withChildren(draw func(*users) (ref, request)) func(*users) (ref, request) {
	return withOwners(func(u *users) (ref, request) {
		if len(u.children) == 0 {
			return ref{}, nil
		}
		return draw(u)
	})
}

func (u *users) sometimesSlow(r ref, obj client.Object, percent int) client.Object {
	if u.chance(percent) {
		obj.SetFinalizers([]string{slowFinalizer})
		u.slow = append(u.slow, r)
	}
	return obj
}

func (u *users) ownerKind() string {
	return oneOf(u.random, append(slices.Clone(ownerKinds), cluster.Widget)...).Kind
}

// createOwner makes some Widgets children too, which gives chains, and some pairs owners of each other.
func (u *users) createOwner() (ref, request) {
	r := u.newRef(u.ownerKind())
	obj := r.object()
	switch {
	case r.Kind != "Widget" || len(u.owners) == 0:
	case u.chance(25):
		obj = r.object(u.someOwner())
	case u.chance(10):
		twin := u.newRef("Widget")
		u.owners = append(u.owners, r, twin)
		return r, u.create(r.object(twin), twin.object(r))
	}
	u.owners = append(u.owners, r)
	return r, u.create(u.sometimesSlow(r, obj, 15))
}

func (u *users) reviveOwner() (ref, request) {
	if len(u.departed) == 0 {
		return ref{}, nil
	}
	r := u.take(&u.departed, recentOwners)
	u.owners = append(u.owners, r)
	return r, u.create(r.object())
}

func (u *users) createChild() (ref, request) {
	r, owners := u.newRef(oneOf(u.random, "Secret", "Secret", "ConfigMap", "ServiceAccount")), []ref{u.someOwner()}
	for u.chance(25) {
		owners = append(owners, u.someOwner())
	}
	if len(u.departed) > 0 && u.chance(8) {
		owners[0] = u.departed[len(u.departed)-1]
	}
	u.children = append(u.children, r)
	if r.Kind == "ServiceAccount" {
		return r, u.create(r.object(owners...))
	}
	return r, u.create(u.sometimesSlow(r, r.object(owners...), 8))
}

func (u *users) createPending() (ref, request) {
	r, owner := u.newRef("Secret"), u.newRef(u.ownerKind())
	u.children, u.departed = append(u.children, r), append(u.departed, owner)
	return r, u.create(r.object(owner))
}

// createNamespace makes a tenant, which users fill and delete, or a child, which may have a kept child inside.
func (u *users) createNamespace() (ref, request) {
	r := u.newRef("Namespace")
	ns, dependent := r.object(), ref{"Database", r.Name, "orders"}
	ns.SetLabels(map[string]string{labelRun: "true"})
	finalized := u.sometimesSlow(dependent, dependent.object(), 100)
	objs := append([]client.Object{ns, ref{"Role", r.Name, heldRole}.object(), finalized}, u.overlapping(finalized)...)
	if u.chance(50) {
		u.tenants = append(u.tenants, r.Name)
		return r, u.create(objs...)
	}
	owner := u.someOwner()
	inside := ref{"Secret", r.Name, "inside"}.object(owner)
	if u.chance(30) {
		annotate(inside, v1alpha1.AnnotationKeep, "true")
	}
	return r, func(ctx context.Context) error {
		if err := u.create(append(objs, inside)...)(ctx); err != nil {
			return err
		}
		return u.set(r, "annotations", markKey(owner), owner.String())(ctx)
	}
}

func (u *users) deletion(r ref, propagation metav1.DeletionPropagation) (ref, request) {
	return r, func(ctx context.Context) error {
		_, err := u.remove(ctx, r, propagation)
		return err
	}
}

func (u *users) departingOwner() ref {
	r := u.take(&u.owners, recentOwners)
	u.departed = append(u.departed, r)
	return r
}

func deleteOwner(propagation metav1.DeletionPropagation) func(*users) (ref, request) {
	return func(u *users) (ref, request) { return u.deletion(u.departingOwner(), propagation) }
}

// orphanChildren takes only Gadgets. Anything else may be deleted again, by a cascade or with its namespace, and the last DELETE wins.
func (u *users) orphanChildren() (ref, request) {
	r := u.someOwner()
	if r.Kind != "Gadget" {
		return ref{}, nil
	}
	u.owners = slices.DeleteFunc(u.owners, func(other ref) bool { return other == r })
	return u.deletion(r, metav1.DeletePropagationOrphan)
}

func (u *users) forceOwner() (ref, request) {
	r := u.departingOwner()
	return r, func(ctx context.Context) error {
		_, err := u.force(ctx, r)
		return err
	}
}

func (u *users) replaceOwner() (ref, request) {
	r := u.someOwner()
	return r, func(ctx context.Context) error {
		if _, err := u.force(ctx, r); err != nil {
			return err
		}
		return u.create(r.object())(ctx)
	}
}

func retire(value string) func(*users) (ref, request) {
	return func(u *users) (ref, request) {
		r := u.someOwner()
		return r, u.set(r, "labels", labelRetired, value)
	}
}

func (u *users) addMark() (ref, request) {
	r, owner := u.someChild(), u.someOwner()
	return r, u.set(r, "annotations", markKey(owner), owner.String())
}

func (u *users) keepChild() (ref, request) {
	r := u.someChild()
	return r, u.set(r, "annotations", v1alpha1.AnnotationKeep, "true")
}

func (u *users) edit(change func(*unstructured.Unstructured)) (ref, request) {
	r := u.someChild()
	return r, func(ctx context.Context) error {
		obj := r.object()
		return u.cluster.Change(ctx, obj, func() { change(obj) })
	}
}

func (u *users) removeMark() (ref, request) {
	return u.edit(func(obj *unstructured.Unstructured) {
		marks, annotations := marksOf(obj), obj.GetAnnotations()
		maps.DeleteFunc(annotations, func(_, value string) bool { return len(marks) > 0 && value == marks[0] })
		obj.SetAnnotations(annotations)
	})
}

func (u *users) rewriteChild() (ref, request) {
	return u.edit(func(obj *unstructured.Unstructured) {
		annotations := obj.GetAnnotations()
		delete(annotations, v1alpha1.AnnotationBindings)
		obj.SetAnnotations(annotations)
		obj.SetLabels(nil)
		obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool { return f == v1alpha1.FinalizerChild }))
	})
}

func withMetadata(r ref, source metav1.Object) client.Object {
	obj := r.object()
	obj.SetLabels(source.GetLabels())
	obj.SetAnnotations(source.GetAnnotations())
	obj.SetFinalizers(source.GetFinalizers())
	return obj
}

func (u *users) copyChild() (ref, request) {
	source, r := u.someChild(), u.newRef("Secret")
	return r, func(ctx context.Context) error {
		live, err := u.cluster.Metadata(ctx, source.object())
		if err != nil {
			return err
		}
		// A mark that comes without its stamps makes an ordinary child.
		u.history.copies[r] = slices.ContainsFunc(marksOf(live), func(mark string) bool {
			return strings.Contains(live.Annotations[v1alpha1.AnnotationBindings], mark)
		})
		return u.create(withMetadata(r, live))(ctx)
	}
}

func (u *users) restoreChild() (ref, request) {
	r := u.someChild()
	return r, func(ctx context.Context) error {
		backup, err := u.force(ctx, r)
		if err != nil {
			return err
		}
		return u.create(withMetadata(r, backup))(ctx)
	}
}

func (u *users) deleteChild() (ref, request) {
	return u.deletion(u.take(&u.children, recentChildren), metav1.DeletePropagationBackground)
}

func (u *users) deleteNamespace() (ref, request) {
	if len(u.tenants) < 2 {
		return ref{}, nil
	}
	r := ref{Kind: "Namespace", Name: u.tenants[0]}
	u.tenants = u.tenants[1:]
	return u.deletion(r, metav1.DeletePropagationBackground)
}

// finalize is an operator's pass, which clears its finalizer only from an object that is being deleted.
func (u *users) finalize() (ref, request) {
	if len(u.slow) == 0 {
		return ref{}, nil
	}
	r := u.slow[u.recent(len(u.slow), 20)]
	return r, func(ctx context.Context) error {
		live, err := u.cluster.Metadata(ctx, r.object())
		if err != nil {
			return err
		}
		if live.DeletionTimestamp == nil {
			return apierrors.NewBadRequest("it is not being deleted")
		}
		return u.cluster.RemoveFinalizer(ctx, r.object(), slowFinalizer)
	}
}
