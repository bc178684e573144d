package cases

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// policyAsTyped returns a policy with exactly the fields of spec, which a Go type would add to or refuse.
func policyAsTyped(e *harness.Env, kind, spec string) *unstructured.Unstructured {
	e.T.Helper()
	policy := &unstructured.Unstructured{}
	e.Must(yaml.Unmarshal([]byte("{"+spec+"}"), &policy.Object))
	policy.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	policy.SetName(e.ID)
	return policy
}

func TestBadPoliciesAreRefusedWithTheFieldAndTheCause(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Teardown())
	const (
		children = "children: {kinds: [{kind: Secret}]}"
		owner    = "owner: {kind: ConfigMap}"
		valid    = children + ", " + owner
	)
	from := func(text string) string { return children + ", owner: {kind: ConfigMap, from: " + text + "}" }
	type refusal struct{ spec, path, cause string }
	for kind, refusals := range map[string][]refusal{
		"OwnershipPolicy": {
			{owner, "spec.children", "Required"},
			{children + ", owner: {}", "spec.owner.kind", "Required"},
			{owner + ", children: {kinds: []}", "spec.children.kinds", "at least 1"},
			{owner + ", children: {kinds: [{kind: Secret}, {kind: secrets}]}", "spec.children.kinds[1].kind", "as manifests spell it"},
			{owner + ", children: {kinds: [{group: apps/v1, kind: Deployment}]}", "spec.children.kinds[0].group", "without a version"},
			{owner + ", children: {kinds: [{kind: Secret}], match: 'child.metadata.name =='}", "spec.children.match", "Syntax error"},
			{owner + ", children: {kinds: [{kind: Secret}], match: 'has(owner.data)'}", "spec.children.match", "owner"},
			{owner + ", children: {kinds: [{kind: Secret}], selector: {matchExpressions: [{key: a, operator: Near}]}}", "spec.children.selector.matchExpressions[0].operator", "not a valid"},
			{valid + `, keepWhile: '"yes"'`, "spec.keepWhile", "bool"},
			{valid + ", sharedKeys: '1 + 1'", "spec.sharedKeys", "list"},
			{valid + ", timeout: 0s", "spec.timeout", "above zero"},
			{valid + ", timeout: 1d", "spec.timeout", "duration"},
			{valid + ", mode: DryRun", "spec.mode", `"Enforce", "Audit"`},
			{valid + ", pruneLimit: -1", "spec.pruneLimit", "greater than or equal to 0"},
			{from("{}"), "spec.owner.from", "exactly one of"},
			{from("{uid: {label: a}, name: {label: b}}"), "spec.owner.from", "uid and name conflict"},
			{from("{uid: {label: a}, namespace: {label: b}}"), "spec.owner.from.namespace", "only with name"},
			{from("{name: {label: a, annotation: b}}"), "spec.owner.from.name", "annotation and label conflict"},
			{from("{name: {label: a, pattern: '(unclosed'}}"), "spec.owner.from.name.pattern", "missing closing )"},
			{from("{name: {label: a, pattern: 'no-group'}}"), "spec.owner.from.name.pattern", "needs a group"},
			{from("{name: {value: app}}"), "spec.owner.from", "every object"},
			{from("{name: {field: name, pattern: '(.*)'}}"), "spec.owner.from", "every object"},
		},
		"TeardownPolicy": {
			{"hold: []", "spec.hold", "at least 1"},
			{"hold: [{kind: roles}]", "spec.hold[0].kind", "as manifests spell it"},
			{"waitFor: {finalizers: []}", "spec.waitFor.finalizers", "at least 1"},
			{"namespaceSelector: {matchLabels: {'not a key': x}}", "spec.namespaceSelector", "not a key"},
			{"timeout: -1h", "spec.timeout", "above zero"},
			{"failurePolicy: Sometimes", "spec.failurePolicy", `"Fail", "Ignore"`},
		},
	} {
		for _, r := range refusals {
			// A dry run keeps a policy that slips through from reaching other tests' objects.
			err := e.Client.Create(e.Ctx, policyAsTyped(e, kind, "spec: {"+r.spec+"}"), client.DryRunAll)
			if err == nil || !strings.Contains(err.Error(), r.path) || !strings.Contains(err.Error(), r.cause) {
				t.Errorf("%s {%s}: want a refusal with %q and %q, got: %v", kind, r.spec, r.path, r.cause, err)
			}
		}
	}
	e.Expect(e.Client.Create(e.Ctx, policyAsTyped(e, "OwnershipPolicy", "spec: {"+valid+"}"), client.DryRunAll)).To(Succeed())
}

