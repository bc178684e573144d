package policy_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

func TestOwnershipErrorsNameTheFieldAndTheCure(t *testing.T) {
	g := NewWithT(t)
	for fields, want := range map[string][2]string{
		"children: {kinds: []}":                                                       {"children.kinds", "can't be empty"},
		"children: {kinds: [{kind: Pod}, {kind: secrets}]}":                           {"children.kinds[1].kind", "as manifests spell it"},
		"children: {kinds: [{}]}":                                                     {"children.kinds[0].kind", "name a kind"},
		"children: {kinds: [" + strings.Repeat("{kind: A},", 65) + "]}":               {"children.kinds", "at most 64"},
		"children: {selector: {matchLabels: {belay.dev/managed: x}}}":                 {"children.selector", "a label that Belay stamps"},
		"children: {namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}": {"children.namespaceSelector.matchExpressions[0].values", "must be specified"},
		"children: {match: owner.spec.x}":                                             {"children.match", "the variables are child"},
		"owner: {kind: Deployment, group: apps/v1}":                                   {"owner.group", "without a version"},
		"owner: {kind: Pod, group: v1}":                                               {"owner.group", "without a version"},
		"owner: {kind: Pod, group: core}":                                             {"owner.group", `"" for the core group`},
		"owner: {from: {}}":                                                           {"owner.from", "exactly one of ownerReferences, uid and name"},
		"owner: {from: {ownerReferences: true, uid: {label: a}}}":                     {"owner.from", "ownerReferences and uid conflict"},
		"owner: {from: {uid: {label: a}, namespace: {label: b}}}":                     {"owner.from.namespace", "only with name"},
		"owner: {from: {name: {label: a, annotation: b}}}":                            {"owner.from.name", "annotation and label conflict"},
		"owner: {from: {name: {label: 'a b'}}}":                                       {"owner.from.name.label", "alphanumeric"},
		"owner: {from: {name: {annotation: belay.dev/bindings}}}":                     {"owner.from.name.annotation", "is a stamp"},
		"owner: {from: {name: {label: a, pattern: '('}}}":                             {"owner.from.name.pattern", "missing closing )"},
		"owner: {from: {name: {label: a, pattern: a.*}}}":                             {"owner.from.name.pattern", "needs a group"},
		"owner: {from: {name: {field: name}}}":                                        {"owner.from", "every object"},
		"owner: {from: {name: {field: name, pattern: '(.*)'}}}":                       {"owner.from", "every object"},
		"owner: {from: {name: {value: a}}}, children: {match: 'true'}":                {"owner.from", "every object"},
		"owner: {from: {name: {value: a}}}, children: {selector: {matchExpressions: [{key: a, operator: DoesNotExist}]}}": {"owner.from", "every object"},
		"mode: audit":                            {"mode", `"Enforce", "Audit"`},
		"deleteChildren: Never":                  {"deleteChildren", `"AfterOwner"`},
		"childFinalizer: Keep":                   {"childFinalizer", `"Hold"`},
		"timeout: 0s":                            {"timeout", "above zero"},
		"orphanGrace: -1h":                       {"orphanGrace", "above zero"},
		"pruneLimit: -1":                         {"pruneLimit", "negative"},
		"keepWhile: 'owner.x &&'":                {"keepWhile", "at line 1, column 11"},
		"keepWhile: '1 + 1'":                     {"keepWhile", "must give bool, not int"},
		"sharedKeys: '[1]'":                      {"sharedKeys", "must give list(string)"},
		"keepIf: related.spec.keep":              {"related", "spec.keepIf reads it"},
		"related: {kind: Pod, name: {label: a}}": {"related", "only spec.keepIf reads it"},
		"keepIf: " + strings.Repeat("true && ", 512) + "true": {"keepIf", "4096 bytes"},
	} {
		p := ownershipPolicy("p", fields)
		errs := ownership.Compile(&p).Errors
		g.Expect(errs).To(HaveLen(1), fields)
		g.Expect(errs[0].Field).To(Equal("spec."+want[0]), fields)
		g.Expect(errs[0].Error()).To(ContainSubstring(want[1]), fields)
	}
	g.Expect(ownership.Compile(&v1alpha1.OwnershipPolicy{}).Errors).To(ConsistOf(HaveField("Field", "spec.children.kinds"), HaveField("Field", "spec.owner.kind")))
	for _, fields := range []string{
		"", "pruneLimit: 0", "owner: {from: {name: {annotation: Example.com/Parent}}}", `sharedKeys: "[owner.spec.key]"`,
		"owner: {from: {name: {value: a}}}, children: {selector: {matchLabels: {a: b}}}",
		"owner: {from: {name: {field: name}}}, children: {match: child.type == 'x'}",
		"keepWhile: 'owner.spec.a.exists(a, a.b.all(b, b.c.exists(c, c == child.metadata.name)))'",
	} {
		p := ownershipPolicy("p", fields)
		g.Expect(ownership.Compile(&p).Errors).To(BeEmpty(), fields)
	}
}

func teardownPolicy(name, fields string) v1alpha1.TeardownPolicy {
	return v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: decode[v1alpha1.TeardownPolicySpec]("{" + fields + "}")}
}

func TestTeardownErrorsNameTheField(t *testing.T) {
	g := NewWithT(t)
	for fields, path := range map[string]string{
		"mode: Off2": "mode", "failurePolicy: Open": "failurePolicy", "timeout: 0s": "timeout", "hold: []": "hold", "hold: [{kind: role}]": "hold[0].kind",
		"waitFor: {kinds: []}": "waitFor.kinds", "waitFor: {finalizers: ['*', '[ab]']}": "waitFor.finalizers[1]",
		"waitFor: {exceptFinalizers: ['']}": "waitFor.exceptFinalizers[0]", "waitFor: {finalizers: [" + strings.Repeat("a,", 65) + "]}": "waitFor.finalizers",
	} {
		p := teardownPolicy("p", fields)
		g.Expect(teardown.Compile(&p).Errors).To(ConsistOf(HaveField("Field", "spec."+path)), fields)
	}
	g.Expect(teardown.Compile(&v1alpha1.TeardownPolicy{}).Errors).To(BeEmpty())
}
