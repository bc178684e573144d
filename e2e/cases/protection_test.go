package cases

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

var deployments = v1alpha1.Kind{Group: "apps", Kind: "Deployment"}

func fixed(text string) *v1alpha1.DependentSource { return &v1alpha1.DependentSource{Value: text} }

// neededBy selects this test's objects of a kind, which must carry its labels.
func neededBy(e *harness.Env, kind v1alpha1.Kind, finalizers ...string) *v1alpha1.NeededBy {
	return &v1alpha1.NeededBy{Kinds: []v1alpha1.DependentKind{{Kind: kind, Selector: e.Selector()}}, Finalizers: finalizers}
}

func ofCase[T client.Object](e *harness.Env, obj T) T {
	return harness.Labelled(obj, harness.CaseLabel, e.ID)
}

func beProtected(texts ...string) OmegaMatcher {
	all := []OmegaMatcher{WithTransform(apierrors.IsForbidden, BeTrue()), MatchError(ContainSubstring(v1alpha1.LabelAllowDelete))}
	for _, text := range texts {
		all = append(all, MatchError(ContainSubstring(text)))
	}
	return And(all...)
}

func tryDelete(e *harness.Env, obj client.Object, options ...client.DeleteOption) error {
	return e.Client.Delete(e.Ctx, obj, append(options, client.DryRunAll)...)
}

func protectionStatus(e *harness.Env, policy *v1alpha1.ProtectionPolicy) func() v1alpha1.ProtectionPolicyStatus {
	return func() v1alpha1.ProtectionPolicyStatus {
		live := &v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: policy.Name}}
		e.Refresh(live)
		return live.Status
	}
}

// applyReadyMadeProtection confines a ready-made policy to objects that carry this test's labels.
func applyReadyMadeProtection(e *harness.Env, name string) *v1alpha1.ProtectionPolicy {
	policy := readyMade[*v1alpha1.ProtectionPolicy](e.T, name)[0]
	policy.Name = e.Name(policy.Name)
	for i, protect := range policy.Spec.Objects {
		selector := cmp.Or(protect.Selector, e.Selector())
		selector.MatchLabels = e.Labels(selector.MatchLabels)
		policy.Spec.Objects[i].Selector = selector
	}
	e.Apply(policy)
	return policy
}

func TestAnOperatorInKubeSystemStaysWhileAnIngressNeedsIt(t *testing.T) {
	t.Parallel()
	for version, program := range helms {
		t.Run(version, func(t *testing.T) {
			e := harness.Shared(t)
			name, ingresses := e.Name("lb"), v1alpha1.Kind{Group: networkingv1.GroupName, Kind: "Ingress"}
			release := helm.Release{Cluster: e.Cluster, Program: program, Namespace: metav1.NamespaceSystem, Name: name}
			e.Must(release.Install(e.Ctx, strings.ReplaceAll(helm.Operator(cluster.Database), "operator", name)))
			e.Apply(e.Protection(neededBy(e, ingresses, "example.com/*"), v1alpha1.Protect{Kind: deployments, Namespace: fixed(release.Namespace), Name: fixed(name), WithSupport: true}))
			parts := release.Parts()
			for _, part := range parts {
				part.SetName(name)
			}
			ingress := ofCase(e, harness.Finalized(&networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace().Name, Name: "shop"}}, slowFinalizer))
			ingress.Spec.Rules = []networkingv1.IngressRule{{Host: "shop.example.com"}}
			e.Create(ingress)

			out, err := release.Run(e.Ctx, "uninstall")
			e.Expect(err).To(HaveOccurred())
			e.Expect(out).To(ContainSubstring(e.Mark(ingress)))
			e.Delete(ingress)
			e.Stays(parts...)
			e.Expect(tryDelete(e, parts[0])).To(beProtected(), "a dependent counts until it has gone")

			e.RemoveFinalizer(ingress, slowFinalizer)
			_, err = release.Run(e.Ctx, "uninstall")
			e.Must(err)
			e.Gone(parts...)
		})
	}
}

