package cases

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

func metadataPatch(metadata string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(`{"metadata":`+metadata+`}`))
}

// tryMetadata makes a dry run of a change to an object's metadata.
func tryMetadata(e *harness.Env, as *cluster.Cluster, obj client.Object, metadata string) error {
	return as.Client.Patch(e.Ctx, obj.DeepCopyObject().(client.Object), metadataPatch(metadata), client.DryRunAll)
}

// beGuarded matches the guard's refusal of a change to that key.
func beGuarded(key string) OmegaMatcher {
	return And(MatchError(apierrors.IsForbidden, "IsForbidden"), MatchError(And(ContainSubstring(key+" decides"), ContainSubstring("right to delete"))))
}

// namespaceRule gives rights on one Namespace and its subresources.
func namespaceRule(name string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces", "namespaces/status", "namespaces/finalize"}, ResourceNames: []string{name}, Verbs: verbs}
}

func TestTheGuardCoversWhatAnExpressionReads(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Children.Match = `!has(child.metadata.annotations.manual)`
	policy.Spec.KeepWhile = `child.metadata.labels.plan == owner.metadata.labels.plan && !has(namespaceObject.metadata.labels.closed)`
	policy.Spec.KeepIf = `'retain' in child.metadata.annotations || related != null && has(related.metadata.labels.frozen)`
	policy.Spec.Related = &v1alpha1.Related{Kind: harness.ConfigMaps, Name: &v1alpha1.Source{Value: "settings"}}
	e.Apply(policy)
	ns := e.Namespace()
	owner, childless := harness.Labelled(cluster.Widget.New(ns.Name, "owner"), "plan", "gold"), harness.Labelled(cluster.Widget.New(ns.Name, "childless"), "plan", "gold")
	child := harness.Annotated(harness.Labelled(secretOf(e, "child", owner), "plan", "gold"), "retain", "")
	settings := harness.Labelled(harness.ConfigMap(ns.Name, "settings"), "frozen", "")
	e.Create(owner, childless, child, settings)
	e.Bound(owner, child)
	patching := []rbacv1.PolicyRule{
		cluster.Rule("", "secrets", "get", "patch"), cluster.Rule("", "configmaps", "patch"), cluster.Rule("example.com", "widgets", "patch"), namespaceRule(ns.Name, "patch"),
	}
	tenant, _ := e.Account(ns.Name, ns.Name, patching...)
	dispatcher, _ := e.Account(ns.Name, ns.Name, append(patching, cluster.Rule("", "secrets", "delete"))...)

	for _, c := range []struct {
		obj           client.Object
		metadata, key string
	}{
		{child, `{"labels":{"plan":"iron"}}`, "label plan"},
		{child, `{"annotations":{"retain":null}}`, "annotation retain"},
		{child, `{"annotations":{"manual":""}}`, "annotation manual"},
		{owner, `{"labels":{"plan":"iron"}}`, "label plan"},
		{ns, `{"labels":{"closed":""}}`, "label closed"},
		{settings, `{"labels":{"frozen":null}}`, "label frozen"},
	} {
		e.Expect(tryMetadata(e, tenant, c.obj, c.metadata)).To(beGuarded(c.key))
		e.Expect(tryMetadata(e, dispatcher, c.obj, c.metadata)).To(Succeed(), "whoever may delete the children may change %s", c.key)
		e.Expect(tryMetadata(e, tenant, c.obj, `{"labels":{"colour":"red"},"annotations":{"note":"x"}}`)).To(Succeed())
	}
	e.Expect(tryMetadata(e, tenant, childless, `{"labels":{"plan":"iron"}}`)).To(Succeed())
}

