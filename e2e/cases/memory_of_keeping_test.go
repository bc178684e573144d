package cases

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func seconds(n time.Duration) *metav1.Duration { return &metav1.Duration{Duration: n * time.Second} }

func TestWhatKeepsAChildOutlastsChangesToItsPolicy(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*harness.Env, *v1alpha1.OwnershipPolicy, client.Object){
		"Audit and back": func(e *harness.Env, p *v1alpha1.OwnershipPolicy, bound client.Object) {
			e.Edit(p, func() { p.Spec.Mode = v1alpha1.ModeAudit })
			e.Eventually(e.Live(bound)).Should(harness.BeUnstamped())
			e.Edit(p, func() { p.Spec.Mode = v1alpha1.ModeEnforce })
		},
		"deleted and restored": func(e *harness.Env, p *v1alpha1.OwnershipPolicy, _ client.Object) {
			e.Delete(p)
			e.Gone(p)
			e.Apply(&v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Spec: p.Spec})
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Shared(t)
			policy := e.Ownership(harness.Widgets, harness.Secrets)
			e.Apply(policy)
			first, kept := boundPair(e)
			e.Delete(first, orphaningDelete)
			e.Gone(first)
			owner := cluster.Widget.New(kept.Namespace, first.GetName())
			bound := secretOf(e, "bound", owner)
			e.Create(owner, bound)
			e.Bound(owner, bound)
			e.Refresh(bound)
			duplicate := withMetadataOf(harness.Secret(kept.Namespace, "copy"), bound)
			e.Create(duplicate)

			interrupt(e, policy, bound)
			e.Bound(owner, bound)
			e.Delete(owner)
			e.Gone(owner, bound)
			e.Stays(kept, duplicate)
		})
	}
}

func TestAnOrphaningDeleteThatBelayCouldNotSeeTakesNoChild(t *testing.T) {
	e := harness.Exclusive(t)
	orphanUnseen := func(name string) (owner, child client.Object) {
		owner = harness.Finalized(harness.Labelled(harness.ConfigMap(metav1.NamespaceSystem, e.Name(name)), "policy", e.Name(name)), slowFinalizer)
		child = harness.Marked(harness.Secret(e.Namespace().Name, "child"), e.Mark(owner))
		e.Create(owner, child)
		return owner, child
	}
	policyFor := func(owner client.Object) *v1alpha1.OwnershipPolicy {
		p := e.Ownership(harness.ConfigMaps, harness.Secrets)
		p.Spec.Owner.NamespaceSelector, p.Spec.Owner.Selector = &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: owner.GetLabels()}
		return p
	}
	early, earlyChild := orphanUnseen("early")
	late, lateChild := orphanUnseen("late")
	e.Apply(policyFor(early))
	e.Eventually(e.Live(earlyChild)).Should(harness.BeBoundTo(early))

	e.Must(e.Belay.Kill(e.Ctx))
	for _, owner := range []client.Object{early, late} {
		e.Delete(owner, orphaningDelete)
		e.Eventually(e.Live(owner)).ShouldNot(harness.HaveFinalizer(metav1.FinalizerOrphanDependents))
	}
	e.Must(e.Belay.Start(e.Ctx))
	e.Apply(policyFor(late))
	e.RemoveFinalizer(early, slowFinalizer)
	e.RemoveFinalizer(late, slowFinalizer)

	e.Gone(early, late)
	for _, child := range []client.Object{earlyChild, lateChild} {
		e.Eventually(e.Live(child)).Should(haveClaims("orphaned"))
	}
	e.Stays(earlyChild, lateChild)
}

func TestAnOrphaningDeleteThatTheWebhookMissedTakesNoChild(t *testing.T) {
	e := harness.Exclusive(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	configuration := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "belay"}}
	orphanUnseen := func(owner, child client.Object) {
		e.Delete(owner, orphaningDelete)
		e.Eventually(e.Live(owner)).Should(HaveField("Finalizers", ConsistOf(v1alpha1.FinalizerCascade)))
		e.Must(e.Belay.Start(e.Ctx))
		e.Gone(owner)
		e.Eventually(e.Live(child)).Should(haveClaims("orphaned"))
		e.Stays(child)
	}
	exempt, exemptChild := boundPair(e)
	plain, plainChild := boundPair(e)
	owner, child := boundPair(e)

	// A provider exempts some namespaces from every webhook.
	e.Must(e.Belay.Kill(e.Ctx))
	home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: exempt.GetNamespace()}}
	e.Change(home, func() { harness.Labelled(home, "control-plane", "true") })
	e.Change(configuration, func() {
		for _, webhook := range configuration.Webhooks {
			terms := &webhook.NamespaceSelector.MatchExpressions
			*terms = append(*terms, metav1.LabelSelectorRequirement{Key: "control-plane", Operator: metav1.LabelSelectorOpDoesNotExist})
		}
	})
	e.Delete(plain)
	orphanUnseen(exempt, exemptChild)
	e.Gone(plain, plainChild)

	e.Must(e.Belay.Kill(e.Ctx))
	e.Delete(configuration)
	orphanUnseen(owner, child)
}

func TestAChildThatIsRestoredWhileBelayIsPausedIsPending(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, child := boundPair(e)
	e.Refresh(child)
	restored := withMetadataOf(harness.Secret(child.Namespace, child.Name), child)

	e.Service.Pause()
	vanish(e, owner)
	e.Delete(child)
	e.RemoveFinalizer(child, v1alpha1.FinalizerChild)
	e.Create(restored)
	e.Service.Resume()

	e.Eventually(e.Live(restored)).Should(haveClaims("pending"))
	e.Stays(restored)
}

func TestAuditCountsFollowTheOwnersDeletion(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Mode = v1alpha1.ModeAudit
	e.Apply(policy)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	e.Create(owner, secretOf(e, "a", owner), secretOf(e, "b", owner))
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Bound: 2}))
	e.Delete(owner)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Pending: 2}))
}