func TestABadEditIsRefusedAndThePolicyStaysInForce(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)

	err := e.Cluster.Change(e.Ctx, policy, func() { policy.Spec.KeepWhile = "owner.spec.(" })
	e.Expect(err).To(MatchError(ContainSubstring("spec.keepWhile")))
	e.Ready(policy)
	e.Expect(policy.Spec.KeepWhile).To(BeEmpty())
}

func TestPoliciesGetTheDocumentedDefaults(t *testing.T) {
	e := harness.Shared(t)
	defaulted := func(kind, text string, into client.Object) {
		policy := policyAsTyped(e, kind, text)
		e.Must(e.Client.Create(e.Ctx, policy, client.DryRunAll))
		e.Must(cluster.Scheme.Convert(policy, into, nil))
	}
	hour := &metav1.Duration{Duration: time.Hour}

	var ownership v1alpha1.OwnershipPolicy
	defaulted("OwnershipPolicy", "spec: {children: {kinds: [{kind: Secret}]}, owner: {kind: ConfigMap}}", &ownership)
	e.Expect(ownership.Spec).To(Equal(v1alpha1.OwnershipPolicySpec{
		Children: v1alpha1.Children{Kinds: []v1alpha1.Kind{harness.Secrets}}, Owner: v1alpha1.Owner{Kind: "ConfigMap"},
		Mode: v1alpha1.ModeEnforce, DeleteChildren: v1alpha1.DeleteAfterFinalizers, ChildFinalizer: v1alpha1.ChildFinalizerObserve,
		Timeout: hour, PruneLimit: new(int32(100)),
	}))

	var teardown v1alpha1.TeardownPolicy
	defaulted("TeardownPolicy", "", &teardown)
	e.Expect(teardown.Spec).To(Equal(v1alpha1.TeardownPolicySpec{
		Scope: v1alpha1.ScopeNamespace, Mode: v1alpha1.ModeEnforce, Timeout: hour, FailurePolicy: admissionregistrationv1.Fail,
		WaitFor: v1alpha1.WaitFor{Finalizers: []string{"*"}},
	}))
}

func TestKubectlGetAndExplainAreUseful(t *testing.T) {
	e := harness.Shared(t)
	ownership, teardown := e.Ownership(harness.Widgets, harness.Secrets), e.Teardown()
	e.Apply(ownership, teardown)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	e.Create(owner, harness.Marked(harness.Secret(ns, "a"), e.Mark(owner)), harness.Marked(harness.Secret(ns, "b"), e.Mark(owner)),
		harness.Marked(harness.Secret(ns, "c"), "Widget.example.com/absent"))
	e.Eventually(e.Counts(ownership)).Should(Equal(v1alpha1.ChildCounts{Bound: 2, Pending: 1}))

	e.Eventually(func() (string, error) { return e.Kubectl("", "get", "opol", ownership.Name) }).Should(MatchRegexp(
		`^NAME +OWNER +MODE +READY +PAUSED +BOUND +PENDING +ORPHANED +AGE\n\S+ +Widget +Enforce +True +False +2 +1 +0 +\w+\n$`))
	e.Eventually(func() (string, error) { return e.Kubectl("", "get", "tpol", teardown.Name) }).Should(MatchRegexp(
		`^NAME +MODE +READY +HELD +TIMEOUT +SCOPE +AGE\n\S+ +Enforce +True +0 +1h\S* +Namespace +\w+\n$`))
	e.Expect(e.Kubectl("", "get", "belay", "-o", "name")).To(And(ContainSubstring(ownership.Name), ContainSubstring(teardown.Name)))
	e.Expect(e.Kubectl("", "explain", "ownershippolicy.spec.owner.from.name")).To(And(ContainSubstring("namespace/name"), ContainSubstring("RE2")))
	e.Expect(e.Kubectl("", "explain", "teardownpolicy.spec.hold")).To(ContainSubstring("RoleBinding"))
}
