package cli

import (
	"fmt"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func checkAgreesWithTheServer(e *harness.Env) {
	manifest := func(more string) string {
		return fmt.Sprintf(`apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: %s}
spec:
  children: {kinds: [{group: networking.k8s.io, kind: Ingress}], selector: {matchLabels: {case: %[1]s}}}
  owner: {kind: Service}
  %s
`, e.ID, more)
	}
	roles := answering(e, manifest(""), "check", "-f", "-", "--rbac")
	for _, document := range []string{roles.stdout, manifest("")} {
		out, err := e.Kubectl(document, "create", "-f", "-")
		e.Expect(err).NotTo(HaveOccurred(), out)
	}
	e.Ready(&v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: e.ID}})

	for more, valid := range map[string]bool{
		"timeout: 90s": true, "timeout:": true, "keepWhile: 'true'": true,
		"timeout: 1d": false, "timeout: 0s": false, "mode: audit": false, `mode: ""`: false, "pruneLimit: '5'": false,
		"keepWhile: yes": false, "keepWhile: 'child.'": false, "keepwhile: 'true'": false,
	} {
		out, err := e.Kubectl(manifest(more), "replace", "--dry-run=server", "-f", "-")
		e.Expect(err == nil).To(Equal(valid), "%s: %s", more, out)
		checked := answering(e, manifest(more), "check", "-f", "-")
		e.Expect(checked.code == 0).To(Equal(valid), more)
		if !valid {
			e.Expect(checked.stderr).To(HavePrefix("<stdin>:7: OwnershipPolicy/" + e.ID + ": spec."))
		}
	}
}
