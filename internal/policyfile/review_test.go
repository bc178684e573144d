package policyfile

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func between(child, owner, more string) string {
	return fmt.Sprintf("apiVersion: belay.dev/v1alpha1\nkind: OwnershipPolicy\nmetadata: {name: p}\nspec:\n  children: {kinds: [%s]}\n  owner: %s\n  %s\n", child, owner, more)
}

func TestMisspeltKindsAreGivenTheirRightSpelling(t *testing.T) {
	const octopus = "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nspec: {group: example.com, names: {kind: Octopus, plural: octopi}}\n"
	for kind, want := range map[string]string{
		"{kind: Deployment}":                          "did you mean {group: apps, kind: Deployment}?",
		"{kind: Secrets}":                             "did you mean {kind: Secret}?",
		"{kind: Configmap}":                           "did you mean {kind: ConfigMap}?",
		"{kind: Secert}":                              "did you mean {kind: Secret}?",
		"{group: apps, kind: Secret}":                 "did you mean {kind: Secret}?",
		"{group: rbac, kind: Role}":                   "did you mean {group: rbac.authorization.k8s.io, kind: Role}?",
		"{group: extensions, kind: Ingress}":          "did you mean {group: networking.k8s.io, kind: Ingress}?",
		"{group: networking.k8s.io, kind: Ingresses}": "did you mean {group: networking.k8s.io, kind: Ingress}?",
		"{group: example.com, kind: OctoPus}":         "did you mean {group: example.com, kind: Octopus}?",
		"{kind: Octopus}":                             "did you mean {group: example.com, kind: Octopus}?",
		"{kind: Database}":                            "set group to the part of its apiVersion before the slash",
		"{kind: Endpoints}":                           "",
		"{group: example.com, kind: Secret}":          "",
		"{group: example.com, kind: Squid}":           "",
		"{group: networking.x-k8s.io, kind: Ingress}": "",
		"{group: apps, kind: OfALaterKubernetes}":     "",
	} {
		for field, text := range map[string]string{
			"spec.children.kinds[0].kind": between(kind, "{kind: Service}", ""),
			"spec.owner.kind":             between("{kind: Service}", kind, ""),
			"spec.waitFor.kinds[0].kind":  teardown + "spec: {waitFor: {kinds: [" + kind + "]}}\n",
		} {
			g, problems := NewWithT(t), read(t, text+octopus).Problems
			if want == "" {
				g.Expect(problems).To(BeEmpty(), kind)
			} else {
				g.Expect(problems).To(ConsistOf(And(HaveField("Field", field), HaveField("Message", HaveSuffix(want)))), kind)
			}
		}
	}
}

func TestExpressionsMayReadOnlyFieldsThatCanExist(t *testing.T) {
	for expression, want := range map[string]string{
		"child.metdata.name == 'a'":                        `child has no field "metdata"; did you mean "metadata"?`,
		"owner.?metdata.name.hasValue()":                   `owner has no field "metdata"; did you mean "metadata"?`,
		"has(owner.metadata.lables)":                       `owner.metadata has no field "lables"; did you mean "labels"?`,
		"namespaceObject['status'].phaze == 'Active'":      `namespaceObject.status has no field "phaze"; did you mean "phase"?`,
		"child.type == 'a' || child.spec.clusterIP == 'a'": "",
		"child.metadata.labels.metdata == child.data.x":    "",
		"owner.spec.anything == owner.rules":               "",
		"owner.items.exists(child, child.metdata)":         "",
		"owner.items.all(i, child, child.metdata)":         "",
	} {
		g := NewWithT(t)
		problems := read(t, between("{kind: Secret}, {kind: Service}", "{group: example.com, kind: Octopus}", fmt.Sprintf("keepWhile: %q", expression))).Problems
		if want == "" {
			g.Expect(problems).To(BeEmpty(), expression)
		} else {
			g.Expect(problems).To(ConsistOf(Problem{Place{"<stdin>", 7}, "OwnershipPolicy/p", "spec.keepWhile", want}))
		}
	}
}

func TestAnOwnerNamespaceThatCannotMatchIsAWarning(t *testing.T) {
	const from = "from: {name: {label: name}, namespace: {label: home}}"
	g, got := NewWithT(t), read(t, between("{kind: Secret}", "{kind: ConfigMap, "+from+"}", ""))
	g.Expect(got.Problems).To(BeEmpty())
	g.Expect(got.Warnings).To(ConsistOf(And(HaveField("Line", 6), HaveField("Message", ContainSubstring("spec.owner.namespaceSelector")))))
	g.Expect(read(t, between("{kind: Secret}", "{kind: ConfigMap, namespaceSelector: {}, "+from+"}", "")).Warnings).To(BeEmpty())
}

func TestARoleMustGoOnCoveringItsPolicy(t *testing.T) {
	g, original := NewWithT(t), between("{kind: Secret}", "{group: gateway.networking.k8s.io, kind: Gateway}", "")
	roles, guessed := read(t, original).Roles()
	g.Expect(guessed).To(ConsistOf("gateways.gateway.networking.k8s.io"))
	printed, err := yaml.Marshal(roles[0])
	g.Expect(err).NotTo(HaveOccurred())
	role, grown := "---\n"+string(printed), strings.Replace(original, "{kind: Secret}", "{kind: Secret}, {kind: ConfigMap}", 1)

	g.Expect(read(t, original+role).Uncovered()).To(BeEmpty())
	g.Expect(read(t, original+strings.Replace(role, "gateways", "gates", 1)).Uncovered()).To(BeEmpty(), "a plural that was put right by hand")
	g.Expect(read(t, grown).Uncovered()).To(BeEmpty(), "a policy that comes with no role")
	g.Expect(read(t, grown+strings.Replace(role, "secrets", `"*"`, 1)).Uncovered()).To(BeEmpty())
	for _, role := range []string{role, strings.Replace(role, "belay-policy-p", "mine", 1)} {
		g.Expect(read(t, grown+role).Uncovered()).To(ConsistOf(HaveField("Message", ContainSubstring("(<stdin>:9) doesn't grant delete configmaps, patch configmaps;"))))
	}

	shipped, err := Read([]string{"../../config/policies"}, false, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(append(shipped.Uncovered(), shipped.Warnings...)).To(BeEmpty())
}

func TestDeepNestingIsRefused(t *testing.T) {
	nested := func(depth int) string {
		return strings.Repeat(`{"apiVersion": "v1", "kind": "List", "items": [`, depth) + teardownJSON + strings.Repeat("]}", depth)
	}
	g := NewWithT(t)
	g.Expect(read(t, nested(20)).Teardown).To(HaveLen(1))
	for _, text := range []string{nested(3000), "# As YAML\n" + nested(3000), nested(30000), strings.Repeat("- ", 30000) + "x"} {
		g.Expect(read(t, text).Problems).To(ConsistOf(HaveField("Message", MatchRegexp("levels deep|max depth"))))
	}
	// Nine aliases of nine aliases, and so on, stand for billions of values.
	laughs := "a0: &a0 x\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	g.Expect(read(t, laughs).Problems).To(ConsistOf(HaveField("Message", ContainSubstring("excessive aliasing"))))
}
