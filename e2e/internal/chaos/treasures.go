package chaos

import (
	"context"
	"fmt"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// A treasure is an object that is always protected. Its hoard is the treasure with all that could take it along.

const (
	// labelHoard is on every part of a hoard, and has the name of the part that users delete.
	labelHoard = "example.com/hoard"
	// labelTreasure protects an object.
	labelTreasure = "example.com/treasure"
	// labelLoss is on the parts whose deletion is the treasure's loss: itself, and its Namespace, claim or CRD.
	labelLoss = "example.com/loss"
)

// chest is the kind of the treasures' owners.
var chest = cluster.CustomKind{Group: "example.com", Kind: "Chest"}

var chestDefinition = ref{Kind: "CustomResourceDefinition", Name: "chests.example.com"}

// treasurePolicies overlap: the second covers the same Secrets and only warns, which must not weaken the first.
func treasurePolicies() []client.Object {
	treasures := &metav1.LabelSelector{MatchLabels: map[string]string{labelTreasure: "true"}}
	secrets := v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "Secret"}, Selector: treasures}
	return []client.Object{
		&v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "treasures"}, Spec: v1alpha1.ProtectionPolicySpec{
			FailurePolicy: admissionregistrationv1.Fail,
			Objects: []v1alpha1.Protect{
				secrets, {Kind: v1alpha1.Kind{Kind: "PersistentVolume"}, Selector: treasures},
				{Kind: v1alpha1.Kind{Group: v1alpha1.AnyKind, Kind: v1alpha1.AnyKind}, Selector: treasures},
			},
		}},
		&v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "audited-treasures"}, Spec: v1alpha1.ProtectionPolicySpec{
			Mode: v1alpha1.ModeAudit, Objects: []v1alpha1.Protect{secrets},
		}},
	}
}

// inHoard labels an object as part of the hoard that users delete through top, and sets any flags.
func inHoard[T client.Object](obj T, top ref, flags ...string) T {
	labels := map[string]string{labelHoard: top.Name}
	for _, flag := range flags {
		labels[flag] = "true"
	}
	obj.SetLabels(labels)
	return obj
}

// createChain creates objects of which each owns the next.
func createChain(ctx context.Context, c *cluster.Cluster, objs ...client.Object) error {
	for i, obj := range objs {
		if i > 0 {
			obj.SetOwnerReferences(referenceTo(objs[i-1]))
		}
		if err := c.Client.Create(ctx, obj); err != nil {
			return err
		}
	}
	return nil
}

func referenceTo(owner client.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, chest.GVK())}
}

// installChests adds their CRD, and a treasure that one of them owns for the whole run.
func installChests(ctx context.Context, c *cluster.Cluster) error {
	if err := c.InstallCRDs(ctx, inHoard(chest.CRD(), chestDefinition, labelLoss)); err != nil {
		return err
	}
	owner, treasure := ref{"Chest", metav1.NamespaceDefault, "lasting"}, ref{"Secret", metav1.NamespaceDefault, "lasting"}
	return createChain(ctx, c, inHoard(owner.object(), chestDefinition), inHoard(treasure.object(), chestDefinition, labelTreasure, labelLoss))
}

// raid creates a hoard, and tries to delete its top the moment after.
func (u *users) raid(top ref, create request) (ref, request) {
	propagation := oneOf(u.random, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground)
	u.hoards = append(u.hoards, top)
	return top, func(ctx context.Context) error {
		if err := create(ctx); err != nil {
			return err
		}
		return u.tryRemove(ctx, top, propagation)
	}
}