func TestWhatADependentNamesStaysUntilTheDependentHasGone(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Protection(neededBy(e, cluster.Database.PolicyKind()),
		v1alpha1.Protect{Kind: harness.Widgets, Name: &v1alpha1.DependentSource{Path: "spec.project"}},
		v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Path: "spec.users[].secret"}})
	e.Apply(policy)
	ns := e.Namespace().Name
	project, other, secret := cluster.Widget.New(ns, "shop"), cluster.Widget.New(ns, "other"), harness.Secret(ns, "bob")
	namesake := cluster.Widget.New(e.Namespace().Name, "shop")
	application := withSpec(e, ofCase(e, harness.Finalized(cluster.Database.New(ns, "web"), slowFinalizer)), "{project: shop, users: [{secret: alice}, {secret: bob}]}")
	e.Create(project, other, namesake, secret, ofCase(e, cluster.Database.New(ns, "vague")), application)

	e.Expect(tryDelete(e, project)).To(beProtected(policy.Name, e.Mark(application)))
	e.Expect(tryDelete(e, secret)).To(beProtected())
	e.Must(errors.Join(tryDelete(e, other), tryDelete(e, namesake)))
	tenant, _ := e.Account(ns, ns, cluster.Rule("example.com", "widgets", "delete"))
	e.Expect(tenant.Client.Delete(e.Ctx, project)).To(And(beProtected("1 object that you may not see"), Not(MatchError(ContainSubstring("/web")))))
	e.Eventually(protectionStatus(e, policy)).Should(And(
		HaveField("Protected", ConsistOf(HaveField("Name", "shop"), HaveField("Name", "bob"))),
		HaveField("Unresolved", ConsistOf(ContainSubstring("vague lacks spec.project")))))
	e.Eventually(e.Events(policy, "DeleteRefused")).Should(And(Not(BeEmpty()), HaveEach(HaveField("Note", Not(ContainSubstring("/web"))))))

	e.Delete(application)
	e.Expect(tryDelete(e, project)).To(beProtected())
	e.RemoveFinalizer(application, slowFinalizer)
	e.Delete(project)
}

func TestAnOperatorsNamespaceIsRefusedAndThenHeldWhileItsResourcesLiveElsewhere(t *testing.T) {
	e := harness.Shared(t)
	r := installOperator(e, programs.Helm, cluster.Database)
	home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Release.Namespace}}
	policy := e.Protection(neededBy(e, harness.Widgets), v1alpha1.Protect{Kind: deployments, Namespace: fixed(home.Name), Name: fixed("operator"), WithSupport: true})
	e.Apply(policy)
	// It sorts after the operator's own, which must not shield it.
	unneeded, inside, outside := harness.Secret(home.Name, "unneeded"), ofCase(e, cluster.Widget.New(home.Name, "inside")), ofCase(e, cluster.Widget.New(e.Namespace().Name, "outside"))
	e.Create(unneeded, inside)
	e.Must(tryDelete(e, home))
	e.Create(outside)
	e.Expect(tryDelete(e, home)).To(beProtected("would take", e.Mark(outside)))
	var pods corev1.PodList
	e.Eventually(func() ([]corev1.Pod, error) {
		err := e.Client.List(e.Ctx, &pods, client.InNamespace(home.Name))
		return pods.Items, err
	}).Should(HaveLen(1))
	e.Must(tryDelete(e, &pods.Items[0]))

	e.Change(home, func() { harness.Labelled(home, v1alpha1.LabelAllowDelete, "true") })
	e.Delete(home)
	e.Gone(unneeded, inside)
	e.Stays(append(r.Parts(), &pods.Items[0])...)
	e.Eventually(protectionStatus(e, policy)).Should(HaveField("HeldCount", HaveValue(BeEquivalentTo(5))))
	e.Expect(e.Ask("why", "ns/"+home.Name)).To(ContainSubstring("ProtectionPolicy " + policy.Name + " holds"))

	e.Edit(policy, func() { policy.Spec.Timeout = seconds(1) })
	e.Gone(home)
}

