package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// It needs a plane of its own, since it ends by deleting Belay's namespace.
func TestTheSystemsNamespacesAndBelaysOwnAreNeverDeletedAndNeverDependOnIt(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	ownership, teardown := e.Ownership(harness.Gadgets, v1alpha1.Kind{Kind: "Namespace"}, harness.Secrets), e.Teardown()
	ownership.Spec.Children.NamespaceSelector, teardown.Spec.NamespaceSelector = nil, nil
	e.Apply(ownership, teardown)
	owner, home := cluster.Gadget.New("", "owner"), cluster.BelayAccount.Namespace
	named := func(name string) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	inside, witness := harness.Marked(harness.Secret(home, "inside"), e.Mark(owner)), harness.Marked(harness.Secret("default", "witness"), e.Mark(owner))
	e.Create(owner, named("kube-extra"), inside, witness)
	protected := []client.Object{inside}
	for _, name := range []string{"default", "kube-system", "kube-public", "kube-node-lease", "kube-extra", home} {
		ns := named(name)
		e.Change(ns, func() { harness.Marked(ns, e.Mark(owner)) })
		protected = append(protected, ns)
	}
	e.Bound(owner, witness)

	e.Delete(owner)
	e.Gone(witness, owner)
	e.Stays(protected...)

	living := cluster.Gadget.New("", "living")
	system, own := harness.Marked(harness.Secret("kube-system", "system"), e.Mark(living)), harness.Marked(harness.Secret(home, "own"), e.Mark(living))
	e.Create(living, system, own)
	e.Eventually(e.Live(system)).Should(harness.BeBoundTo(living))
	editor, _ := e.Account("kube-system", "kube-system", cluster.Rule("", "secrets", "get", "update"))
	keep := func() error {
		return editor.Change(e.Ctx, system, func() { harness.Annotated(system, v1alpha1.AnnotationKeep, "true") })
	}
	e.Expect(keep()).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
	selected, dependent, _ := namespaceWithDependent(e)
	e.RemoveFinalizer(dependent, slowFinalizer)

	e.Must(e.Belay.Kill(e.Ctx))
	e.Expect(keep()).To(Succeed())
	e.Delete(system)
	e.Must(e.Cluster.CheckGone(e.Ctx, system))
	e.Delete(selected)
	e.Delete(named(home))
	configuration := metav1.ObjectMeta{Name: "belay"}
	e.Gone(named(home), &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: configuration},
		&admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: configuration}, selected)
}
