package cases

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// readyMadeSwitches gives the chart's switch for each file but the default TeardownPolicy's and the guardrails.
var readyMadeSwitches = map[string]string{
	"flux": "flux", "kubeflow": "kubeflow", "kyverno": "kyverno", "metacontroller": "metacontroller", "operator-lib": "operatorLib",
	"reflector": "reflector", "teardown-credentials": "teardownCredentials", "teardown-operator": "teardownOperator",
	"cert-manager": "certManager", "kyverno-generating": "kyvernoGenerating", "statefulset-claims": "statefulsetClaims",
	"teardown-helm": "teardownHelm", "protect-crds": "protectCrds", "protect-labelled": "protectLabelled", "recover-volumes": "recoverVolumes",
}

const memcachedOwners = `policies.operatorLib.owners=[{"group":"cache.example.com","kind":"Memcached","resource":"memcacheds"}]`

// renderReadyMade returns what the chart renders beyond its defaults.
func renderReadyMade(e *harness.Env, args ...string) []client.Object {
	e.T.Helper()
	helm, err := programs.Helm.Find(e.Ctx)
	e.Must(err)
	// Against a server Helm checks every template's kinds, and this one has no cert-manager.
	chart := e.T.TempDir()
	e.Must(os.CopyFS(chart, os.DirFS("../../config/chart")))
	e.Must(os.Remove(filepath.Join(chart, "templates", "certificate.yaml")))
	cmd := e.Command(helm, append([]string{"template", "belay", chart, "--set=preflight=false", "--show-only=templates/policies.yaml"}, args...)...)
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	e.Expect(err).NotTo(HaveOccurred(), problems.String())
	return decodeManifest(e.T, string(out))
}

// substance leaves out the metadata that only the chart adds.
func substance(e *harness.Env, objs []client.Object) []string {
	var texts []string
	for _, obj := range objs {
		obj.SetAnnotations(nil)
		obj.SetLabels(map[string]string{cluster.AggregateLabel: obj.GetLabels()[cluster.AggregateLabel]})
		text, err := json.Marshal(obj)
		e.Must(err)
		texts = append(texts, string(text))
	}
	return texts
}

func TestReadyMadeSwitchesRenderTheShippedFiles(t *testing.T) {
	e := harness.Shared(t)
	e.Expect(filepath.Glob(filepath.Join(readyMadeDir, "*.yaml"))).To(HaveLen(len(readyMadeSwitches)+2), "every file but the default TeardownPolicy's and the guardrails has a switch")
	for file, key := range readyMadeSwitches {
		rendered := renderReadyMade(e, "--set=policies."+key+".enabled=true", "--set-json="+memcachedOwners)
		e.Expect(substance(e, rendered)).To(ConsistOf(substance(e, decodeManifest(t, readyMadeText(t, file)))), file)
	}

	rendered := renderReadyMade(e, "--set=policies.operatorLib.enabled=true", `--set-json=policies.operatorLib.owners=[
		{"group":"example.com","kind":"Widget","resource":"widgets"}, {"group":"example.com","kind":"Gadget","resource":"gadgets"}]`)
	replaced := decodeManifest(t, operatorLibFor(t, cluster.Widget)+"---\n"+operatorLibFor(t, cluster.Gadget))
	e.Expect(substance(e, rendered)).To(ConsistOf(substance(e, replaced)))
}

func TestReadyMadeSwitchesOverrideOnlyWhatTheyName(t *testing.T) {
	e := harness.Shared(t)
	rendered := renderReadyMade(e,
		"--set=policies.metacontroller.enabled=true,policies.teardownOperator.enabled=true",
		`--set-json=policies.metacontroller.spec={"mode":"Audit","pruneLimit":0,"children":{"namespaceSelector":{"matchLabels":{"team":"a"}}}}`,
		`--set-json=policies.teardownOperator.spec={"namespaceSelector":{"matchLabels":{"team":"a"}}}`)

	team := &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}
	want := decodeManifest(t, readyMadeText(t, "metacontroller")+"---\n"+readyMadeText(t, "teardown-operator"))
	ownership := &want[1].(*v1alpha1.OwnershipPolicy).Spec
	ownership.Mode, ownership.PruneLimit, ownership.Children.NamespaceSelector = v1alpha1.ModeAudit, new(int32(0)), team
	want[3].(*v1alpha1.TeardownPolicy).Spec.NamespaceSelector = team
	e.Expect(substance(e, rendered)).To(ConsistOf(substance(e, want)))
}

// Without its rights Belay could not take a departing policy's finalizers off the owners.
func TestReadyMadeSwitchKeepsItsRoleUntilThePolicyHasGone(t *testing.T) {
	e := harness.Shared(t)
	kind := e.NewKind("Cache", false)
	owners := `--set-json=policies.operatorLib.owners=[{"group":"` + kind.Group + `","kind":"Cache","resource":"caches"}]`
	installed := renderReadyMade(e, "--set=policies.operatorLib.enabled=true", owners)
	role, policy := installed[0].(*rbacv1.ClusterRole), installed[1].(*v1alpha1.OwnershipPolicy)
	// The plane is shared, so these rights must not reach its Belay.
	delete(role.Labels, cluster.AggregateLabel)
	e.Create(role, policy)
	upgrade := func() []client.Object {
		return renderReadyMade(e, "--is-upgrade", "--dry-run=server", "--take-ownership", "--set=policies.reflector.enabled=true")
	}

	e.Expect(upgrade()).To(ContainElement(And(HaveField("Name", role.Name), HaveField("Rules", role.Rules))))
	e.Delete(policy)
	e.Gone(policy)
	e.Expect(upgrade()).NotTo(ContainElement(HaveField("Name", role.Name)))
}

// On one cluster the roles add up, which would hide one that is too small.
func TestReadyMadeRolesGrantJustTheWritesTheirPoliciesNeed(t *testing.T) {
	e := harness.Shared(t)
	writes := func(rules []rbacv1.PolicyRule) (rights []string) {
		for _, rule := range rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if verb != "get" && verb != "list" && verb != "watch" {
						rights = append(rights, verb+" "+resource+"."+strings.Join(rule.APIGroups, ","))
					}
				}
			}
		}
		slices.Sort(rights)
		return slices.Compact(rights)
	}
	for _, file := range append(slices.Collect(maps.Keys(readyMadeSwitches)), "guardrails") {
		objs := decodeManifest(t, readyMadeText(t, file))
		var granted, needed []rbacv1.PolicyRule
		for _, obj := range objs {
			if role, ok := obj.(*rbacv1.ClusterRole); ok {
				e.Expect(objs[0]).To(BeIdenticalTo(obj), "kubectl apply warns of a policy that comes before its role, as in %s", file)
				granted = append(granted, role.Rules...)
				continue
			}
			if !cluster.IsPolicy(obj) {
				continue
			}
			rules, err := e.Cluster.RightsFor(obj)
			e.Must(err)
			needed = append(needed, rules...)
		}
		e.Expect(writes(granted)).To(Equal(writes(needed)), file)
	}
}

func TestTheProtectLabelsAdmissionPolicyIsLeftOutInAuditMode(t *testing.T) {
	e := harness.Shared(t)
	rendered := renderReadyMade(e, "--set=policies.protectLabelled.enabled=true", `--set-json=policies.protectLabelled.spec={"mode":"Audit","override":{"groups":["dba"]}}`)
	e.Expect(rendered).To(ConsistOf(HaveField("Spec.Override.Groups", ConsistOf("dba"))))
}
