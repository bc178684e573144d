package why

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/snapshot/snapshottest"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/helm/helmtest"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/kube/kubetest"
)

var object = kubetest.Manifest

func explain(t *testing.T, name string, cluster ...string) (Explanation, string) {
	t.Helper()
	from := func(r *kube.Reader) (Explanation, string) {
		o := kubetest.Object(t, r, name)
		report, err := diagnose.Explain(t.Context(), r, o.Kind, o.Namespace, o.Name, diagnose.Options{})
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		var text strings.Builder
		Explanation{report}.Print(display.NewPrinter(&text))
		return Explanation{report}, text.String()
	}
	e, text := from(kubetest.Reader(t, cluster...))
	_, again := from(snapshottest.Reader(t, cluster...))
	NewWithT(t).Expect(again).To(Equal(text), "from a snapshot")
	return e, text
}

// rootCauses writes each as its cause, with a ? for a guess.
func rootCauses(e Explanation) (causes []string) {
	for _, cause := range e.RootCauses() {
		causes = append(causes, string(cause.Cause)+map[bool]string{false: "?"}[cause.Confirmed])
	}
	return causes
}

// expectText checks that a text has the parts in says, in their order, and none of those in omits.
func expectText(g Gomega, text string, says, omits []string) {
	rest := text
	for _, part := range says {
		g.Expect(rest).To(ContainSubstring(part), text)
		_, rest, _ = strings.Cut(rest, part)
	}
	for _, part := range omits {
		g.Expect(text).NotTo(ContainSubstring(part))
	}
}

// queue is a stuck object, with further fields.
func queue(body string) string {
	return object("queues.test/v1 Queue shop/jobs", kubetest.Terminating+", "+kubetest.FinalizedBy("queue-operator", "queues.test/drain"), body)
}

var (
	runningOperator = kubetest.Operator("tools/queue-operator", "queues.queues.test", 1)
	stoppedOperator = kubetest.Operator("tools/queue-operator", "queues.queues.test", 0)
	protectedSecret = object("v1 Secret shop/jobs-keys", "labels: {vital: 'true'}", "") + "\n---\n" +
		object("belay.dev/v1alpha1 ProtectionPolicy vital", "", "spec: {objects: [{kind: Secret, selector: {matchLabels: {vital: 'true'}}}]}")
)

func correctedTo(workload string) string {
	return object("belay.dev/v1alpha1 ProtectionPolicy operators", "",
		"spec: {operators: {corrections: [{finalizer: queues.test/drain, workload: {namespace: tools, name: "+workload+"}}]}}")
}

func claimInUse(reclaimPolicy string) []string {
	return []string{
		object("v1 PersistentVolumeClaim shop/data", kubetest.Terminating+", uid: claim, finalizers: [kubernetes.io/pvc-protection]", "spec: {volumeName: disk}"),
		object("v1 PersistentVolume disk", "", "spec: {persistentVolumeReclaimPolicy: "+reclaimPolicy+", claimRef: {namespace: shop, name: data, uid: claim}}"),
		object("v1 Pod shop/web", "", "spec: {nodeName: a, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}"),
	}
}

func uninstalled(manifest ...string) string {
	return helmtest.Record{Name: helm.Name{Namespace: "tools", Name: "broker"}, Status: helm.Uninstalled, Manifest: strings.Join(manifest, "\n---\n")}.YAML()
}

