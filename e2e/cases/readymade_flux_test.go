package cases

import (
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

var helmReleaseKind = cluster.CustomKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}

// installedBy marks obj as Flux and Helm do when they install a release into target.
func installedBy[T client.Object](obj T, release client.Object, target *corev1.Namespace) T {
	harness.Labelled(obj, "helm.toolkit.fluxcd.io/name", release.GetName())
	harness.Labelled(obj, "helm.toolkit.fluxcd.io/namespace", release.GetNamespace())
	harness.Labelled(obj, "app.kubernetes.io/managed-by", "Helm")
	harness.Annotated(obj, "meta.helm.sh/release-name", release.GetName())
	return harness.Annotated(obj, "meta.helm.sh/release-namespace", target.Name)
}

func releaseRole(e *harness.Env, name string, release client.Object, target *corev1.Namespace) *rbacv1.ClusterRole {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: e.Name(name)}, Rules: []rbacv1.PolicyRule{cluster.Rule("", "pods", "create")}}
	return installedBy(role, release, target)
}

func fluxObjectsGoWithTheirNamespace(e *harness.Env) {
	const fluxFinalizer = "finalizers.fluxcd.io"
	ns := e.Namespace()
	release := harness.Finalized(withSpec(e, helmReleaseKind.New(ns.Name, "ingress"), `{interval: 10m}`), fluxFinalizer)
	e.Create(release)
	named := metav1.ObjectMeta{Name: e.Name("ingress")}
	going := []client.Object{
		releaseRole(e, "ingress", release, ns),
		installedBy(&rbacv1.ClusterRoleBinding{ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name}}, release, ns),
		installedBy(&admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: named}, release, ns),
		installedBy(&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: named}, release, ns),
		installedBy(&networkingv1.IngressClass{ObjectMeta: named, Spec: networkingv1.IngressClassSpec{Controller: "example.com/ingress"}}, release, ns),
	}
	inherited := releaseRole(e, "inherited", release, ns)
	inherited.Annotations = nil
	kept := []client.Object{
		harness.Annotated(releaseRole(e, "kept-in-capitals", release, ns), "helm.sh/resource-policy", "KEEP"),
		harness.Annotated(releaseRole(e, "prune-annotation", release, ns), "kustomize.toolkit.fluxcd.io/prune", "disabled"),
		harness.Labelled(releaseRole(e, "prune-label", release, ns), "kustomize.toolkit.fluxcd.io/prune", "disabled"),
	}
	staying := []client.Object{
		inherited,
		harness.Annotated(releaseRole(e, "kept", release, ns), "helm.sh/resource-policy", "keep"),
		harness.Annotated(releaseRole(e, "hook", release, ns), "helm.sh/hook", "pre-install"),
		harness.Labelled(releaseRole(e, "belay", release, ns), "app.kubernetes.io/name", "belay"),
		installedBy(e.NewKind("Route", false).CRD(), release, ns),
		installedBy(&corev1.Namespace{ObjectMeta: named}, release, ns),
	}
	e.Create(slices.Concat(going, kept, staying)...)
	e.Bound(release, slices.Concat(going, kept)...)
	for name, spec := range map[string]string{
		"suspended": `{suspend: true}`,
		"remote":    `{kubeConfig: {secretRef: {name: elsewhere}}}`,
		"orphaning": `{uninstall: {deletionPropagation: orphan}}`,
	} {
		optedOut := withSpec(e, helmReleaseKind.New(ns.Name, name), spec)
		role := releaseRole(e, name, optedOut, ns)
		e.Create(optedOut, role)
		e.Bound(optedOut, role)
		kept = append(kept, role)
	}

	e.Delete(ns)
	e.Eventually(e.Live(release)).Should(harness.BeTerminating())
	e.Stays(going...)
	// Flux gives up on the uninstall once the release's ServiceAccount has gone.
	e.RemoveFinalizer(release, fluxFinalizer)

	e.Gone(append(going, ns)...)
	e.Stays(slices.Concat(kept, staying)...)
	keptOnRequest(e, kept...)
}

func fluxObjectsStayWithTheirWorkloads(e *harness.Env) {
	home, target := e.Namespace(), e.Namespace()
	handedOver := withSpec(e, helmReleaseKind.New(target.Name, "handed-over"), `{interval: 10m}`)
	elsewhere := withSpec(e, helmReleaseKind.New(home.Name, "elsewhere"), `{targetNamespace: `+target.Name+`}`)
	handedOverRole, elsewhereRole := releaseRole(e, "handed-over", handedOver, target), releaseRole(e, "elsewhere", elsewhere, target)
	e.Create(handedOver, elsewhere, handedOverRole, elsewhereRole)
	e.Bound(handedOver, handedOverRole)
	e.Bound(elsewhere, elsewhereRole)

	e.Delete(handedOver)
	e.Delete(home)

	e.Gone(handedOver, home)
	e.Stays(handedOverRole, elsewhereRole)
	keptOnRequest(e, handedOverRole, elsewhereRole)
}
