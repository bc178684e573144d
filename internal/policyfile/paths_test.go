package policyfile

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAPolicyIsCheckedAgainstTheCRDsAmongTheFiles(t *testing.T) {
	const crd = `
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.com}
spec:
  group: example.com
  names: {kind: Database, plural: databases}
  scope: Namespaced
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                users: {type: array, items: {properties: {secretName: {type: string}}}}
                free: {x-kubernetes-preserve-unknown-fields: true}`
	protection := func(kind, path string) string {
		return fmt.Sprintf(`{apiVersion: belay.dev/v1alpha1, kind: ProtectionPolicy, metadata: {name: a},
  spec: {objects: [{kind: Secret, name: {path: %q}}], neededBy: {kinds: [%s]}}}`, path, kind)
	}
	ownership := func(keepWhile string) string {
		return fmt.Sprintf(`{apiVersion: belay.dev/v1alpha1, kind: OwnershipPolicy, metadata: {name: a},
  spec: {children: {kinds: [{kind: Secret}]}, owner: {group: example.com, kind: Database}, keepWhile: %q}}`, keepWhile)
	}
	const database = "{group: example.com, kind: Database}"
	for policy, want := range map[string]string{
		protection(database, "spec.users[].secretName"):                      "",
		protection(database, "spec.free.anything"):                           "",
		protection(database, "metadata.name"):                                "",
		protection("{group: other.test, kind: Queue}", "spec.x"):             "",
		protection(database+", {group: other.test, kind: Queue}", "spec.x"):  "",
		ownership("size(owner.spec.users) > 0"):                              "",
		protection(database, "spec.users[].secretname"):                      `spec.objects[0].name.path: Database has no field "secretname"; did you mean "secretName"?`,
		protection("{kind: Pod}", "spec.volumes[].secret.name"):              `Pod has no field "name"`,
		protection("{group: example.org, kind: Database}", "spec.free.name"): "the files define {group: example.com, kind: Database}",
		protection("{group: example.com, kind: Databse}", "spec.free.name"):  "the files define {group: example.com, kind: Database}",
		ownership("size(owner.spec.user) > 0"):                               `owner.spec has no field "user"`,
	} {
		g := NewWithT(t)
		contents, err := Read([]string{"-"}, false, strings.NewReader(policy+crd))
		g.Expect(err).NotTo(HaveOccurred())
		if want == "" {
			g.Expect(contents.Problems).To(BeEmpty(), policy)
		} else {
			g.Expect(fmt.Sprint(contents.Problems)).To(ContainSubstring(want), policy)
		}
	}
}
