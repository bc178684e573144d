package cases

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/policy/v1alpha1"
)

const readyMadeDir = "../../config/policies"

// The files are applied as shipped, so they select every namespace and need a
// plane of their own. They share it, as they would share a cluster, with the timers that users get.
// So many cascades at once are also where the race detector has most to find.
func TestReadyMadePolicies(t *testing.T) {
	e := harness.Own(t, harness.Options{RealTimers: true, Belay: service.Options{Race: true}})
	// A group under k8s.io takes this annotation.
	decorators := harness.Annotated(decoratorKind.CRD(), "api-approved.kubernetes.io", "unapproved, a stand-in")
	e.Must(e.Cluster.InstallCRDs(e.Ctx, decorators, podDefaultKind.CRD(), kyvernoPolicyKind.CRD(), helmReleaseKind.CRD(), memcachedKind.CRD(), certificateKind.CRD(), generatingPolicyKind.CRD()))
	var manifests []string
	for _, name := range []string{"metacontroller", "kubeflow", "kyverno", "operator-lib", "reflector", "flux", "kyverno-generating", "cert-manager", "statefulset-claims"} {
		manifests = append(manifests, readyMadeText(t, name))
	}
	manifests = append(manifests, operatorLibFor(t, cluster.Gadget))
	manifest := strings.Join(manifests, "---\n")
	out, err := e.Kubectl(manifest, "apply", "-f", "-")
	e.Expect(err).NotTo(HaveOccurred(), out)
	for _, obj := range decodeManifest(t, manifest) {
		if policy, ok := obj.(*v1alpha1.OwnershipPolicy); ok {
			e.Ready(policy)
		}
	}

	e.Run("attachments go with their decorator", attachmentsGoWithTheirDecorator)
	e.Run("attachments go when their namespace opts out", attachmentsGoWhenTheirNamespaceOptsOut)
	e.Run("Kubeflow's attachments go with relation, label and dispatcher", kubeflowAttachmentsGo)
	e.Run("Kyverno's clones go with their source", kyvernoClonesGoWithTheirSource)
	e.Run("Kyverno's clones don't inherit their source's finalizer", kyvernoClonesInheritNoFinalizer)
	e.Run("a CompositeController's children go with a relation that went first", compositeChildrenGoWithARelationThatWentFirst)
	e.Run("a GeneratingPolicy's clones go with their source", generatingPolicyClonesGoWithTheirSource)
	e.Run("a Certificate's Secret goes where a label asks for it", certificateSecretsGoWhereAsked)
	e.Run("a StatefulSet's claims go where a label asks for it", statefulSetClaimsGoWhereAsked)
	e.Run("operator-lib's dependents go with their primary resource", operatorLibDependentsGo)
	e.Run("Reflector's automatic mirrors go with their source", automaticMirrorsGoWithTheirSource)
	e.Run("Flux's cluster-scoped objects go with their namespace", fluxObjectsGoWithTheirNamespace)
	e.Run("Flux's objects stay while their workloads do", fluxObjectsStayWithTheirWorkloads)
	e.Run("keepWhile must stay false for thirty seconds", keepWhileMustStayFalseForThirtySeconds)
	e.Run("a policy whose role went first still goes, and takes its stamps", policyGoesThoughItsRoleWentFirst)
}

func policyGoesThoughItsRoleWentFirst(e *harness.Env) {
	kind := e.NewKind("Cache", false)
	e.Install(kind)
	file := decodeManifest(e.T, operatorLibFor(e.T, kind))
	role, policy := file[0], file[1]
	ns := e.Namespace()
	owner := kind.New(ns.Name, "cache")
	child := dependentOf(harness.Secret(ns.Name, "password"), owner)
	e.Create(role, policy, owner, child)
	e.Bound(owner, child)

	e.Delete(role)
	e.Delete(policy)
	e.Gone(policy)
	e.Expect(e.Live(owner)()).To(harness.BeUnstamped())
	e.Expect(e.Live(child)()).To(harness.BeUnstamped())
}

// keptOnRequest checks that keepIf was true for the children. They would also stay if it failed.
func keptOnRequest(e *harness.Env, children ...client.Object) {
	e.T.Helper()
	for _, child := range children {
		e.Eventually(e.Live(child)).Should(HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationBindings, ContainSubstring(`"state":"kept"`))), child.GetName())
	}
}

func readyMadeText(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(readyMadeDir, name+".yaml"))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// readyMade returns the objects of one type in a shipped file.
func readyMade[T client.Object](t *testing.T, name string) (found []T) {
	t.Helper()
	for _, obj := range decodeManifest(t, readyMadeText(t, name)) {
		if typed, ok := obj.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func decodeManifest(t *testing.T, manifest string) []client.Object {
	t.Helper()
	objs, err := cluster.Decode([]byte(manifest))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return objs
}

// applyReadyMadeTeardown applies a shipped TeardownPolicy, narrowed to the test's namespaces.
func applyReadyMadeTeardown(e *harness.Env, name string) *v1alpha1.TeardownPolicy {
	e.T.Helper()
	policy := readyMade[*v1alpha1.TeardownPolicy](e.T, name)[0]
	policy.Name = e.Name(policy.Name)
	if policy.Spec.NamespaceSelector == nil {
		policy.Spec.NamespaceSelector = &metav1.LabelSelector{}
	}
	policy.Spec.NamespaceSelector.MatchLabels = e.Labels(policy.Spec.NamespaceSelector.MatchLabels)
	e.Apply(policy)
	return policy
}

// withSpec gives a stand-in for another project's resource the spec that YAML describes.
func withSpec(e *harness.Env, obj *unstructured.Unstructured, spec string) *unstructured.Unstructured {
	e.T.Helper()
	var content map[string]any
	e.Must(yaml.Unmarshal([]byte(spec), &content))
	obj.Object["spec"] = content
	return obj
}