func TestAnUpgradeThatDropsACRDLeavesItWhileItHasObjects(t *testing.T) {
	t.Parallel()
	for version, program := range helms {
		t.Run(version, func(t *testing.T) {
			e := harness.Shared(t)
			applyReadyMadeProtection(e, "protect-crds")
			kind := e.NewKind("Ledger", false)
			r, crd := installOperator(e, program, kind, helm.Definition(kind)), kind.CRD()
			e.Change(crd, func() { ofCase(e, crd) })
			e.Must(tryDelete(e, crd))
			e.Eventually(func() error { return e.Client.Create(e.Ctx, r.resource) }).Should(Succeed())

			// Helm 3 logs the refusal and goes on, where Helm 4 may fail.
			_ = r.Upgrade(e.Ctx, helm.Operator(kind))
			e.Expect(r.Release.Run(e.Ctx, "history")).To(MatchRegexp(`(?m)^2\s`))
			e.Stays(crd, r.resource)
			close(r.done)
			e.Delete(r.resource)
			e.Gone(r.resource)
			e.Delete(crd)
		})
	}
}

func TestWhatWouldTakeALabelledObjectAlongIsRefused(t *testing.T) {
	e := harness.Shared(t)
	policy, ownership := applyReadyMadeProtection(e, "protect-labelled"), e.Ownership(harness.Widgets, harness.Secrets)
	ownership.Spec.Timeout = seconds(10)
	e.Apply(ownership)
	ns := e.Namespace()
	top, middle := cluster.Widget.New(ns.Name, "top"), cluster.Database.New(ns.Name, "middle")
	e.Create(top)
	middle.SetOwnerReferences(nativeReferenceTo(top))
	e.Create(middle)
	claim := &corev1.PersistentVolumeClaim{Spec: cluster.ClaimSpec(), ObjectMeta: metav1.ObjectMeta{
		Namespace: ns.Name, Name: "data", Labels: e.Labels(map[string]string{v1alpha1.LabelProtect: "true"}), OwnerReferences: nativeReferenceTo(middle),
	}}
	e.Create(claim)
	e.Expect(tryDelete(e, ns)).To(beProtected(e.Mark(claim), "always protected"))
	e.Eventually(func() error { return tryDelete(e, top) }).Should(beProtected(e.Mark(claim)))
	e.Must(tryDelete(e, top, orphaningDelete))
	e.Expect(e.Ask("plan", "ns/"+ns.Name)).To(ContainSubstring("would be refused"))
	e.Expect(e.Ask("tree", e.Mark(claim))).To(ContainSubstring("protected by " + policy.Name))

	owner, child := boundPair(e)
	e.Change(child, func() { ofCase(e, harness.Labelled(child, v1alpha1.LabelProtect, "true")) })
	e.Eventually(func() error { return tryDelete(e, owner) }).Should(beProtected(e.Mark(child)))
	e.Change(owner, func() { harness.Labelled(owner, v1alpha1.LabelAllowDelete, "true") })
	e.Delete(owner)
	e.Eventually(e.Condition(ownership, v1alpha1.ConditionDegraded)).Should(beDegraded("is protected"))
	e.Gone(owner)
	e.Stays(child)

	e.Change(ns, func() { harness.Labelled(ns, v1alpha1.LabelAllowDelete, "true") })
	e.Delete(ns)
	e.Gone(claim, ns)

	e.Edit(policy, func() { policy.Spec.Mode = v1alpha1.ModeAudit })
	audited := ofCase(e, harness.Labelled(harness.ConfigMap(child.Namespace, "audited"), v1alpha1.LabelProtect, "true"))
	e.Create(audited)
	// On an existing cluster the chart's guardrails add a warning of their own.
	// While another test's new policy counts the finalized objects, the webhook fails open and gives none.
	e.Eventually(func() []string {
		return e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, audited, client.DryRunAll)) })
	}).Should(And(ContainElement(ContainSubstring(policy.Name)), HaveEach(ContainSubstring("Audit mode"))))
	e.Delete(audited)
	e.Gone(audited)
}

