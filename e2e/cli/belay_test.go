package cli

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// The cases leave their policies and stamps behind, for the last ones to uninstall.
func TestWithBelay(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	sideBySide(e, "running", map[string]func(*harness.Env){
		"why explains a hold":            whyExplainsAHold,
		"why explains a cascade":         whyExplainsACascade,
		"why explains a held child":      whyExplainsAHeldChild,
		"tree shows both ties":           treeShowsBothTies,
		"plan of an owner":               planOfAnOwner,
		"delete of a release":            deleteLeavesTheRestOfAReleaseToHelm,
		"delete of a CRD":                deleteKeepsTheChildrenThatItsPlanKeeps,
		"delete by selection":            deleteSelectsAsKubectlDoes,
		"plan of an orphaning":           planOfAnOrphaning,
		"plan of children that go later": planOfChildrenThatGoLater,
		"plan of a namespace":            planOfANamespace,
		"plan of a CRD":                  planOfACRD,
		"plan of a policy":               planOfAPolicy,
		"plan of a protection":           planOfAProtection,
		"plan of a needed object":        planOfANamespaceWithANeededObject,
		"plan of a Helm teardown":        planOfAHelmTeardown,
		"check agrees with the server":   checkAgreesWithTheServer,
	})
	// These need the policies to hold still, or stop Belay.
	t.Run("snapshot", func(t *testing.T) { aSnapshotAnswersAsTheClusterDoes(e.Within(t)) })
	t.Run("orphans", func(t *testing.T) { orphansAreListedAndDeleted(e.Within(t)) })
	t.Run("why with Belay down", func(t *testing.T) { whyWithBelayDown(e.Within(t)) })
	t.Run("uninstall with Belay down", func(t *testing.T) { uninstallWithBelayDown(e.Within(t)) })
	t.Run("uninstall as the hook", func(t *testing.T) { uninstallAsTheHook(e.Within(t)) })
}

func role(namespace, name string) *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

var roles = v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "Role"}

func whyExplainsAHold(e *harness.Env) {
	e.Apply(e.Teardown())
	shop := e.Namespace()
	access := role(shop.Name, "operator")
	e.Create(access)
	// The second object to hold comes a moment after its namespace, and never once that is deleted.
	e.Eventually(e.Live(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: shop.Name, Name: "default"}})).Should(Not(BeNil()))
	stuckWidget(e, shop.Name, "orders", "someone")
	e.Delete(shop)

	explained(e, "Terminating > Finalizer > OperatorGone?", "ns/"+shop.Name)
	x, text := explained(e, "BelayHold", "ns/"+shop.Name)
	e.Expect(text).To(MatchRegexp(`Belay holds 2 objects .* until \d{4}-.* UTC at the latest: 1 dependent left \(Widget/orders`))
	paste(e, x.fixWith(e, v1alpha1.LabelTeardown).Commands)
	e.Gone(access)
}

func whyExplainsACascade(e *harness.Env) {
	e.Apply(e.Ownership(harness.ConfigMaps, harness.Secrets, roles))
	home, shop := e.Namespace().Name, e.Namespace().Name
	owner := harness.ConfigMap(home, "source")
	child, last := harness.Marked(harness.Finalized(harness.Secret(shop, "copy"), "vault.test/revoke"), e.Mark(owner)), harness.Marked(role(shop, "reader"), e.Mark(owner))
	e.Create(owner, child, last)
	e.Bound(owner, child, last)
	e.Delete(owner)

	x, text := explained(e, "BelayCascade > BelayCascade > Terminating > Finalizer > OperatorGone?", "cm/source", "-n", home)
	e.Expect(text).To(MatchRegexp(`waits for 1 child, with 1 more to follow, until \d{4}-`))
	e.Expect(x.fixWith(e, v1alpha1.FinalizerCascade).Cost).To(ContainSubstring("orphans"))
	paste(e, x.fixWith(e, "vault.test/revoke").Commands)
	e.Gone(child, last, owner)
}

func whyExplainsAHeldChild(e *harness.Env) {
	p := e.Ownership(harness.Widgets, harness.Secrets)
	p.Spec.ChildFinalizer = v1alpha1.ChildFinalizerHold
	e.Apply(p)
	shop := e.Namespace().Name
	owner := stuckWidget(e, shop, "orders", "someone")
	child := harness.Marked(harness.Secret(shop, "passwords"), e.Mark(owner))
	e.Create(child)
	e.Bound(owner, child)
	e.Delete(owner)
	e.Delete(child)

	x, text := explained(e, "BelayChildFinalizer > BelayChildFinalizer > Terminating > Finalizer > OperatorGone?", "secret/passwords", "-n", shop)
	e.Expect(text).To(ContainSubstring("no deadline"))
	paste(e, x.fixWith(e, backup).Commands)
	e.Gone(child, owner)
}

func whyWithBelayDown(e *harness.Env) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets), e.Teardown())
	home, shop := e.Namespace().Name, e.Namespace()
	owner := cluster.Widget.New(home, "source")
	child := harness.Marked(harness.Secret(home, "copy"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)
	e.Must(e.Belay.Kill(e.Ctx))
	e.Delete(owner)
	e.Delete(shop)

	x, _ := explained(e, "BelayCascade > BelayDown > AdmissionWebhookDown", "widget/source", "-n", home)
	e.Expect(x.Fixes[0].Summary).To(ContainSubstring("Start Belay"))
	e.Expect(x.Fixes[1].Commands).To(ConsistOf("belay uninstall"))
	paste(e, x.fixWith(e, v1alpha1.FinalizerCascade).Commands)
	e.Gone(owner)
	x, _ = explained(e, "BelayHold > BelayDown > AdmissionWebhookDown", "ns/"+shop.Name)
	paste(e, x.fixWith(e, v1alpha1.LabelTeardown).Commands)
	e.Gone(shop)
}
