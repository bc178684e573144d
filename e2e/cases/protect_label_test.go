package cases

import (
	"context"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// The file is applied as shipped, so it needs a plane of its own.
func TestTheProtectLabelWorksOnAnyKindAndWithBelayDown(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	out, err := e.Kubectl(readyMadeText(t, "protect-labelled"), "apply", "-f", "-")
	e.Expect(err).NotTo(HaveOccurred(), out)
	policy := readyMade[*v1alpha1.ProtectionPolicy](t, "protect-labelled")[0]
	e.Ready(policy)
	ns, doomed := e.Namespace(), e.Namespace()
	owner := cluster.Database.New(ns.Name, "owner")
	// Python and Ansible write a boolean like this.
	widget := harness.Labelled(cluster.Widget.New(ns.Name, "kept"), v1alpha1.LabelProtect, "True")
	inside := protected(e, cluster.Widget.New(doomed.Name, "inside"))
	copied := protected(e, &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "copied"}, AddressType: discoveryv1.AddressTypeIPv4})
	e.Create(owner)
	e.Create(copied, e.OwnedBy(widget, owner), inside)

	e.Expect(tryDelete(e, ns)).To(beProtected(e.Mark(widget)), "before Belay knows of the kind")
	e.Expect(tryDelete(e, cluster.Widget.CRD())).To(beProtected())
	e.Eventually(func() error { return tryDelete(e, owner) }).Should(beProtected(e.Mark(widget)))
	e.Expect(tryDelete(e, widget)).To(beProtected("ProtectionPolicy labelled"))
	e.Eventually(protectionStatus(e, policy)).Should(HaveField("ProtectedCount", HaveValue(BeEquivalentTo(2))))
	e.Eventually(protectionStatus(e, policy)).Should(HaveField("RegisteredKinds", ContainElement(harness.Widgets)))
	e.Must(tryDelete(e, copied))

	e.Must(e.Client.Patch(e.Ctx, doomed, labelPatch(v1alpha1.LabelProtect, `"true"`)))
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: doomed.Name, Name: "data"}, Spec: cluster.ClaimSpec()}
	claim.Spec.VolumeName = "disk"
	e.Create(claim)
	e.Expect(e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, claim)) })).To(ConsistOf(ContainSubstring("but not the claims in it")))

	e.Must(e.Belay.Kill(e.Ctx))
	gadget := protected(e, cluster.Gadget.New("", "unknown-to-belay"))
	e.Create(gadget)
	patcher, _ := e.Account(ns.Name, "", cluster.Rule("example.com", "gadgets", "patch"))
	e.Eventually(func() error { return tryDelete(e, gadget) }).Should(beProtected())
	e.Expect(tryDelete(e, widget)).To(beProtected())
	e.Expect(e.Client.DeleteAllOf(e.Ctx, cluster.Widget.New("", ""), client.InNamespace(ns.Name))).To(beProtected())
	e.Expect(patcher.Client.Patch(e.Ctx, gadget, allowDelete)).To(beForbidden("right to delete"))
	e.Expect(patcher.Client.Patch(e.Ctx, gadget, unprotect)).To(beForbidden("right to delete"))
	e.Must(patcher.Client.Patch(e.Ctx, gadget, labelPatch(v1alpha1.LabelProtect, `"TRUE"`)))
	e.Expect(tryDelete(e, gadget)).To(beProtected())
	e.Expect(patcher.Client.Patch(e.Ctx, gadget, unprotect)).To(beForbidden("right to delete"))
	e.Must(patcher.Client.Patch(e.Ctx, gadget, labelPatch("team", `"a"`)))
	e.Delete(copied)
	for _, obj := range []client.Object{gadget, doomed, owner} {
		e.Must(e.Client.Patch(e.Ctx, obj, allowDelete))
		e.Delete(obj)
	}
	e.Gone(gadget, inside, doomed, widget)

	t.Log("the garbage collector is refused an object of a kind that Belay has yet to learn of")
	parent, unknown := harness.ConfigMap(ns.Name, "parent"), protected(e, cluster.Database.New(ns.Name, "unknown-to-belay"))
	sibling := harness.Secret(ns.Name, "sibling")
	e.Create(parent)
	e.Create(e.OwnedBy(unknown, parent), e.OwnedBy(sibling, parent))
	e.Delete(parent)
	e.Gone(parent, sibling)
	e.Stays(unknown)

	refusalEndsWithThePolicy(e, policy, unknown.GetNamespace())
}

