package cases

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

var memcachedKind = cluster.CustomKind{Group: "cache.example.com", Kind: "Memcached"}

// operatorLibFor makes the replacements that the file asks for.
func operatorLibFor(t *testing.T, kind cluster.CustomKind) string {
	return strings.NewReplacer("cache.example.com", kind.Group, "memcacheds", kind.Resource(), "Memcached", kind.Kind).Replace(readyMadeText(t, "operator-lib"))
}

// dependentOf marks obj as operator-lib's SetOwnerAnnotations does.
func dependentOf[T client.Object](obj T, primary client.Object) T {
	harness.Annotated(obj, "operator-sdk/primary-resource", primary.GetNamespace()+"/"+primary.GetName())
	return harness.Annotated(obj, "operator-sdk/primary-resource-type", primary.GetObjectKind().GroupVersionKind().GroupKind().String())
}

func operatorLibDependentsGo(e *harness.Env) {
	home, ns := e.Namespace(), e.Namespace()
	namespaced, namesake, clusterScoped := memcachedKind.New(home.Name, "cache"), memcachedKind.New(ns.Name, "cache"), cluster.Gadget.New("", e.Name("gadget"))
	ofOtherKind := cluster.Widget.New(home.Name, "cache")
	e.Create(namespaced, namesake, clusterScoped, ofOtherKind)
	named := metav1.ObjectMeta{Name: e.Name("cache")}
	going := []client.Object{
		dependentOf(harness.Secret(ns.Name, "elsewhere"), namespaced),
		dependentOf(&rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{cluster.Rule("", "pods", "create")}}, namespaced),
		dependentOf(&rbacv1.ClusterRoleBinding{ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name}}, namespaced),
	}
	ofClusterScoped := dependentOf(harness.ConfigMap(ns.Name, "of-cluster-scoped"), clusterScoped)
	staying := []client.Object{
		dependentOf(harness.Secret(ns.Name, "of-namesake"), namesake),
		dependentOf(harness.Secret(ns.Name, "of-other-kind"), ofOtherKind),
		dependentOf(harness.Annotated(harness.Secret(home.Name, "kept"), "helm.sh/resource-policy", "Keep"), namespaced),
	}
	e.Create(staying...)
	e.Create(append(going, ofClusterScoped)...)
	e.Bound(namespaced, going...)
	e.Bound(clusterScoped, ofClusterScoped)

	e.Delete(namespaced)
	e.Delete(clusterScoped)

	e.Gone(append(going, ofClusterScoped, namespaced, clusterScoped)...)
	e.Stays(staying...)
}

// mirrorOf marks obj as Reflector does. It spells automatic as .NET does, or leaves it out on a mirror that it hasn't filled yet.
func mirrorOf[T client.Object](obj T, source client.Object, automatic string) T {
	if automatic != "" {
		harness.Annotated(obj, "reflector.v1.k8s.emberstack.com/auto-reflects", automatic)
	}
	return harness.Annotated(obj, "reflector.v1.k8s.emberstack.com/reflects", client.ObjectKeyFromObject(source).String())
}

func automaticMirrorsGoWithTheirSource(e *harness.Env) {
	home, ns := e.Namespace(), e.Namespace()
	secret, config := harness.Secret(home.Name, "shared"), harness.ConfigMap(home.Name, "shared")
	secretMirror, configMirror := mirrorOf(harness.Secret(ns.Name, "shared"), secret, "True"), mirrorOf(harness.ConfigMap(ns.Name, "shared"), config, "True")
	manual, unfilled := mirrorOf(harness.Secret(ns.Name, "manual"), secret, "False"), mirrorOf(harness.ConfigMap(ns.Name, "unfilled"), config, "")
	e.Create(secret, config, secretMirror, configMirror, manual, unfilled)
	e.Bound(secret, secretMirror)
	e.Bound(config, configMirror)

	e.Delete(secret)
	e.Gone(secret, secretMirror)
	e.Stays(configMirror)

	e.Delete(config)
	e.Gone(config, configMirror)
	e.Stays(manual, unfilled)
	e.Expect(e.Live(manual)()).To(harness.BeUnstamped())
}
