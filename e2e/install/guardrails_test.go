package install

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

func renderGuardrails(t *testing.T, args ...string) []client.Object {
	return slices.DeleteFunc(renderObjects(t, args...), func(obj client.Object) bool { return !strings.Contains(obj.GetName(), "guardrails") })
}

func TestGuardrailsAsInstalledOnlyWarnAndGrantNothing(t *testing.T) {
	g, rendered := NewWithT(t), renderGuardrails(t)
	g.Expect(rendered).To(And(HaveLen(4), HaveEach(HaveField("Spec.Mode", v1alpha1.ModeAudit))))
	for _, obj := range rendered {
		if policy, ok := obj.(*v1alpha1.ProtectionPolicy); ok {
			g.Expect(policy.Spec.Objects).To(And(Not(BeEmpty()), Not(ContainElement(HaveField("Kind.Kind", v1alpha1.AnyKind)))),
				"the Belay that runs during an upgrade would refuse %s", policy.Name)
		}
	}
	g.Expect(renderGuardrails(t, "--set=guardrails.enabled=false")).To(BeEmpty())
	g.Expect(renderGuardrails(t, "--set=rbac.readAll=false,teardownPolicy.enabled=false")).To(BeEmpty())
}

func TestTheGuardrailsSwitchRendersTheShippedFile(t *testing.T) {
	g := NewWithT(t)
	text, err := os.ReadFile(filepath.Join(chartDir, "..", "policies", "guardrails.yaml"))
	g.Expect(err).NotTo(HaveOccurred())
	shipped, err := cluster.Decode(text)
	g.Expect(err).NotTo(HaveOccurred())
	rendered := renderGuardrails(t, "--set=guardrails.mode=Enforce")
	for _, obj := range slices.Concat(shipped, rendered) {
		obj.SetAnnotations(nil)
		obj.SetLabels(map[string]string{cluster.AggregateLabel: obj.GetLabels()[cluster.AggregateLabel]})
	}
	g.Expect(rendered).To(ConsistOf(shipped))
}
