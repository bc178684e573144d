package scan_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/cli/scan"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/helm/helmtest"
	"belay.dev/belay/internal/kube/kubetest"
	"belay.dev/belay/internal/policyfile"
)

var liveQueue = object("queues.test/v1 Queue shop/jobs", kubetest.FinalizedBy("queue-operator", "queues.test/drain"), "")

func TestForceIsNotOfferedForALiveObject(t *testing.T) {
	report := run(t, scan.Request{}, liveQueue)
	NewWithT(t).Expect(found(report)).To(ConsistOf("ControllerGone? jobs"))
	NewWithT(t).Expect(report.Findings[0].Fixes).NotTo(ContainElement(HaveField("Risk", diagnose.RiskForce)))
}

func TestTheDeleteOfLeftoversFinishesAndTakesNothingMore(t *testing.T) {
	record := helmtest.Record{Name: helm.Name{Namespace: "shop", Name: "db"}, Status: helm.Uninstalled}.YAML()
	finalized := strings.Replace(installed("queues.test/v1 Queue shop/jobs", ""), "labels:", "finalizers: [queues.test/drain], labels:", 1)
	for name, c := range map[string]struct {
		cluster, commands []string
		says              string
	}{
		"a namespace with only leftovers": {
			cluster:  []string{installed("v1 Namespace data", ""), installed("v1 Secret data/keys", "")},
			commands: []string{"secrets/keys", "namespaces/data"},
		},
		"a namespace that others use": {
			cluster:  []string{installed("v1 Namespace data", ""), installed("v1 Secret data/keys", ""), object("v1 PersistentVolumeClaim data/orders", "", "")},
			commands: []string{"secrets/keys"}, says: "Namespace/data is left out: it would take PersistentVolumeClaim/data/orders along",
		},
		"a finalizer that nobody would remove": {
			cluster:  []string{finalized, installed("v1 Secret shop/keys", "")},
			commands: []string{"secrets/keys"}, says: "Queue/shop/jobs is left out: its deletion would hang",
		},
		"a finalized object goes first": {
			cluster:  []string{finalized, installed("v1 ConfigMap shop/a", ""), kubetest.Operator("tools/queue-operator", "queues.queues.test", 1)},
			commands: []string{"queues.queues.test/jobs", "configmaps/a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, findings := NewWithT(t), run(t, scan.Request{}, append(c.cluster, record)...).Findings
			var commands []string
			var summaries string
			for _, f := range findings {
				if f.Cause == "HelmReleaseGone" {
					summaries += f.Fixes[0].Summary
					for _, command := range f.Fixes[0].Commands {
						commands = append(commands, command.Words()[2])
					}
				}
			}
			g.Expect(commands).To(Equal(c.commands))
			g.Expect(summaries).To(ContainSubstring(c.says))
		})
	}
}

func TestASuggestionWeakensNothingAndGrantsNothing(t *testing.T) {
	mirror := object("v1 Secret shop/mirror", `annotations: {reflector.v1.k8s.emberstack.com/reflects: default/absent, reflector.v1.k8s.emberstack.com/auto-reflects: "True"}`, "")
	shipped := readymade.Named("reflector.yaml").Text
	for name, c := range map[string]struct {
		cluster  []string
		policies bool
		note     string
	}{
		"the guardrails cover an operator": {[]string{liveQueue, kubetest.Operator("tools/queue-operator", "queues.queues.test", 1)}, false, "guardrails.mode=Enforce"},
		"they leave copies":                {[]string{mirror}, true, "belay check -f FILE --rbac"},
		"the policy is installed":          {[]string{mirror, shipped}, false, "is in the cluster already"},
		"under another name":               {[]string{mirror, strings.ReplaceAll(shipped, "name: reflector", "name: ours")}, false, "is in the cluster already"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			suggestion, err := run(t, scan.Request{}, c.cluster...).Suggest()
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(fmt.Sprint(suggestion.Notes)).To(ContainSubstring(c.note))
			var text strings.Builder
			g.Expect(suggestion.YAML(&text)).To(Succeed())
			if !c.policies {
				g.Expect(text.String()).To(BeEmpty())
				return
			}
			contents, err := policyfile.Read([]string{"-"}, false, strings.NewReader(text.String()))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(contents.Problems).To(BeEmpty())
			g.Expect(contents.Skipped).To(BeZero(), "no role")
			g.Expect(contents.Ownership).To(HaveEach(And(HaveField("Name", HavePrefix("suggested-")), HaveField("Spec.Mode", BeEquivalentTo("Audit")))))
		})
	}
}

func TestTheGuardrailsPreventWhatIsSaidOfThem(t *testing.T) {
	g, operator := NewWithT(t), kubetest.Operator("tools/queue-operator", "queues.queues.test", 1)
	enforcing := readymade.Named("guardrails.yaml").Text
	auditing := strings.ReplaceAll(enforcing, "mode: Enforce", "mode: Audit")
	g.Expect(found(run(t, scan.Request{}, liveQueue, operator, auditing))).To(ConsistOf("OperatorRemoval? jobs"))
	g.Expect(found(run(t, scan.Request{}, liveQueue, operator, enforcing))).To(BeEmpty())
}