func TestProtectionErrsTowardsKeepingButNeverWithoutAWayOut(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Protection(neededBy(e, harness.Widgets), v1alpha1.Protect{Kind: harness.ConfigMaps})
	policy.Spec.FailurePolicy = admissionregistrationv1.Fail
	e.Apply(policy)
	ns := e.Namespace()
	needed, unconcerned := harness.ConfigMap(ns.Name, "settings"), harness.Secret(ns.Name, "other")
	e.Create(needed, unconcerned)
	e.Must(tryDelete(e, needed))

	thaw := e.Proxy.Inject(proxy.Fault{Path: "/widgets", Freeze: true})
	dependent := ofCase(e, cluster.Widget.New(ns.Name, "new"))
	e.Create(dependent)
	e.Expect(tryDelete(e, needed)).To(beProtected(), "a dependent that no watch has shown yet")
	e.Delete(dependent)
	thaw()
	e.Proxy.Inject(proxy.Fault{Path: "/widgets", Status: http.StatusInternalServerError})
	e.Proxy.BreakWatches("/widgets")
	e.Expect(tryDelete(e, needed)).To(beProtected("can't be listed"))
	e.Eventually(e.Condition(policy, v1alpha1.ConditionDegraded)).Should(beDegraded("Widget"))
	e.Proxy.Clear()

	e.Must(e.Belay.Kill(e.Ctx))
	e.Expect(tryDelete(e, needed)).To(MatchError(ContainSubstring("failed calling webhook")))
	e.Delete(unconcerned)
	for _, obj := range []client.Object{needed, ns} {
		e.Change(obj, func() { harness.Labelled(obj, v1alpha1.LabelAllowDelete, "true") })
		e.Delete(obj)
	}
	e.Gone(ns)
}

// A proxy, or an API server that is starting, can answer 404 for a kind that has objects.
func TestA404ForABuiltInKindIsNotTakenForNoDependents(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Protection(neededBy(e, v1alpha1.Kind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}), v1alpha1.Protect{Kind: harness.ConfigMaps}))
	ns := e.Namespace().Name
	needed := harness.ConfigMap(ns, "settings")
	e.Create(needed, ofCase(e, &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "dependent"}}))

	e.Proxy.Inject(proxy.Fault{Path: "/networkpolicies$", Status: http.StatusNotFound})
	e.Expect(tryDelete(e, needed)).To(beProtected("can't be listed"))
}

func TestABadProtectionPolicyIsRefusedWithItsField(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Teardown())
	for field, policy := range map[string]*v1alpha1.ProtectionPolicy{
		"spec.objects[0].name: Forbidden":     e.Protection(nil, v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Path: "spec.a"}}),
		"never reads a Secret's data":         e.Protection(neededBy(e, harness.Secrets), v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Path: "data.name"}}),
		"spec.objects[0].name.path: Invalid":  e.Protection(neededBy(e, harness.Widgets), v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Path: "spec.a[0]"}}),
		"spec.objects[0].withSupport: Forbid": e.Protection(nil, v1alpha1.Protect{Kind: harness.Secrets, WithSupport: true}),
		"spec.objects[0].onlyIfUsed: Forbid":  e.Protection(nil, v1alpha1.Protect{Kind: harness.Secrets, OnlyIfUsed: true}),
	} {
		e.Expect(e.Client.Create(e.Ctx, policy)).To(MatchError(ContainSubstring(field)))
	}
}
