package cases

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func childNamespaceOf(e *harness.Env, name string, owner client.Object) *corev1.Namespace {
	return harness.Marked(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name(name), Labels: e.Labels()}}, e.Mark(owner))
}

func TestOwnersOfEachOtherAllGo(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	for _, ring := range []struct{ size, deleted int }{{2, 1}, {2, 2}, {3, 1}, {3, 3}} {
		member := func(i int) client.Object {
			return cluster.Widget.New(ns, fmt.Sprintf("ring-%d-%d-member-%d", ring.size, ring.deleted, i%ring.size))
		}
		var members, leaves []client.Object
		for i := range ring.size {
			members = append(members, harness.Marked(member(i), e.Mark(member(i+1))))
			leaves = append(leaves, secretOf(e, member(i).GetName(), member(i)))
		}
		e.Create(slices.Concat(members, leaves)...)
		for i := range ring.size {
			e.Bound(members[(i+1)%ring.size], members[i], leaves[(i+1)%ring.size])
		}
		for _, m := range members[:ring.deleted] {
			e.Must(client.IgnoreNotFound(e.Client.Delete(e.Ctx, m)))
		}
		e.Gone(slices.Concat(members, leaves)...)
	}
}

func TestAnOwnerInItsOwnChildNamespaceGoesWithIt(t *testing.T) {
	e := harness.Shared(t)
	for _, first := range []string{"owner", "namespace"} {
		e.Run("deleting the "+first, func(e *harness.Env) {
			e.Apply(e.Ownership(harness.Widgets, v1alpha1.Kind{Kind: "Namespace"}, harness.Secrets), e.Teardown())
			owner := cluster.Widget.New(e.Name("home"), "owner")
			home, inside := childNamespaceOf(e, "home", owner), secretOf(e, "inside", owner)
			outside := harness.Marked(harness.Secret(e.Namespace().Name, "outside"), e.Mark(owner))
			e.Create(home, owner, inside, outside)
			e.Bound(owner, home, inside, outside)

			e.Delete(map[string]client.Object{"owner": owner, "namespace": home}[first])
			e.Gone(outside, home)
		})
	}
}

func TestANamespaceIsSparedForWhatMustStayInIt(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Gadgets, v1alpha1.Kind{Kind: "Namespace"}, harness.Secrets))
	owner, other := cluster.Gadget.New("", e.Name("owner")), cluster.Gadget.New("", e.Name("other"))
	keeping, sharing, plain := childNamespaceOf(e, "keeping", owner), childNamespaceOf(e, "sharing", owner), childNamespaceOf(e, "plain", owner)
	in := func(ns *corev1.Namespace, name string, owner client.Object) *corev1.Secret {
		return harness.Marked(harness.Secret(ns.Name, name), e.Mark(owner))
	}
	kept, claimed := harness.Annotated(in(keeping, "kept", owner), v1alpha1.AnnotationKeep, "true"), in(sharing, "claimed", other)
	neighbour, ordinary := in(keeping, "neighbour", owner), in(plain, "ordinary", owner)
	e.Create(owner, other, keeping, sharing, plain, kept, claimed, neighbour, ordinary)
	e.Bound(owner, keeping, sharing, plain, neighbour, ordinary)

	e.Delete(owner)
	e.Gone(neighbour, plain, owner)
	e.Stays(keeping, kept, sharing, claimed)
	e.Eventually(e.Events(keeping, "Spared")).Should(ContainElement(HaveField("Note", ContainSubstring(keeping.Name+"/kept"))))
	e.Eventually(e.Events(sharing, "Spared")).Should(ContainElement(HaveField("Note", ContainSubstring(sharing.Name+"/claimed"))))
}

func TestACRDIsSparedForAKeptObjectOfItsKind(t *testing.T) {
	e := harness.Shared(t)
	kind := e.NewKind("Record", false)
	e.Install(kind)
	policy := e.Ownership(harness.Gadgets, v1alpha1.Kind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}, kind.PolicyKind())
	policy.Spec.Children.Selector = e.Selector()
	e.Apply(policy)
	owner, crd, ns := cluster.Gadget.New("", e.Name("owner")), kind.CRD(), e.Namespace().Name
	record := func(name string) client.Object {
		return harness.Marked(harness.Labelled(kind.New(ns, name), harness.CaseLabel, e.ID), e.Mark(owner))
	}
	kept, plain := harness.Annotated(record("kept"), v1alpha1.AnnotationKeep, "true"), record("plain")
	e.Create(owner, kept, plain)
	e.Change(crd, func() { harness.Marked(harness.Labelled(crd, harness.CaseLabel, e.ID), e.Mark(owner)) })
	e.Bound(owner, crd, plain)

	e.Delete(owner)
	e.Gone(plain, owner)
	e.Stays(crd, kept)
}
