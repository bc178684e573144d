package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestASharedChildLosesEachOwnersLabelAndGoesWithTheLast(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	a, b, c := cluster.Widget.New(ns, "a"), cluster.Widget.New(ns, "b"), cluster.Widget.New(ns, "c")
	child := harness.Marked(harness.Secret(ns, "shared"), e.Mark(a)+","+e.Mark(b))
	e.Create(a, b, c, child)
	e.Change(child, func() { harness.Annotated(child, v1alpha1.AnnotationOwner+".latecomer", e.Mark(c)) })
	e.Expect(child).To(harness.BeBoundTo(a, b, c))

	for _, owner := range []client.Object{c, a} {
		e.Bound(owner, child)
		e.Delete(owner)
		e.Gone(owner)
		e.Expect(e.Live(child)()).To(And(harness.BeBoundTo(b), Not(harness.BeBoundTo(owner)), Not(harness.BeTerminating())))
	}
	e.Delete(b)
	e.Gone(child, b)
}

func TestADepartingOwnerTakesOnlyTheKeysThatNoOtherYields(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.ConfigMaps, harness.Secrets)
	policy.Spec.SharedKeys = "owner.spec.keys"
	e.Apply(policy)
	ns := e.Namespace().Name
	a, b := cluster.Widget.New(ns, "a"), cluster.Widget.New(ns, "b")
	a.Object["spec"] = map[string]any{"keys": []any{"a", "a.bin", "both", "never-written"}}
	b.Object["spec"] = map[string]any{"keys": []any{"b", "both"}}
	marks := e.Mark(a) + "," + e.Mark(b)
	config, secret := harness.Marked(harness.ConfigMap(ns, "shared"), marks), harness.Marked(harness.Secret(ns, "shared"), marks)
	config.Data = map[string]string{"a": "1", "b": "2", "both": "3", "nobodys": "4"}
	config.BinaryData = map[string][]byte{"a.bin": {0}}
	secret.Data = map[string][]byte{"a": {1}, "b": {2}}
	e.Create(a, b, config, secret)
	e.Bound(a, config, secret)

	e.Delete(a)
	e.Gone(a)
	e.Refresh(config)
	e.Refresh(secret)
	e.Expect(config.Data).To(Equal(map[string]string{"b": "2", "both": "3", "nobodys": "4"}))
	e.Expect(config.BinaryData).To(BeEmpty())
	e.Expect(secret.Data).To(Equal(map[string][]byte{"b": {2}}))

	e.Bound(b, config, secret)
	e.Delete(b)
	e.Gone(config, secret, b)
}

func TestKeptChildrenOutliveTheirOwnerWithoutAFinalizer(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	child := func(name string) *corev1.Secret { return harness.Marked(harness.Secret(ns, name), e.Mark(owner)) }
	kept := harness.Annotated(child("kept"), v1alpha1.AnnotationKeep, "true")
	helms := harness.Annotated(child("helms"), v1alpha1.AnnotationHelmPolicy, "keep")
	declined := harness.Annotated(child("declined"), v1alpha1.AnnotationKeep, "false")
	later := child("later")
	e.Create(owner, kept, helms, declined, later)
	e.Bound(owner, declined, later)
	e.Change(later, func() { harness.Annotated(later, v1alpha1.AnnotationKeep, "true") })

	e.Delete(owner)
	e.Gone(declined, owner)
	e.Stays(kept, helms, later)
	for _, survivor := range []client.Object{kept, helms, later} {
		e.Expect(e.Live(survivor)()).To(And(Not(harness.BeBoundTo(owner)), HaveField("Finalizers", BeEmpty())))
	}
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Kept: 3}))
}
