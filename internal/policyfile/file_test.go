package policyfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	rbacv1 "k8s.io/api/rbac/v1"
)

const ownership = `apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: copies
spec:
  children:
    kinds:
      - kind: Secret
    selector:
      matchLabels:
        example.com/copy: "true"
  owner:
    group: example.com
    kind: Octopus
  keepWhile: |-
    child.metadata.name
    in owner.data
`

const teardown = "apiVersion: belay.dev/v1alpha1\nkind: TeardownPolicy\nmetadata:\n  name: default\n"

const ownershipJSON = `{
	"apiVersion": "belay.dev\/v1alpha1", "kind": "OwnershipPolicy", "metadata": {"name": "copies"},
	"spec": {
		"children": {"kinds": [{"kind": "Secret"}], "selector": {"matchLabels": {"example.com/copy": "true"}}},
		"owner": {"group": "example.com", "kind": "Octopus"},
		"keepWhile": "child.metadata.name\nin owner.data"
	}
}`

const teardownJSON = `{"apiVersion": "belay.dev/v1alpha1", "kind": "TeardownPolicy", "metadata": {"name": "default"}}`

func read(t *testing.T, text string) *Contents {
	t.Helper()
	contents, err := Read([]string{"-"}, false, strings.NewReader(text))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return contents
}

func item(document string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(document), "\n", "\n  ") + "\n"
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	clean := ownership + "---\n" + teardown
	want := read(t, clean)
	NewWithT(t).Expect([]int{len(want.Ownership), len(want.Teardown), len(want.Problems)}).To(Equal([]int{1, 1, 0}))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order marks": "\ufeff" + ownership + "---\n\ufeff" + teardown,
		"UTF-16":           wide,
		"comments":         "# Source: chart\n---\n# nothing\n---\n" + ownership + "--- # next\n" + teardown + "---\n",
		"List":             "apiVersion: v1\nkind: List\nitems:\n" + item(ownership) + item(teardown),
		"other objects":    clean + "---\napiVersion: v1\nkind: Secret\nmetadata: {name: x}\n",
		"empty field":      ownership + "  timeout:\n---\n" + teardown,
		"JSON stream":      "\ufeff\n" + ownershipJSON + "\r\n" + teardownJSON,
		"JSON List":        `{"apiVersion": "v1", "kind": "List", "items": [` + ownershipJSON + "," + teardownJSON + "]}",
		"flow style":       ownership + "--- {apiVersion: belay.dev/v1alpha1, kind: TeardownPolicy, metadata: {name: default}}\n",
		"directive":        "%YAML 1.1\n---\n" + clean + "...\n",
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"JSON among YAML":  teardownJSON + "\n---\n" + ownership,
	} {
		t.Run(name, func(t *testing.T) {
			g, got := NewWithT(t), read(t, text)
			g.Expect(got.Problems).To(BeEmpty())
			g.Expect(got.Ownership).To(Equal(want.Ownership))
			g.Expect(got.Teardown).To(Equal(want.Teardown))
		})
	}
}

