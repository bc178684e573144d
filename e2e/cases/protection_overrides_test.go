package cases

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/v1alpha1"
)

func labelPatch(key, jsonValue string) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, key, jsonValue))
}

var allowDelete, unprotect = labelPatch(v1alpha1.LabelAllowDelete, `"true"`), labelPatch(v1alpha1.LabelProtect, "null")

func protected[T client.Object](e *harness.Env, obj T) T {
	return ofCase(e, harness.Labelled(obj, v1alpha1.LabelProtect, "true"))
}

func labelledEntry(kind v1alpha1.Kind) v1alpha1.Protect {
	return v1alpha1.Protect{Kind: kind, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelProtect: "true"}}}
}

func username(account client.ObjectKey) string {
	return "system:serviceaccount:" + account.Namespace + ":" + account.Name
}

func beForbidden(text string) OmegaMatcher {
	return And(WithTransform(apierrors.IsForbidden, BeTrue()), MatchError(ContainSubstring(text)))
}

func TestLiftingProtectionTakesTheRightToDeleteAndAPlaceOnTheOverrideList(t *testing.T) {
	e := harness.Proxied(t)
	ns := e.Namespace()
	rights := func(verbs ...string) (*cluster.Cluster, client.ObjectKey) {
		return e.Account(ns.Name, ns.Name, cluster.Rule("", "services", verbs...), cluster.Rule("", "services/status", "patch"), cluster.Rule("", "namespaces", verbs...))
	}
	patcher, _ := rights("get", "create", "patch")
	tenant, _ := rights("get", "create", "patch", "delete")
	dba, dbaAccount := rights("get", "create", "patch", "delete")
	policy := e.Protection(nil, labelledEntry(v1alpha1.Kind{Kind: "Service"}))
	policy.Spec.Message, policy.Spec.Override = "Ask #dba", &v1alpha1.Override{Users: []string{username(dbaAccount)}}
	policy.Spec.FailurePolicy = admissionregistrationv1.Fail
	e.Apply(policy)
	service := func(name string) *corev1.Service {
		return protected(e, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: name}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}})
	}
	first, second, owner := service("first"), service("second"), harness.ConfigMap(ns.Name, "owner")
	e.Create(first, second, owner)
	ways := map[string]func(as *cluster.Cluster) error{
		"setting allow-delete": func(as *cluster.Cluster) error { return as.Client.Patch(e.Ctx, service("first"), allowDelete) },
		"removing protect":     func(as *cluster.Cluster) error { return as.Client.Patch(e.Ctx, service("first"), unprotect) },
		"through the status":   func(as *cluster.Cluster) error { return as.Client.Status().Patch(e.Ctx, service("first"), allowDelete) },
		"on the namespace":     func(as *cluster.Cluster) error { return as.Client.Patch(e.Ctx, ns.DeepCopy(), allowDelete) },
		"deselecting the namespace": func(as *cluster.Cluster) error {
			return as.Client.Patch(e.Ctx, ns.DeepCopy(), labelPatch(harness.CaseLabel, "null"))
		},
		"at creation": func(as *cluster.Cluster) error {
			return as.Client.Create(e.Ctx, harness.Labelled(service("new"), v1alpha1.LabelAllowDelete, "true"))
		},
	}
	for way, try := range ways {
		e.Expect(try(patcher)).To(beForbidden("right to delete"), way)
		e.Expect(try(tenant)).To(beForbidden("Ask #dba"), way)
	}
	adopted := service("first")
	e.Expect(patcher.Client.Patch(e.Ctx, e.OwnedBy(adopted, owner), client.MergeFrom(service("first")))).To(beForbidden("another owner"))
	e.Must(patcher.Client.Patch(e.Ctx, service("first"), labelPatch("team", `"a"`)))
	e.Expect(tenant.Client.Delete(e.Ctx, first)).To(And(beForbidden("Ask #dba"), Not(MatchError(ContainSubstring(v1alpha1.LabelAllowDelete)))))
	refusal := dba.Client.Delete(e.Ctx, first)
	e.Expect(refusal).To(beProtected("kubectl label"))
	e.Expect(apierrors.HasStatusCause(refusal, v1alpha1.CauseAlwaysProtected)).To(BeTrue())

	early := service("early")
	early.Labels = map[string]string{v1alpha1.LabelAllowDelete: "true"}
	e.Must(tenant.Client.Create(e.Ctx, early))
	e.Expect(e.Warnings(func(ctx context.Context) {
		e.Must(e.Client.Patch(ctx, early, labelPatch(v1alpha1.LabelProtect, `"true"`)))
	})).To(ConsistOf(ContainSubstring("was removed")))
	e.Expect(tenant.Client.Delete(e.Ctx, early)).To(beForbidden("Ask #dba"), "a label that was set before the object was protected")
	e.Expect(e.Warnings(func(ctx context.Context) {
		e.Must(dba.Client.Patch(ctx, early, unprotect, client.DryRunAll))
	})).To(ConsistOf(ContainSubstring("lifts ProtectionPolicy")))

	e.Must(dba.Client.Patch(e.Ctx, second, allowDelete))
	e.Must(dba.Client.Delete(e.Ctx, second))
	namesBoth := HaveField("Note", And(ContainSubstring(username(dbaAccount)), ContainSubstring(e.Mark(second))))
	e.Eventually(e.Events(policy, "ProtectionLifted")).Should(ConsistOf(namesBoth))
	e.Eventually(e.Events(policy, "Overridden")).Should(ConsistOf(namesBoth))
	e.Expect(os.ReadFile(e.Service.Replicas[0].Log)).To(MatchRegexp(`passed by an override.*` + regexp.QuoteMeta(username(dbaAccount))))

	token, own := webhookToken(e), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.BelayAccount.Namespace, Name: cluster.BelayAccount.Name}}
	e.Refresh(own)
	e.Expect(token).NotTo(Equal(fmt.Sprintf("%x", sha256.Sum224([]byte("webhook token of "+own.UID)))), "earlier versions showed this one in errors")
	e.Expect(token).NotTo(Equal(route.Token(string(own.UID), "")), "the role view lets people read the account")
	e.Must(e.Belay.Kill(e.Ctx))
	unanswered := And(MatchError(ContainSubstring("failed calling webhook")), Not(MatchError(ContainSubstring(token))))
	e.Expect(tenant.Client.Delete(e.Ctx, first)).To(unanswered)
	for way, try := range ways {
		e.Expect(try(patcher)).To(unanswered, way)
		e.Expect(try(tenant)).To(unanswered, way)
	}
	e.Must(patcher.Client.Patch(e.Ctx, service("first"), labelPatch("team", `"b"`)))
	e.Must(dba.Client.Patch(e.Ctx, first, allowDelete))
	e.Must(tenant.Client.Delete(e.Ctx, first))
}

// webhookToken returns the secret in the path of the protect webhook, and checks that no webhook which fails closed has it.
func webhookToken(e *harness.Env) (token string) {
	e.T.Helper()
	named := metav1.ObjectMeta{Name: "belay"}
	mutating, validating := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: named}, &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: named}
	e.Refresh(mutating)
	e.Refresh(validating)
	for _, w := range mutating.Webhooks {
		validating.Webhooks = append(validating.Webhooks, admissionregistrationv1.ValidatingWebhook{Name: w.Name, ClientConfig: w.ClientConfig, FailurePolicy: w.FailurePolicy})
		if w.Name == "protect.belay.dev" {
			_, token, _ = strings.Cut(*w.ClientConfig.URL, "/validate/protect/")
		}
	}
	e.Expect(token).NotTo(BeEmpty())
	for _, w := range validating.Webhooks {
		if *w.FailurePolicy == admissionregistrationv1.Fail {
			e.Expect(*w.ClientConfig.URL).NotTo(ContainSubstring(token), w.Name)
		}
	}
	return token
}