func TestWhatWhySays(t *testing.T) {
	const jobs, force = "queue/shop/jobs", "Last resort"
	const refusal = `secret "jobs-keys" is protected by ProtectionPolicy vital: it is always protected; to delete it all the same: kubectl label secrets/jobs-keys -n shop --overwrite belay.dev/allow-delete=true`
	mayDeleteSecrets := object("rbac.authorization.k8s.io/v1 RoleBinding shop/secrets", "", "roleRef: {kind: Role, name: secrets}, subjects: [{kind: ServiceAccount, namespace: tools, name: queue-operator}]") +
		"\n---\n" + object("rbac.authorization.k8s.io/v1 Role shop/secrets", "", "rules: [{apiGroups: [''], resources: [secrets], verbs: [delete]}]")
	const attacher = kubetest.Terminating + ", finalizers: [external-attacher/disks-test]"
	for name, c := range map[string]struct {
		object  string
		cluster []string
		causes  []string
		// says has parts of the text, in their order.
		says, omits []string
	}{
		"an operator that is scaled to zero": {object: jobs, cluster: []string{queue(""), stoppedOperator}, causes: []string{"ScaledToZero?"},
			says: []string{"Safest fix", "kubectl scale deployment/queue-operator -n tools --replicas=1", force}},
		"the operator that a correction names": {object: jobs, causes: []string{"ScaledToZero"}, says: []string{"a ProtectionPolicy says so", "kubectl scale deployment/broker -n tools"},
			cluster: []string{queue(""), runningOperator, kubetest.Operator("tools/broker", "queues.queues.test", 0), correctedTo("broker")}},
		"a correction that names nothing": {object: jobs, causes: []string{"ScaledToZero?"}, cluster: []string{queue(""), stoppedOperator, correctedTo("renamed")}},
		"a lookalike gets no rights": {object: jobs, causes: []string{"OperatorGone?"}, says: []string{"it is not Deployment/tools/queue-operator-metrics"}, omits: []string{"--serviceaccount"},
			cluster: []string{queue(""), strings.Replace(kubetest.Operator("tools/queue-operator-metrics", "queues.queues.test", 1), ", update, patch", "", 1)}},
		"its own condition, and what it names": {object: jobs, causes: []string{"OperatorGone?"},
			cluster: []string{
				queue(`spec: {snapshotRef: {name: last}}, status: {conditions: [{type: Ready, status: "False", reason: DeleteFailed, message: a snapshot exists}]}`), runningOperator,
				object("backups.test/v1 Snapshot shop/last", kubetest.Terminating+", finalizers: [backups.test/purge]", ""),
			},
			says: []string{"(DeleteFailed): a snapshot exists", "what it names in spec.snapshotRef.name", "backups.test/purge"}},
		"a name that only happens to be equal": {object: jobs, causes: []string{"OperatorFailing?"},
			cluster: []string{queue("spec: {branch: last}"), runningOperator, object("backups.test/v1 Snapshot shop/last", kubetest.Terminating+", finalizers: [backups.test/purge]", "")}},
		"a volume waits for its attachment": {object: "pv/disk", causes: []string{"OperatorGone?"}, says: []string{"still attached to Node/a", "instance not found"},
			cluster: []string{
				object("v1 PersistentVolume disk", attacher, ""), object("v1 Node a", "", ""),
				object("storage.k8s.io/v1 VolumeAttachment disk", attacher, "spec: {nodeName: a, source: {persistentVolumeName: disk}}, status: {detachError: {message: instance not found}}"),
			}},

		"what its spec names has gone": {object: jobs, cluster: []string{queue("spec: {credentialsSecretRef: {name: login}}"), runningOperator}, causes: []string{"ReferenceGone?"},
			says: []string{"Secret/shop/login, which it names in spec.credentialsSecretRef.name", "Create Secret/shop/login again"}},
		"what its spec names exists": {object: jobs, causes: []string{"OperatorFailing?"},
			cluster: []string{queue("spec: {credentialsRef: {name: login}, role: admin}"), runningOperator, object("v1 Secret shop/login", "", "")}},
		"what it names is of a kind that only its operator knows": {object: jobs, causes: []string{"OperatorFailing?"},
			cluster: []string{queue("spec: {scaleTargetRef: {name: web}}"), runningOperator, object("apps/v1 Deployment shop/web", "", "")}},
		"what it names only sounds like another kind": {object: jobs, causes: []string{"OperatorFailing?"},
			cluster: []string{queue("spec: {scaleTargetRef: {name: web}}"), runningOperator, object("apps/v1 Deployment shop/web", "", ""), object("backups.test/v1 Target shop/tape", "", "")}},
		"nothing else has the name that it gives": {object: jobs, causes: []string{"ReferenceGone?"}, says: []string{`"jobs", which it names in spec.scaleTargetRef.name`},
			cluster: []string{queue("spec: {scaleTargetRef: {name: jobs}}"), runningOperator, object("apps/v1 Deployment blog/jobs", "", "")}},
		"the Secret that it names has gone, and a namesake hasn't": {object: jobs, causes: []string{"ReferenceGone?"}, says: []string{"Secret/shop/web"},
			cluster: []string{queue("spec: {secretName: web}"), runningOperator, object("apps/v1 Deployment shop/web", "", "")}},
		"what it names is in the namespace beside the name": {object: jobs, causes: []string{"OperatorFailing?"},
			cluster: []string{queue("spec: {secretName: login, secretNamespace: tools}"), runningOperator, object("v1 Secret tools/login", "", "")}},

		"its clean-up reports a protection": {object: jobs, causes: []string{"Protected"}, omits: []string{force, "Read the log"},
			cluster: []string{queue(fmt.Sprintf("status: {error: %q}", refusal)), runningOperator, protectedSecret},
			says:    []string{"ProtectionPolicy vital protects Secret/shop/jobs-keys", "Safest fix", "Ask whoever", "If that can't be done", "Lift the protection"}},
		"its clean-up may meet a protection": {object: jobs, cluster: []string{queue(""), runningOperator, protectedSecret, mayDeleteSecrets}, causes: []string{"Protected?"}},
		"its prune meets a protection": {object: "helmrelease/shop/app", causes: []string{"Protected?"}, says: []string{"kubectl label secrets/jobs-keys"}, cluster: []string{
			object("helm.toolkit.fluxcd.io/v2 HelmRelease shop/app", kubetest.Terminating+", labels: {belay.dev/allow-delete: 'true'}, finalizers: [finalizers.fluxcd.io]", ""),
			kubetest.Operator("flux/helm-controller", "helmreleases.helm.toolkit.fluxcd.io", 1),
			object("v1 Secret shop/jobs-keys", "annotations: {meta.helm.sh/release-name: app}, labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: shop}", ""),
			object("belay.dev/v1alpha1 ProtectionPolicy vital", "", "spec: {objects: [{kind: Secret}]}, status: {ownerKinds: [{group: helm.toolkit.fluxcd.io, kind: HelmRelease}]}"),
		}},
		"its operator deletes no such kind": {object: jobs, cluster: []string{queue(""), runningOperator, protectedSecret}, causes: []string{"OperatorFailing?"}},

		"a claim whose disk would be destroyed": {object: "pvc/shop/data", cluster: claimInUse("Delete"), causes: []string{"VolumeInUse"}, omits: []string{force},
			says: []string{"Safest fix", "First keep the disk", `"persistentVolumeReclaimPolicy":"Retain"`, "If that can't be done", "Delete Pod/shop/web"}},
		"a claim whose disk stays": {object: "pvc/shop/data", cluster: claimInUse("Retain"), causes: []string{"VolumeInUse"}, omits: []string{force, "Safest fix"},
			says: []string{"Fix, at a cost", "PersistentVolume/disk keeps the data"}},
		"a volume whose claim lives": {object: "pv/disk", causes: []string{"VolumeInUse"}, omits: []string{force},
			cluster: []string{
				object("v1 PersistentVolumeClaim shop/data", "uid: claim", "spec: {volumeName: disk}"),
				object("v1 PersistentVolume disk", kubetest.Terminating+", finalizers: [kubernetes.io/pv-protection]",
					"spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: shop, name: data, uid: claim}}, status: {phase: Bound}"),
			},
			says: []string{"Safest fix", "First keep the disk", "leave it", "If that can't be done", "Delete PersistentVolumeClaim/shop/data"}},

		"Helm's history has a workload of that name": {object: jobs, cluster: []string{queue(""), uninstalled(object("apps/v1 Deployment broker-queue-operator", "", ""))},
			causes: []string{"OperatorGone?"}, says: []string{"helm rollback broker 1 -n tools", "helm uninstall broker --keep-history -n tools"}},
		"Helm's history has a role for the kind": {object: jobs, cluster: []string{queue(""), uninstalled(kubetest.Operator("tools/manager", "queues.queues.test", 1))},
			causes: []string{"OperatorGone?"}, says: []string{"helm rollback broker 1 -n tools"}},
		"Helm's history has another tenant's copy": {object: jobs, causes: []string{"OperatorGone?"}, omits: []string{"helm rollback"},
			cluster: []string{queue(""), uninstalled(object("apps/v1 Deployment queue-operator", "", ""), object("rbac.authorization.k8s.io/v1 RoleBinding queue-operator", "", ""))}},
		"Helm's history has another operator": {object: jobs, cluster: []string{queue(""), uninstalled(kubetest.Operator("tools/manager", "zones.dns.test", 1))},
			causes: []string{"OperatorGone?"}, omits: []string{"helm rollback"}},

		"a Namespace's healthy conditions": {object: "ns/shop", causes: []string{"OperatorGone?"}, omits: []string{"ContentDeleted"}, cluster: []string{
			object("v1 Namespace shop", kubetest.Terminating+", finalizers: [tenants.test/close]",
				`spec: {finalizers: []}, status: {conditions: [{type: NamespaceDeletionContentFailure, status: "False", reason: ContentDeleted, message: All content successfully deleted}]}`),
		}},
		"a live object that was left behind": {object: "rolebinding/shop/old", causes: []string{"SubjectsGone"}, says: []string{"is not being deleted, and was left behind"}, omits: []string{"refused"},
			cluster: []string{object("rbac.authorization.k8s.io/v1 RoleBinding shop/old", "", "subjects: [{kind: ServiceAccount, name: departed}]")}},
		"a live object that is protected": {object: "secret/shop/jobs-keys", cluster: []string{protectedSecret}, causes: []string{"Protected"},
			says: []string{"would be refused", "Safest fix", "Ask whoever", "If that can't be done", "Lift the protection"}},
		"files can't say what a webhook would answer": {object: "cm/shop/settings", says: []string{"not in the files: the answer of webhook check.example.com"}, cluster: []string{
			object("v1 ConfigMap shop/settings", "", ""),
			object("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration check", "",
				"webhooks: [{name: check.example.com, rules: [{operations: [DELETE], apiGroups: [''], resources: [configmaps]}]}]"),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			e, text := explain(t, c.object, c.cluster...)
			g.Expect(slices.Compact(rootCauses(e))).To(Equal(c.causes), text)
			expectText(g, text, c.says, c.omits)
		})
	}
}