func TestProblemsNameTheirLineAndField(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(ownership, from, to, 1) }
	for want, text := range map[string]string{
		`:10: OwnershipPolicy/copies: spec.children.selector.matchLabel: unknown field; did you mean "matchLabels"?`: edit("matchLabels", "matchLabel"),
		`:5: OwnershipPolicy/copies: metadata.lables: unknown field; did you mean "labels"?`:                         edit("spec:", "  lables: {}\nspec:"),
		`:18: OwnershipPolicy/copies: spec.colour: unknown field; the fields here are `:                              ownership + "  colour: red\n",
		`:11: OwnershipPolicy/copies: spec.children.selector.matchLabels.example.com/copy: must be of type string`:   edit(`"true"`, "yes"),
		`:8: OwnershipPolicy/copies: spec.children.kinds[0].kind: Invalid value: "secrets"`:                          edit("Secret", "secrets"),
		`:12: OwnershipPolicy/copies: spec.owner.kind: Required value`:                                               edit("    kind: Octopus\n", ""),
		`:15: OwnershipPolicy/copies: spec.keepWhile: Invalid value`:                                                 edit("owner.data", "parent.data"),
		`:18: OwnershipPolicy/copies: spec.timeout: must be a duration above zero, such as 90s or 1h`:                ownership + "  timeout: 2 days\n",
		`:18: OwnershipPolicy/copies: spec.pruneLimit: must be of type int32, not float64`:                           ownership + "  pruneLimit: 1.5\n",
		`:18: OwnershipPolicy/copies: spec.pruneLimit: must be at most`:                                              ownership + "  pruneLimit: 9999999999\n",
		`:4: OwnershipPolicy/Copies: metadata.name: Invalid value`:                                                   edit("copies", "Copies"),
		`:22: OwnershipPolicy/copies: metadata.name: already defined at <stdin>:1`:                                   ownership + "---\n" + ownership,
		`:2: kind: unknown kind "OwnershipPolicies"`:                                                                 edit("OwnershipPolicy", "OwnershipPolicies"),
		`:1: apiVersion: must be belay.dev/v1alpha1, not "belay.dev/v1"`:                                             edit("v1alpha1", "v1"),
		`:18: mapping key "owner" already defined at line 12`:                                                        ownership + "  owner: {}\n",
		`:4: found character that cannot start any token; indent with spaces`:                                        edit("  name", "\tname"),
		`:26: did not find expected key`:                                                                             teardown + "---\n" + ownership + "  # A syntax error is not blamed on the slashes in an expression.\n  keepIf: |-\n    // why\n    true\n mode: Audit\n",
		`:9: TeardownPolicy/default: spek: unknown field`:                                                            ownershipJSON + "\n" + strings.Replace(teardownJSON, "{", `{"spek": 1, `, 1),
		`:23: mapping key "owner" already defined at line 17`:                                                        teardown + "---\n" + ownership + "  owner: {}\n",
		`:5: OwnershipPolicy/copies: metadata.labels.a: must be of type string, not boolean; put it in quotes`:       edit("spec:", "  labels: {a: true}\nspec:"),
		`:1: not UTF-8`:               "# caf\xe9\n" + ownership,
		`:1: not a Kubernetes object`: item(ownership),
		`:5: OwnershipPolicy/copies: spec.owner.grop: unknown field`:          strings.Replace(ownershipJSON, "group", "grop", 1),
		`:6: invalid character '"' after object key:value pair`:               strings.Replace(ownershipJSON, `"Octopus"},`, `"Octopus"}`, 1),
		`:8: TeardownPolicy/default: spec.hold: Required value: a list can't`: "apiVersion: v1\nkind: List\nitems:\n" + item(teardown+"spec: {hold: []}"),
	} {
		var got []string
		for _, problem := range read(t, text).Problems {
			got = append(got, problem.String())
		}
		if len(got) != 1 || !strings.HasPrefix(got[0], "<stdin>"+want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestInputWithoutPoliciesIsAnError(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "apiVersion: v1\nkind: Secret\n"} {
		_, err := Read([]string{"-"}, false, strings.NewReader(text))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("no OwnershipPolicy or TeardownPolicy")))
	}
}

func TestDirectories(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.Mkdir(filepath.Join(dir, "more"), 0o755)).To(Succeed())
	for name, text := range map[string]string{"a.yml": ownership, "more/b.json": teardownJSON, "README.md": "text", "kustomization.yaml": "resources: [a.yml]"} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
	}
	g.Expect(Read([]string{dir}, false, nil)).To(And(HaveField("Ownership", HaveLen(1)), HaveField("Teardown", BeEmpty()), HaveField("Problems", BeEmpty())))
	g.Expect(Read([]string{dir}, true, nil)).To(HaveField("Teardown", HaveLen(1)))
	g.Expect(Read([]string{"../../config/policies"}, false, nil)).To(HaveField("Problems", BeEmpty()))
}

func TestRolesTakePluralsFromCRDs(t *testing.T) {
	g := NewWithT(t)
	_, guessed := read(t, ownership).Roles()
	g.Expect(guessed).To(ConsistOf("octopuses.example.com"))

	roles, guessed := read(t, ownership+"---\n"+teardown+`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec: {group: example.com, names: {kind: Octopus, plural: octopi}}
`).Roles()
	g.Expect(guessed).To(BeEmpty())
	g.Expect(roles).To(ConsistOf(And(HaveField("Name", "belay-policy-copies"), HaveField("Rules", []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"delete", "patch", "update"}},
		{APIGroups: []string{"example.com"}, Resources: []string{"octopi"}, Verbs: []string{"patch", "update"}},
	}))))
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{ownership, teardown, ownershipJSON, "kind: List\nitems: &a [*a]", "a: &a {kind: List, items: [*a]}\n<<: *a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		contents, err := Read([]string{"-"}, false, strings.NewReader(text))
		if err == nil && len(contents.Ownership)+len(contents.Teardown)+len(contents.Problems) == 0 {
			t.Error("neither a policy nor a problem")
		}
	})
}
