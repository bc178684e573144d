package cases

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

var orphaningDelete = client.PropagationPolicy(metav1.DeletePropagationOrphan)

func TestAnOrphaningDeleteKeepsChildrenForGood(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.OrphanGrace = &metav1.Duration{Duration: time.Second}
	e.Apply(policy)
	owner, child := boundPair(e)
	other := cluster.Widget.New(child.Namespace, "other")
	shared := secretOf(e, "shared", owner, other)
	e.Create(other, shared)
	e.Bound(other, shared)

	e.Delete(owner, orphaningDelete)
	e.Gone(owner)
	e.Expect(e.Live(child)()).To(And(haveClaims("kept"), beUnbound()))

	// Neither a rewrite, nor the last live owner's deletion, nor a namesake's undoes it.
	e.Must(e.Client.Update(e.Ctx, secretOf(e, child.Name, owner)))
	namesake := cluster.Widget.New(child.Namespace, owner.GetName())
	witness := secretOf(e, "witness", namesake)
	e.Create(namesake, witness)
	e.Bound(namesake, witness)
	e.Delete(other)
	e.Delete(namesake)
	e.Gone(other, namesake, witness)
	e.Stays(child, shared)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Kept: 2}))
}

func TestAnOrphaningDeleteIsRememberedWhileTheOwnerFinalizes(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Owner.From = &v1alpha1.OwnerFrom{OwnerReferences: true}
	e.Apply(policy)
	owner := harness.Finalized(cluster.Widget.New(e.Namespace().Name, "owner"), slowFinalizer)
	e.Create(owner)
	marked, referring := secretOf(e, "marked", owner), harness.Secret(owner.GetNamespace(), "referring")
	referring.OwnerReferences = nativeReferenceTo(owner)
	e.Create(marked, referring)
	e.Bound(owner, marked, referring)

	e.Delete(owner, orphaningDelete)
	e.Eventually(e.Live(owner)).ShouldNot(harness.HaveFinalizer(metav1.FinalizerOrphanDependents))
	late := secretOf(e, "late", owner)
	e.Create(late)
	e.RemoveFinalizer(owner, slowFinalizer)
	e.Gone(owner)
	e.Stays(marked, referring, late)
	for _, child := range []client.Object{marked, referring, late} {
		e.Eventually(e.Live(child)).Should(beUnbound(), child.GetName())
	}
}