// refusalEndsWithThePolicy needs Belay down, so that only the API server refuses.
func refusalEndsWithThePolicy(e *harness.Env, policy *v1alpha1.ProtectionPolicy, namespace string) {
	kubectl := func(manifest string, args ...string) {
		e.T.Helper()
		out, err := e.Kubectl(manifest, args...)
		e.Expect(err).NotTo(HaveOccurred(), out)
	}
	secret := protected(e, harness.Secret(namespace, "labelled"))
	e.Create(secret)
	deleting := func() error { return tryDelete(e, secret) }
	shipped := readyMadeText(e.T, "protect-labelled")

	e.T.Log("belay uninstall removes the admission policies of both files")
	kubectl("", "delete", "validatingwebhookconfiguration", "belay")
	e.Eventually(func() error {
		_, err := e.Kubectl(readyMadeText(e.T, "guardrails"), "apply", "-f", "-")
		return err
	}).Should(Succeed())
	mustRun(e, "uninstall", "--yes")
	e.Expect(e.Kubectl("", "get", "validatingadmissionpolicies,validatingadmissionpolicybindings", "-o", "name")).NotTo(ContainSubstring("belay"))
	e.Eventually(deleting).Should(Succeed())

	for _, ending := range [][]string{
		{"patch", "protectionpolicy", policy.Name, "--type=merge", `--patch={"spec":{"mode":"Audit"}}`},
		{"delete", "protectionpolicy", policy.Name},
		{"delete", "-f", "../../config/crd"},
	} {
		e.T.Log("the refusal ends with: kubectl", ending)
		kubectl("", "delete", "protectionpolicy", policy.Name, "--ignore-not-found")
		kubectl(shipped, "apply", "-f", "-")
		e.Eventually(deleting).Should(beProtected())
		kubectl("", ending...)
		e.Eventually(deleting).Should(Succeed())
	}

	e.T.Log("an admission policy that the API server can't set up, for lack of Belay's CRDs, refuses nothing")
	orphan := readyMade[*admissionregistrationv1.ValidatingAdmissionPolicy](e.T, "protect-labelled")[0]
	e.Change(orphan, func() { orphan.Spec.ParamKind.Kind = "NeverServed" })
	e.Consistently(deleting).Should(Succeed())
}

func TestALabelledObjectOfAKindThatWasJustInstalledKeepsItsNamespaceAndCRD(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Protection(nil, labelledEntry(v1alpha1.Kind{Group: v1alpha1.AnyKind, Kind: v1alpha1.AnyKind})))
	ns, kind := e.Namespace(), e.NewKind("Ledger", false)
	defer e.Proxy.Inject(proxy.Fault{Path: "/customresourcedefinitions$", Freeze: true})()
	e.Install(kind)
	ledger := protected(e, kind.New(ns.Name, "accounts"))
	e.Create(ledger)

	e.Expect(tryDelete(e, ns)).To(beProtected())
	e.Expect(tryDelete(e, kind.CRD())).To(beProtected())
}

// So many deletes at once share their search, which is then made across the cluster.
func TestOfManyNamespacesDeletedAtOnceOnlyThoseWithALabelledObjectStay(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Protection(nil, labelledEntry(v1alpha1.Kind{Group: v1alpha1.AnyKind, Kind: v1alpha1.AnyKind})))
	kind := e.NewKind("Ledger", false)
	// Belay must not learn of the kind from a watch. The delay makes the deletes overlap.
	defer e.Proxy.Inject(proxy.Fault{Path: "/" + kind.Resource() + "$", When: proxy.IsWatch, Hang: true})()
	defer e.Proxy.Inject(proxy.Fault{Path: "/namespaces/[^/]+/" + kind.Resource() + "$", Delay: time.Second})()
	e.Install(kind)
	namespaces := make([]*corev1.Namespace, 12)
	for i := range namespaces {
		namespaces[i] = e.Namespace()
		if i%4 != 0 {
			e.Create(protected(e, kind.New(namespaces[i].Name, "accounts")))
		}
	}

	answers := make([]error, len(namespaces))
	var deletes sync.WaitGroup
	for i, ns := range namespaces {
		deletes.Go(func() { answers[i] = tryDelete(e, ns) })
	}
	deletes.Wait()
	for i, answer := range answers {
		if i%4 != 0 {
			e.Expect(answer).To(beProtected(namespaces[i].Name + "/accounts"))
		} else {
			e.Expect(answer).To(Succeed())
		}
	}
}
