package cases

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// unconvertibleKind installs a kind that is stored as v1 and preferred as v2. Once break is called, a list that has one of its objects fails.
func unconvertibleKind(e *harness.Env) (kind cluster.CustomKind, breakConversion func()) {
	kind = e.NewKind("Relic", false)
	crd := kind.CRD()
	preferred := crd.Spec.Versions[0]
	preferred.Name, preferred.Storage = "v2", false
	crd.Spec.Versions = append(crd.Spec.Versions, preferred)
	e.Must(e.Cluster.InstallCRDs(e.Ctx, crd))
	return kind, func() {
		// New objects are stored as v2, and so need no conversion.
		e.Change(crd, func() {
			crd.Spec.Conversion, crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = e.Dead().Conversion(), false, true
		})
		e.Eventually(func() error { _, err := e.Kubectl("", "get", kind.Resource()+".v2."+kind.Group, "-A"); return err }).ShouldNot(Succeed())
	}
}

// Both scenarios leave an API broken, so they have a plane of their own, and take turns on it.
func TestABrokenAPIHarmsNothingElse(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	t.Run("one unconvertible object", func(t *testing.T) { oneUnconvertibleObjectHarmsNothingElse(e.Within(t)) })
	t.Run("an aggregated API that repeats held objects or answers 404", func(t *testing.T) { anAggregatedAPIHoldsNothing(e.Within(t)) })
}

func oneUnconvertibleObjectHarmsNothingElse(e *harness.Env) {
	kind, breakConversion := unconvertibleKind(e)
	policy := e.Ownership(harness.ConfigMaps, kind.PolicyKind())
	policy.Spec.Timeout = seconds(3)
	e.Apply(policy, e.Teardown())
	owner := harness.ConfigMap(e.Namespace().Name, "owner")
	old := harness.Marked(kind.New(e.Namespace().Name, "old"), e.Mark(owner))
	e.Create(owner, old)
	e.Bound(owner, old)
	var empty []client.Object
	for range 12 {
		empty = append(empty, e.Namespace())
	}
	breakConversion()
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(HaveField("Reason", "KindUnreadable"))
	young := harness.Marked(kind.New(owner.Namespace, "young"), e.Mark(owner))
	young.SetAPIVersion(kind.Group + "/v2")
	e.Create(young)
	e.Expect(young).To(harness.HaveFinalizer(v1alpha1.FinalizerChild))

	for _, obj := range append(empty, young, owner) {
		e.Delete(obj)
	}
	e.Gone(append(empty, young, owner)...)
}

// OpenShift serves RoleBindings again under a group of its own.
func anAggregatedAPIHoldsNothing(e *harness.Env) {
	const group = "authorization.example.com"
	server := e.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch parts := strings.Split(strings.TrimPrefix(r.URL.Path, "/apis/"+group+"/v1"), "/"); {
		case r.URL.Path == "/apis/"+group+"/v1":
			_ = json.NewEncoder(w).Encode(metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: group + "/v1", APIResources: []metav1.APIResource{
				{Name: "rolebindings", Kind: "RoleBinding", Namespaced: true, Verbs: []string{"list", "delete"}},
				{Name: "reports", Kind: "Report", Namespaced: true, Verbs: []string{"list", "delete"}},
			}})
		case len(parts) == 4 && parts[3] == "rolebindings" && r.Method == http.MethodGet:
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind("RoleBindingList"))
			_ = e.Client.List(r.Context(), list, client.InNamespace(parts[2]))
			list.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("PartialObjectMetadataList"))
			_ = json.NewEncoder(w).Encode(list)
		default:
			http.NotFound(w, r)
		}
	}))
	_, port, _ := strings.Cut(server.Address(), ":")
	e.Create(decodeManifest(e.T, fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: aliases, namespace: default}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.%[1]s}
spec: {group: %[1]s, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: aliases, port: %[2]s}}`, group, port))...)
	e.Apply(e.Teardown())
	ns := e.Namespace()
	binding := harness.Finalized(&rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "admin"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}}, slowFinalizer)
	e.Create(binding)
	e.Eventually(func() (string, error) { return e.Kubectl("", "api-resources", "--api-group="+group) }).Should(ContainSubstring("reports"))

	e.Delete(ns)
	e.Eventually(e.Live(binding)).Should(harness.BeTerminating())
}
