package cases

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// guardScene is a bound Secret, an unmarked one, and two accounts that may edit both but of which one may not delete.
type guardScene struct {
	owner            client.Object
	child, bystander *corev1.Secret
	editor, deleter  *cluster.Cluster
}

func newGuardScene(e *harness.Env) guardScene {
	e.T.Helper()
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Children.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "managed"}}
	e.Apply(policy)
	ns := e.Namespace().Name
	s := guardScene{owner: cluster.Widget.New(ns, "owner"), bystander: harness.Labelled(harness.Secret(ns, "bystander"), "tier", "managed")}
	s.child = harness.Annotated(harness.Labelled(secretOf(e, "child", s.owner), "tier", "managed"), v1alpha1.AnnotationKeep, "true")
	e.Create(s.owner, s.child, s.bystander, secretOf(e, "unselected", s.owner))
	e.Bound(s.owner, s.child)
	s.editor, _ = e.Account(ns, ns, cluster.Rule("", "secrets", "get", "update", "patch"))
	s.deleter, _ = e.Account(ns, ns, cluster.Rule("", "secrets", "patch", "delete"))
	return s
}

func (s guardScene) patch(e *harness.Env, as *cluster.Cluster, name, metadata string, options ...client.PatchOption) error {
	return as.Client.Patch(e.Ctx, harness.Secret(s.child.Namespace, name), client.RawPatch(types.MergePatchType, []byte(`{"metadata":`+metadata+`}`)), options...)
}

// guardedEdits each decide whether Belay deletes a Secret of a guardScene.
var guardedEdits = []struct{ name, metadata, key string }{
	{"bystander", `{"annotations":{"belay.dev/owner":"Widget.example.com/owner"}}`, "belay.dev/owner"},
	{"bystander", `{"annotations":{"belay.dev/owner.mine":"Widget.example.com/owner"}}`, "belay.dev/owner.mine"},
	{"child", `{"annotations":{"belay.dev/owner":"Widget.example.com/another"}}`, "belay.dev/owner"},
	{"child", `{"annotations":{"belay.dev/owner":null}}`, "belay.dev/owner"},
	{"child", `{"annotations":{"belay.dev/keep":null}}`, "belay.dev/keep"},
	{"child", `{"annotations":{"helm.sh/resource-policy":"keep"}}`, "helm.sh/resource-policy"},
	{"child", `{"labels":{"tier":null}}`, "tier"},
	{"unselected", `{"labels":{"tier":"managed"}}`, "tier"},
}

func (s guardScene) forgedBinding() string {
	forged := strings.Replace(s.child.Annotations[v1alpha1.AnnotationBindings], `"bound"`, `"ended"`, 1)
	return fmt.Sprintf(`{"annotations":{%q:%q}}`, v1alpha1.AnnotationBindings, forged)
}

func (s guardScene) expectOrdinaryEditsToPass(e *harness.Env) {
	e.T.Helper()
	for _, name := range []string{"child", "bystander", "unselected"} {
		e.Expect(s.patch(e, s.editor, name, `{"labels":{"app":"shop"},"annotations":{"note":"rotated"}}`)).To(Succeed(), name)
	}
	e.Expect(s.patch(e, s.editor, "bystander", `{"labels":{"tier":"other"}}`, client.DryRunAll)).To(Succeed(), "an object without a mark is not guarded")
	rewrite := harness.Annotated(harness.Labelled(secretOf(e, "child", s.owner), "tier", "managed"), v1alpha1.AnnotationKeep, "true")
	rewrite.StringData = map[string]string{"password": "new"}
	e.Expect(s.editor.Client.Update(e.Ctx, rewrite)).To(Succeed(), "a dispatcher may replace the object with the same mark")
	for _, edit := range guardedEdits {
		e.Expect(s.patch(e, s.deleter, edit.name, edit.metadata, client.DryRunAll)).To(Succeed(), edit.metadata)
	}
}

func TestARightToPatchIsNoRightToHaveBelayDelete(t *testing.T) {
	e := harness.Shared(t)
	s := newGuardScene(e)
	for _, edit := range guardedEdits {
		e.Expect(s.patch(e, s.editor, edit.name, edit.metadata)).To(And(
			MatchError(apierrors.IsForbidden, "IsForbidden"), MatchError(ContainSubstring(edit.key)), MatchError(ContainSubstring("right to delete")),
		), edit.metadata)
	}
	// Whether it is refused or issued again, a forged binding is not stored.
	if err := s.patch(e, s.editor, "child", s.forgedBinding()); !apierrors.IsForbidden(err) {
		e.Must(err)
	}
	e.Expect(e.Live(s.child)()).To(And(HaveField("Annotations", s.child.Annotations), HaveField("Labels", s.child.Labels)))
	s.expectOrdinaryEditsToPass(e)
}

func TestTheGuardCoversANamespacesSubresources(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Gadgets, v1alpha1.Kind{Kind: "Namespace"}))
	owner, ns := cluster.Gadget.New("", e.Name("owner")), e.Namespace()
	e.Create(owner)
	rule := cluster.Rule("", "namespaces", "patch")
	rule.Resources, rule.ResourceNames = append(rule.Resources, "namespaces/status"), []string{ns.Name}
	editor, _ := e.Account(ns.Name, "", rule)
	mark := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"belay.dev/owner":%q}}}`, e.Mark(owner)))

	e.Expect(editor.Client.Patch(e.Ctx, ns.DeepCopy(), mark)).To(MatchError(ContainSubstring("right to delete")))
	e.Expect(editor.Client.Status().Patch(e.Ctx, ns.DeepCopy(), mark)).To(MatchError(ContainSubstring("right to delete")))
}

func guardHoldsWithBelayDown(e *harness.Env, outage harness.Outage) {
	s := newGuardScene(e)
	outage(func() {
		for _, edit := range guardedEdits {
			e.Expect(s.patch(e, s.editor, edit.name, edit.metadata)).To(MatchError(ContainSubstring("guard.belay.dev")), edit.metadata)
		}
		e.Expect(s.patch(e, s.editor, "child", s.forgedBinding())).To(MatchError(ContainSubstring("guard.belay.dev")))
		s.expectOrdinaryEditsToPass(e)
	})
	e.Bound(s.owner, s.child)
}