func TestTakingANamespacesLabelOffDoesNotLiftTheGuard(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns, home := e.Namespace(), e.Namespace()
	owner, victim := cluster.Widget.New(home.Name, "owner"), harness.Secret(ns.Name, "victim")
	e.Create(owner, victim)
	tenant, _ := e.Account(ns.Name, ns.Name, cluster.Rule("", "secrets", "patch"), namespaceRule(ns.Name, "patch", "update"))
	editor, _ := e.Account(ns.Name, ns.Name, cluster.Rule("", "secrets", "patch"))
	mark := fmt.Sprintf(`{"annotations":{"belay.dev/owner":%q}}`, e.Mark(owner))
	off, on := fmt.Sprintf(`{"labels":{%q:null}}`, harness.CaseLabel), fmt.Sprintf(`{"labels":{%q:%q}}`, harness.CaseLabel, e.ID)

	e.Must(tenant.Client.Patch(e.Ctx, ns, metadataPatch(off)))
	e.Eventually(func() error { return tryMetadata(e, editor, victim, mark) }).Should(Succeed(), "no policy selects the namespace, and this user can't change that")
	e.Expect(tryMetadata(e, tenant, victim, mark)).To(beGuarded("belay.dev/owner"))

	// Nor can the two of them do it together, by any way of writing a label.
	e.Must(editor.Client.Patch(e.Ctx, victim, metadataPatch(mark)))
	e.Eventually(func() error { return tryMetadata(e, tenant, ns, on) }).Should(beGuarded(harness.CaseLabel))
	e.Expect(tenant.Client.Status().Patch(e.Ctx, ns.DeepCopy(), metadataPatch(on))).To(beGuarded(harness.CaseLabel))
	e.Refresh(ns)
	e.Expect(tenant.Client.SubResource("finalize").Update(e.Ctx, harness.Labelled(ns.DeepCopy(), harness.CaseLabel, e.ID))).To(beGuarded(harness.CaseLabel))
}

func TestTheGuardOfANamespaceSeesANewChildAndWaitsForNoOtherPolicysKind(t *testing.T) {
	e := harness.Proxied(t)
	other := e.Ownership(harness.Widgets, v1alpha1.Kind{Kind: "ServiceAccount"})
	other.Spec.Children.NamespaceSelector, other.Spec.Owner.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "other"}}, nil
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	e.Apply(other)
	ns, owner := e.Namespace(), cluster.Widget.New(e.Namespace().Name, "owner")
	e.Create(owner)
	tenant, _ := e.Account(ns.Name, ns.Name, namespaceRule(ns.Name, "patch"))
	off := fmt.Sprintf(`{"labels":{%q:null}}`, harness.CaseLabel)
	e.Proxy.Inject(proxy.Fault{Path: "/namespaces/" + ns.Name + "/serviceaccounts$", Hang: true})

	e.Expect(tryMetadata(e, tenant, ns, off)).To(Succeed(), "the namespace has no child")

	e.Proxy.Inject(proxy.Fault{Path: "/v1/secrets$", Freeze: true})
	e.Create(harness.Marked(harness.Secret(ns.Name, "child"), e.Mark(owner)))
	e.Expect(tryMetadata(e, tenant, ns, off)).To(beGuarded(harness.CaseLabel))
}

func TestARightToPatchAnOwnerIsNoRightToSpareItsChildren(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "RoleBinding"})
	policy.Spec.Owner.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"grants": "access"}}
	e.Apply(policy)
	home := e.Namespace()
	owner := harness.Finalized(harness.Labelled(cluster.Widget.New(home.Name, "owner"), "grants", "access"), "example.com/operator")
	access := harness.Marked(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace().Name, Name: "access"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
	}, e.Mark(owner))
	e.Create(owner, access)
	e.Bound(owner, access)
	tenant, _ := e.Account(home.Name, home.Name, cluster.Rule("example.com", "widgets", "get", "patch", "update"), namespaceRule(home.Name, "patch"))
	expectRefusals := func() {
		e.T.Helper()
		e.Expect(tryMetadata(e, tenant, owner, `{"labels":{"grants":null}}`)).To(beGuarded("label grants"))
		e.Expect(tryMetadata(e, tenant, owner, fmt.Sprintf(`{"annotations":{"belay.dev/orphaning":%q}}`, owner.GetUID()))).To(beGuarded(v1alpha1.AnnotationOrphaning))
		e.Expect(tryMetadata(e, tenant, owner, fmt.Sprintf(`{"annotations":{"belay.dev/cascade-started":"%s 2001-01-01T00:00:00Z"}}`, owner.GetUID()))).
			To(beGuarded(v1alpha1.AnnotationCascadeStarted))
		e.Expect(tryMetadata(e, tenant, home, fmt.Sprintf(`{"labels":{%q:null}}`, harness.CaseLabel))).To(beGuarded(harness.CaseLabel))
	}
	expectRefusals()
	e.Expect(tryMetadata(e, tenant, owner, `{"finalizers":["orphan"]}`)).To(beGuarded("finalizer orphan"))
	e.Expect(tryMetadata(e, tenant, owner, `{"finalizers":null,"labels":{"grants":null}}`)).To(beGuarded("label grants"))

	e.Delete(owner)
	expectRefusals()
	// The same rights are all that an operator needs to finish with its resource.
	e.Must(tenant.RemoveFinalizer(e.Ctx, owner, "example.com/operator"))
	e.Gone(owner, access)
}