// tryRemove takes a refusal for success.
func (u *users) tryRemove(ctx context.Context, r ref, propagation metav1.DeletionPropagation) error {
	if _, err := u.remove(ctx, r, propagation); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// beside names another object in the same namespace.
func (u *users) beside(other ref, kind string) ref {
	r := u.newRef(kind)
	r.Namespace = other.Namespace
	return r
}

func (u *users) raidChain() (ref, request) {
	top := u.newLasting("Chest")
	chain := []client.Object{inHoard(top.object(), top)}
	for range u.random.IntN(3) {
		chain = append(chain, inHoard(u.beside(top, "Chest").object(), top))
	}
	chain = append(chain, inHoard(u.beside(top, "Secret").object(), top, labelTreasure, labelLoss))
	return u.raid(top, func(ctx context.Context) error { return createChain(ctx, u.cluster, chain...) })
}

// abandonTreasure gives a treasure an owner that has gone already, so only the collector's delete can be refused.
func (u *users) abandonTreasure() (ref, request) {
	top := u.newLasting("Chest")
	owner, treasure := inHoard(top.object(), top), inHoard(u.beside(top, "Secret").object(), top, labelTreasure, labelLoss)
	return top, func(ctx context.Context) error {
		if err := u.create(owner)(ctx); err != nil {
			return err
		}
		if _, err := u.remove(ctx, top, metav1.DeletePropagationBackground); err != nil {
			return err
		}
		treasure.SetOwnerReferences(referenceTo(owner))
		return u.create(treasure)(ctx)
	}
}

// raidNamespace fills a namespace with a treasure, or with the claim of one.
func (u *users) raidNamespace() (ref, request) {
	top := u.newRef("Namespace")
	inside := u.create(inHoard(ref{oneOf(u.random, "Secret", "Chest"), top.Name, "inside-" + top.Name}.object(), top, labelTreasure, labelLoss))
	if u.chance(40) {
		inside = u.boundClaim(ref{"PersistentVolumeClaim", top.Name, "inside-" + top.Name}, top)
	}
	return u.raid(top, func(ctx context.Context) error {
		if err := u.create(inHoard(top.object(), top))(ctx); err != nil {
			return err
		}
		if err := inside(ctx); err != nil {
			return err
		}
		return u.set(top, "labels", labelLoss, "true")(ctx)
	})
}

func (u *users) raidVolume() (ref, request) {
	top := u.newLasting("PersistentVolumeClaim")
	return u.raid(top, u.boundClaim(top, top))
}

// boundClaim creates a claim whose volume is a treasure. No provisioner knows the volume's driver, so there is no disk.
func (u *users) boundClaim(r, top ref) request {
	size, access := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim := inHoard(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}, Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: r.Name, StorageClassName: new(""), AccessModes: access, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}, top, labelLoss)
	return func(ctx context.Context) error {
		if err := u.create(claim)(ctx); err != nil {
			return err
		}
		return u.create(inHoard(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: r.Name}, Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: access, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "example.com", VolumeHandle: r.Name}},
		}}, top, labelTreasure))(ctx)
	}
}

func (u *users) raidDefinition() (ref, request) {
	return chestDefinition, func(ctx context.Context) error {
		return u.tryRemove(ctx, chestDefinition, metav1.DeletePropagationBackground)
	}
}

// overrideHoard deletes a hoard's top by the label. That must finish, in the foreground too.
func (u *users) overrideHoard() (ref, request) {
	if len(u.hoards) == 0 {
		return ref{}, nil
	}
	top, propagation := u.take(&u.hoards, 5), oneOf(u.random, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground)
	return top, func(ctx context.Context) error {
		u.history.overridden[top.Name] = true
		if err := u.set(top, "labels", v1alpha1.LabelAllowDelete, "true")(ctx); err != nil {
			return err
		}
		_, err := u.remove(ctx, top, propagation)
		return err
	}
}

// objectionToLoss says why a part of a hoard must not go, or is empty.
func (c *checker) objectionToLoss(part change) string {
	switch {
	case part.Labels[labelLoss] == "":
	case c.overridden[part.Labels[labelHoard]]:
		c.Overridden++
	case c.unasked[part.ref]:
		c.Unasked++
	default:
		return fmt.Sprintf("it is protected, nobody overrode that on %s, and Belay was asked", part.Labels[labelHoard])
	}
	return ""
}
