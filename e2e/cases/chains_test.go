package cases

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestTheCRDOfAProtectedClaimsOwnerIsProtected(t *testing.T) {
	e := harness.Shared(t)
	kind := e.NewKind("Database", false)
	e.Install(kind)
	database := kind.New(e.Namespace().Name, "orders")
	e.Create(database)
	claim := e.OwnedBy(cluster.HostPathClaim(database.GetNamespace(), "data"), database)
	e.Create(claim)
	e.Apply(e.Protection(nil, v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "PersistentVolumeClaim"}}))

	// Belay takes a moment to learn of a new kind of owner.
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, kind.CRD(), client.DryRunAll) }).ShouldNot(Succeed())
	e.Expect(e.Client.Delete(e.Ctx, kind.CRD())).To(MatchError(ContainSubstring("would take PersistentVolumeClaim/" + claim.GetNamespace() + "/data")))
	e.Stays(database, claim)
}

func TestTheClaimOfAProtectedVolumeIsProtected(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	shop := e.Namespace()
	claim := cluster.HostPathClaim(shop.Name, "data")
	e.Create(claim)
	volume := e.BoundVolume(claim)
	e.Change(volume, func() { volume.Labels = e.Labels() })
	e.Apply(e.Protection(nil, v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "PersistentVolume"}, Selector: e.Selector()}))

	for _, target := range []client.Object{claim, shop} {
		e.Expect(e.Client.Delete(e.Ctx, target)).To(MatchError(ContainSubstring("would take PersistentVolume/" + volume.Name)))
	}
	// A volume that is retained doesn't go with its claim.
	e.Change(volume, func() { volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
	e.Delete(claim)
	e.Gone(claim)
	e.Stays(volume)
	e.Expect(volume.Spec.HostPath.Path).To(BeADirectory())
}

func TestTheDeleteOfANativeParentWarnsOfTheCascadeBelowIt(t *testing.T) {
	e := harness.Shared(t)
	p := e.Ownership(harness.Widgets, harness.Secrets)
	p.Spec.CascadeLimit = new(int32(4))
	e.Apply(p)
	home, elsewhere := e.Namespace(), e.Namespace().Name
	grandparent := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: home.Name, Name: "grandparent"}}
	e.Create(grandparent)
	parent := e.OwnedBy(cluster.Database.New(home.Name, "parent"), grandparent)
	e.Create(parent)
	owner := e.OwnedBy(cluster.Widget.New(home.Name, "owner"), parent)
	e.Create(owner)
	for i := range 5 {
		child := harness.Marked(harness.Secret(elsewhere, fmt.Sprint("child-", i)), e.Mark(owner))
		e.Create(child)
		e.Bound(owner, child)
	}

	for _, target := range []client.Object{parent, grandparent, home} {
		e.Eventually(func() []string {
			return e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, target, client.DryRunAll)) })
		}).Should(ContainElements(ContainSubstring("also deletes 5 children in 1 namespace"), ContainSubstring("will pause")), target.GetName())
	}
	e.Expect(e.Ask("plan", "sa/grandparent", "-n", home.Name)).To(ContainSubstring("would pause for approval: it deletes 5 children"))
}