func TestTheGuardCoversStatusButDoesNotStopARollout(t *testing.T) {
	e := harness.Shared(t)
	const revision = "deployment.kubernetes.io/revision"
	policy := e.Ownership(v1alpha1.Kind{Group: "apps", Kind: "Deployment"}, harness.Secrets)
	policy.Spec.KeepWhile = fmt.Sprintf(`owner.metadata.?annotations[?%q].orValue('') != '9'`, revision)
	e.Apply(policy)
	ns, labels := e.Namespace().Name, map[string]string{"app": "shop"}
	owner := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "shop"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "shop", Image: "shop:1"}}}},
	}}
	child := secretOf(e, "child", owner)
	e.Create(owner, child)
	e.Bound(owner, child)
	e.Eventually(e.Live(owner)).Should(HaveField("Annotations", HaveKeyWithValue(revision, "1")))

	reporter, _ := e.Account(ns, ns, cluster.Rule("apps", "deployments/status", "patch"))
	e.Expect(reporter.Client.Status().Patch(e.Ctx, owner.DeepCopy(), metadataPatch(`{"annotations":{"`+revision+`":"9"}}`))).To(beGuarded(revision))

	// The Deployment controller may delete neither the owner nor the child.
	e.Change(owner, func() { owner.Spec.Template.Spec.Containers[0].Image = "shop:2" })
	e.Eventually(e.Live(owner)).Should(HaveField("Annotations", HaveKeyWithValue(revision, "2")))
}

// The shipped policy for Metacontroller takes the namespace's keys from the decorator, and reads the child's references.
func TestTheGuardCoversKeysThatAnExpressionComputes(t *testing.T) {
	e := harness.Shared(t)
	decorators := e.NewKind("Decorator", true)
	e.Install(decorators)
	policy := readyMade[*v1alpha1.OwnershipPolicy](t, "metacontroller")[0]
	policy.Name, policy.Spec.Owner.Group, policy.Spec.Owner.Kind = e.Name("decorators"), decorators.Group, decorators.Kind
	policy.Spec.Children.Kinds, policy.Spec.Children.NamespaceSelector = []v1alpha1.Kind{harness.Secrets}, e.Selector()
	e.Apply(policy)
	ns := e.Namespace(map[string]string{"team": "a"})
	decorator := withSpec(e, decorators.New("", e.Name("by-team")), `{resources: [{apiVersion: v1, resource: namespaces, labelSelector: {matchLabels: {team: a}}}]}`)
	attachment := attached(harness.Secret(ns.Name, "attachment"), decorator, ns)
	e.Create(decorator, attachment)
	e.Bound(decorator, attachment)
	tenant, _ := e.Account(ns.Name, ns.Name, cluster.Rule("", "secrets", "patch"), namespaceRule(ns.Name, "patch"))
	admin, _ := e.Account(ns.Name, ns.Name, cluster.Rule("", "secrets", "delete"), namespaceRule(ns.Name, "patch"))

	const optOut = `{"labels":{"team":null}}`
	// This entry fails open, as it does when a loaded machine makes it time out.
	e.Eventually(func() error { return tryMetadata(e, tenant, ns, optOut) }).Should(beGuarded("label team"))
	e.Expect(tryMetadata(e, admin, ns, optOut)).To(Succeed())
	e.Expect(tryMetadata(e, tenant, ns, `{"labels":{"colour":"red"},"annotations":{"note":"x"}}`)).To(Succeed())
	e.Expect(tryMetadata(e, tenant, attachment, `{"ownerReferences":null}`)).To(beGuarded("ownerReferences"))
}

func TestTheGuardCountsAChildThatTheCacheHasNotShown(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.KeepWhile = `!("retired" in owner.metadata.?labels.orValue({}))`
	e.Apply(policy)
	home := e.Namespace()
	owner := cluster.Widget.New(home.Name, "owner")
	e.Create(owner)
	tenant, _ := e.Account(home.Name, home.Name, cluster.Rule("example.com", "widgets", "patch"), namespaceRule(home.Name, "patch"))

	defer e.Proxy.Inject(proxy.Fault{Path: "/secrets$", Freeze: true})()
	e.Create(harness.Marked(harness.Secret(home.Name, "child"), e.Mark(owner)))
	e.Expect(tryMetadata(e, tenant, owner, `{"labels":{"retired":"true"}}`)).To(beGuarded("label retired"))
	e.Expect(tryMetadata(e, tenant, home, fmt.Sprintf(`{"labels":{%q:null}}`, harness.CaseLabel))).To(beGuarded(harness.CaseLabel))
}
