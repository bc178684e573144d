package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

// Most cases paste what `why` suggests, and see the deletion finish.
func TestWhyWithoutBelay(t *testing.T) {
	e := harness.Own(t, harness.Options{NoBelay: true})
	sideBySide(e, "within a namespace", map[string]func(*harness.Env){
		"operator lost its RBAC":       operatorLostItsRBAC,
		"operator scaled to zero":      operatorScaledToZero,
		"operator gone":                operatorGone,
		"operator failing":             operatorFailing,
		"admission policy refuses":     admissionPolicyRefuses,
		"webhook blocks the finalizer": webhookBlocksTheFinalizer,
		"webhook blocks deletes":       webhookBlocksDeletes,
		"pods go first":                podsGoFirst,
		"claim in use":                 claimInUse,
		"foreground deletion":          foregroundDeletion,
		"namespace finalizers":         namespaceFinalizers,
		"CRD waits for its objects":    crdWaitsForItsObjects,
		"tenant sees only a part":      tenantSeesOnlyAPart,
		"names stay text":              namesStayText,
		"two tenants run one operator": twoTenantsRunOneOperator,
		"mutating webhook":             mutatingWebhookBreaksUpdates,
		"dependents come back":         dependentsComeBack,
		"leftover webhook":             leftoverWebhookRefusesALiveObject,
		"root causes and watch":        rootCausesAndWatch,
		"plan of a hang":               planSaysWhatWillHangOrBeStranded,
		"delete a namespace":           deleteOrdersANamespace,
		"delete a release":             deleteOrdersAHelmManifest,
		"fix gives rights":             fixGivesRightsAndTakesThemBack,
		"fix takes each root cause":    fixTakesEachRootCauseInTurn,
		"fix keeps the disk":           fixKeepsTheDiskOfAClaimInUse,
		"fix of a lost reference":      fixForcesOnlyOnRequestWhatLostItsCredentials,
		"fix rolls a release back":     fixBringsAnOperatorBackFromHelmsHistory,
		"fix of an outside controller": fixLeavesAControllerOutsideTheClusterItsWork,
		"list and arguments":           listAndArguments,
		"snapshot and export":          filesGiveTheAnswersOfTheCluster,
	})
	t.Run("snapshot of what is left", func(t *testing.T) { aSnapshotAnswersAsTheClusterDoes(e.Within(t)) })
	// These keep every namespace of the cluster from finishing.
	t.Run("APIService unavailable", func(t *testing.T) { apiServiceUnavailable(e.Within(t)) })
	t.Run("conversion webhook dead", func(t *testing.T) { conversionWebhookDead(e.Within(t)) })
}

func operatorLostItsRBAC(e *harness.Env) {
	shop, home := e.Namespace(), e.Namespace().Name
	operator, account := e.Account(home, shop.Name, cluster.Rule("example.com", "widgets", "get", "update", "patch"))
	run(e, deployment(home, "orders-operator", account.Name, 1))
	widget := stuckWidget(e, shop.Name, "orders", "orders-operator")
	e.Delete(shop)

	x, text := explained(e, "Terminating > Finalizer > Operator? > OperatorForbidden", "ns/"+shop.Name)
	e.Expect(text).To(ContainSubstring("[guess] its controller is Deployment/" + home + "/orders-operator"))
	e.Expect(text).To(MatchRegexp(`(?s)Safest fix.*accepts no new RoleBinding.*Last resort.*leaks`))
	explained(e, "Finalizer > Operator > OperatorForbidden", "widget/orders", "-n", shop.Name, "--operator", "sa/"+account.String())
	e.Expect(e.Live(widget)()).To(harness.HaveFinalizer(backup), "why must change nothing")

	finalizeAs(e, operator, widget)
	paste(e, x.Fixes[0].Commands)
	e.Gone(shop)
	paste(e, x.Fixes[0].Afterwards)
}

// Kubebuilder calls every operator's program "manager", so only its role gives this one away.
func operatorScaledToZero(e *harness.Env) {
	kind := cluster.CustomKind{Group: "ledgers.test", Kind: "Ledger"}
	e.Install(kind)
	shop, home := e.Namespace().Name, e.Namespace().Name
	_, account := e.Account(home, "", cluster.Rule(kind.Group, kind.Resource(), "get", "update"))
	operator := deployment(home, "controller-manager", account.Name, 0)
	ledger := harness.Finalized(kind.New(shop, "main"), "ledgers.test/close")
	e.Create(operator)
	e.Must(e.Client.Create(e.Ctx, ledger, client.FieldOwner("manager")))
	e.Delete(ledger)

	x, _ := explained(e, "Finalizer > Operator? > ScaledToZero", "ledger", "main", "-n", shop)
	paste(e, x.Fixes[0].Commands)
	explained(e, "Finalizer > Operator? > NoReadyPods", "Ledger/"+shop+"/main")
}

func operatorGone(e *harness.Env) {
	shop := e.Namespace()
	for i := range 3 {
		config := harness.Finalized(harness.Finalized(harness.ConfigMap(shop.Name, fmt.Sprint("zone-", i)), "zones.test/a"), "zones.test/b")
		e.Must(e.Client.Create(e.Ctx, config, client.FieldOwner("departed")))
	}
	e.Delete(shop)

	x, text := explained(e, "Terminating > Finalizer > OperatorGone?", "namespace/"+shop.Name)
	e.Expect(text).To(ContainSubstring(`field manager "departed"`))
	explained(e, "Terminating > Finalizer > Operator > OperatorGone", "ns/"+shop.Name, "--operator", "deployment/default/departed")
	e.Eventually(func() []finding { x = report[explanation](e, "why", "ns/"+shop.Name); return x.Findings }).
		Should(ConsistOf(HaveField("Summary", ContainSubstring("zone-2 have been"))), "objects that are stuck alike are one finding")
	for _, f := range x.Fixes {
		if f.Risk == "force" {
			paste(e, f.Commands)
		}
	}
	e.Gone(shop)
}

func operatorFailing(e *harness.Env) {
	shop, home := e.Namespace().Name, e.Namespace().Name
	_, account := e.Account(home, shop, cluster.Rule("", "configmaps", "get", "update"))
	run(e, deployment(home, "dns", account.Name, 1))
	zone := harness.Finalized(harness.ConfigMap(shop, "zone"), "records.test/withdraw")
	e.Must(e.Client.Create(e.Ctx, zone, client.FieldOwner("dns")))
	e.Delete(zone)
	e.Create(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "failed"}, Type: corev1.EventTypeWarning, Reason: "Withdraw", Message: "quota\x1b[2J exceeded",
		InvolvedObject: corev1.ObjectReference{Kind: "ConfigMap", Namespace: shop, Name: zone.Name, UID: zone.UID},
	})

	_, text := explained(e, "Finalizer > Operator? > OperatorFailing? > OperatorFailing", "cm/zone", "-n", shop)
	e.Expect(text).To(ContainSubstring(`Withdraw: quota\x1b[2J exceeded`))
	e.Delete(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: account.Name}})
	x, _ := explained(e, "Finalizer > Operator? > ServiceAccountGone", "cm/zone", "-n", shop)
	paste(e, x.Fixes[0].Commands)
}

func admissionPolicyRefuses(e *harness.Env) {
	shop := e.Namespace().Name
	e.Delete(stuckWidget(e, shop, "orders", "someone"))
	apply(e, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {%[2]s: %[1]s}}
    resourceRules: [{operations: [UPDATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]
  validations: [{expression: has(object.metadata.finalizers), message: finalizers are for ever}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, e.ID, harness.CaseLabel))

	_, text := explained(e, "AdmissionDenied?", "widget/orders", "-n", shop)
	e.Expect(text).To(ContainSubstring("finalizers are for ever"))
}

func webhookBlocksTheFinalizer(e *harness.Env) {
	shop := e.Namespace().Name
	widget := stuckWidget(e, shop, "orders", "someone")
	deadWebhook(e, "UPDATE")
	e.Delete(widget)

	x, text := explained(e, "AdmissionWebhookDown > NoEndpoints > ScaledToZero", "widget/orders", "-n", shop)
	e.Expect(text).To(ContainSubstring(e.ID + ".example.com"))
	e.Expect(x.Fixes[0].Commands).To(ConsistOf(ContainSubstring("scale deployment/server")))
	reader, _ := e.Account(shop, "", cluster.Rule("*", "*", "get", "list"))
	explained(e, "AdmissionWebhookDown? > NoEndpoints > ScaledToZero", "widget/orders", "-n", shop, as(e, reader))

	paste(e, x.fixWith(e, "Ignore").Commands)
	finalizeAs(e, e.Cluster, widget)
	e.Gone(widget)
	paste(e, x.fixWith(e, "Ignore").Afterwards)
}

func webhookBlocksDeletes(e *harness.Env) {
	shop, config := e.Namespace(), harness.Labelled(harness.ConfigMap("", "settings"), "checked", "true")
	config.Namespace = shop.Name
	e.Create(config)
	deadWebhook(e, "DELETE")
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, config, client.DryRunAll) }).ShouldNot(Succeed())
	e.Delete(shop)

	explained(e, "AdmissionWebhookDown > NoEndpoints > ScaledToZero", "ns/"+shop.Name)
	_, text := explained(e, "Terminating > AdmissionWebhookDown > NoEndpoints > ScaledToZero", "cm/settings", "-n", shop.Name)
	e.Expect(text).To(ContainSubstring("is not being deleted yet"))
}

func podsGoFirst(e *harness.Env) {
	shop := e.Namespace()
	pod := schedule(e, shop.Name)
	e.Delete(shop)

	x, _ := explained(e, "PodsFirst > Terminating > Kubelet > NodeDown", "ns/"+shop.Name)
	e.Expect(x.Fixes[len(x.Fixes)-1].Commands).To(ConsistOf(ContainSubstring("--force")))
	// Nothing here removes the Pods of a tainted node, so the taint is taken off again at the timeout.
	tainted := answering(e, "y\n", "why", "ns/"+shop.Name, "--fix", "--timeout=1s")
	e.Expect(tainted.stdout).To(ContainSubstring("Undone: kubectl taint"))
	e.Expect(tainted.stderr).To(ContainSubstring("has not finished within 1s"))
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}}
	e.Refresh(node)
	e.Expect(node.Spec.Taints).NotTo(ContainElement(HaveField("Key", corev1.TaintNodeOutOfService)))
	paste(e, x.fixWith(e, "--force").Commands)
	e.Gone(shop)
}

func claimInUse(e *harness.Env) {
	shop := e.Namespace().Name
	apply(e, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: %s},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, shop))
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "data"}}
	schedule(e, shop, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}})
	e.Delete(claim)

	x, text := explained(e, "VolumeInUse > VolumeInUse", "pvc/data", "-n", shop)
	e.Expect(text).To(ContainSubstring("Pod/" + shop + "/web is not being deleted"))
	paste(e, x.Fixes[0].Commands)
	x, _ = explained(e, "VolumeInUse > Terminating > Kubelet > NodeDown", "pvc/data", "-n", shop)
	paste(e, x.fixWith(e, "--force").Commands)
	e.Gone(claim)
}

func foregroundDeletion(e *harness.Env) {
	shop := e.Namespace().Name
	owner := harness.ConfigMap(shop, "release")
	e.Create(owner)
	dependent := harness.Finalized(harness.Secret(shop, "keys"), "vault.test/revoke")
	dependent.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	dependent.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2"}
	dependent.StringData = map[string]string{"password": "hunter2"}
	e.Create(dependent)
	awaitCollector(e, shop)
	e.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationForeground))

	x, text := explained(e, "ForegroundDeletion > Terminating > Finalizer > OperatorGone?", "cm/release", "-n", shop)
	e.Expect(text).To(And(ContainSubstring("Secret/"+shop+"/keys"), Not(ContainSubstring("hunter2"))))
	paste(e, x.fixWith(e, "vault.test/revoke").Commands)
	e.Gone(dependent, owner)
}

// awaitCollector returns once the garbage collector has seen the Secrets created so far.
func awaitCollector(e *harness.Env, namespace string) {
	litter := harness.Secret(namespace, "litter")
	litter.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "none", UID: "none"}}
	e.Create(litter)
	e.Gone(litter)
}

func namespaceFinalizers(e *harness.Env) {
	shop := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name("shop"), Labels: e.Labels(), Finalizers: []string{"tenants.test/auth"}}}
	shop.Spec.Finalizers = []corev1.FinalizerName{"billing.test/close"}
	e.Create(shop)
	e.Delete(shop)
	e.Eventually(func() []corev1.FinalizerName { e.Refresh(shop); return shop.Spec.Finalizers }).Should(HaveLen(1))

	x, text := explained(e, "NamespaceFinalizer > Finalizer > OperatorGone?", "ns/"+shop.Name)
	e.Expect(text).To(ContainSubstring("all content is gone, but the Namespace has a finalizer in its own metadata"))
	paste(e, x.fixWith(e, "/finalize ").Commands)
	e.Refresh(shop)
	e.Expect(shop.Spec.Finalizers).To(BeEmpty())
	e.Expect(shop.Labels).To(HaveKey(harness.CaseLabel))
	paste(e, x.fixWith(e, "--type=json").Commands)
	e.Gone(shop)

	blog := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name("blog"), Finalizers: []string{"tenants.test/auth"}}}
	blog.Spec.Finalizers = []corev1.FinalizerName{"billing.test/close"}
	e.Create(blog)
	e.Delete(blog)
	fixed(e, "", "ns/"+blog.Name, "--yes", "--force")
}

func crdWaitsForItsObjects(e *harness.Env) {
	kind := cluster.CustomKind{Group: "queues.test", Kind: "Topic"}
	e.Install(kind)
	e.Create(harness.Finalized(kind.New(e.Namespace().Name, "news"), "queues.test/drain"))
	e.Delete(kind.CRD())

	x, _ := explained(e, "CustomResourcesRemain > Terminating > Finalizer > OperatorGone?", "crd/"+kind.CRD().Name)
	// The dependent's own finalizer comes before the CRD's, whose removal would strand it in etcd.
	e.Expect(x.fixWith(e, "--type=json").Summary).To(ContainSubstring("queues.test/drain"))
	paste(e, x.fixWith(e, "queues.test/drain").Commands)
	e.Gone(kind.CRD())
}

func tenantSeesOnlyAPart(e *harness.Env) {
	shop := e.Namespace()
	tenant, _ := e.Account(e.Namespace().Name, "", cluster.Rule("", "namespaces", "get"), cluster.Rule("", "configmaps", "list"))
	stuckWidget(e, shop.Name, "hidden", "someone")
	e.Delete(shop)

	x, text := explained(e, "NamespaceCondition", "ns/"+shop.Name, as(e, tenant))
	e.Expect(x.BlindSpots).To(ContainElement(blindSpot{"widgets.example.com", "forbidden"}))
	e.Expect(chains(x.Findings)).To(ContainElement("Unknown?"))
	e.Expect(text).To(And(ContainSubstring("This answer is partial"), ContainSubstring(backup)))

	list := belay(e, "why", "-n", shop.Name, "--older-than=1h", as(e, tenant))
	e.Expect(list.stdout).To(ContainSubstring("Nothing that could be read"))
	e.Expect(list.code).To(Equal(3))
}

// RBAC objects may be named almost anything.
func namesStayText(e *harness.Env) {
	shop := e.Namespace().Name
	role := harness.Finalized(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "--it's $(a) \"name\";\x1b[31m\u009b\nred"}}, backup)
	e.Create(role)
	e.Delete(role)

	x, text := explained(e, "Finalizer > OperatorGone?", "role/"+role.Name, "-n", shop)
	for _, args := range [][]string{
		{"why", "--older-than=0"}, {"why", "role/" + role.Name, "-o", "json"}, {"why", "role/" + role.Name, "-o", "yaml"}, {"why", "role/" + role.Name + "2"},
	} {
		r := belay(e, append(args, "-n", shop)...)
		e.Expect(r.stdout + r.stderr).To(ContainSubstring("red"))
		text += r.stdout + r.stderr
	}
	e.Expect(strings.ContainsAny(text, "\x1b\u009b")).To(BeFalse())
	paste(e, x.fixWith(e, backup).Commands)
	e.Gone(role)
}

func listAndArguments(e *harness.Env) {
	shop := e.Namespace().Name
	stuckWidget(e, shop, "fine", "someone")
	e.Delete(stuckWidget(e, shop, "orders", "someone"))

	type list struct{ Items []struct{ Object ref } }
	stuck := HaveField("Object", ref{"example.com", "Widget", shop, "orders"})
	e.Expect(report[list](e, "why", "-n", shop, "--older-than=0").Items).To(ConsistOf(stuck))
	e.Expect(report[list](e, "why", "-A", "--older-than=0").Items).To(ContainElement(stuck))

	for _, c := range []struct {
		args   string
		code   int
		output string
	}{
		{"why --older-than=1h --exit-code", 0, "Nothing in namespace " + shop},
		{"why --older-than=0 --exit-code", 2, "Widget/" + shop + "/orders"},
		{"why widgets.v1.example.com/fine --exit-code", 0, "is not being deleted"},
		{"why widget/orders --context=belay-e2e", 0, "kubectl --context=belay-e2e patch"},
		{"why widget/orders --kubeconfig=" + os.DevNull, 1, "no cluster is chosen"},
		{"why widget/none --watch", 0, "has gone"},
		{"why widget/fine --fix", 1, "nothing to finish"},
		{"why widget/orders --force", 1, "--force needs --fix"},
		{"why widget/none", 1, `not found in namespace "` + shop},
		{"why wodget/orders", 1, `no resource type "wodget"`},
		{"why widget", 1, "KIND/NAME"},
		{"why widget/elsewhere/orders", 1, "is not in namespace"},
		{"why widget/orders -o wide", 1, "use one of json, yaml"},
		{"why widget/orders --operator deployment/x", 1, "NAMESPACE/NAME"},
	} {
		r := belay(e, append(strings.Fields(c.args), "-n", shop)...)
		e.Expect(r.stdout+r.stderr).To(ContainSubstring(c.output), c.args)
		e.Expect(r.code).To(Equal(c.code), c.args)
	}
	e.Expect(belay(e, "__complete", "why", "widg").stdout).To(HavePrefix("widgets.example.com/\n"))
	e.Expect(belay(e, "__complete", "why", "-n", shop, "widget/o").stdout).To(HavePrefix("widget/orders\n"))
}

func apiServiceUnavailable(e *harness.Env) {
	shop := e.Namespace()
	apply(e, fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.usage.test}, spec: {group: usage.test, version: v1,
  groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: %s, name: server}}}`, deadService(e)))
	e.Delete(shop)

	x, text := explained(e, "APIServiceUnavailable > NoEndpoints > ScaledToZero", "ns/"+shop.Name)
	e.Expect(text).To(MatchRegexp(`(?s)APIService/v1.usage.test.*Service/\S+/server has no ready endpoint`))
	e.Expect(x.BlindSpots).To(ConsistOf(HaveField("What", ContainSubstring("usage.test/v1"))))
	// The user leaves its server scaled to zero, and confirms that it is gone for good.
	fixed(e, "n\ny\n", "ns/"+shop.Name)
}

func conversionWebhookDead(e *harness.Env) {
	kind, shop, other := e.NewKind("Cache", false), e.Namespace().Name, e.Namespace()
	e.Install(kind)
	e.Create(kind.New(other.Name, "pages"))
	cache := harness.Finalized(kind.New(shop, "sessions"), backup)
	e.Create(cache)
	e.Delete(cache)
	crd, home := kind.CRD(), deadService(e)
	e.Change(crd, func() {
		next := crd.Spec.Versions[0]
		next.Name, next.Storage = "v2", false
		crd.Spec.Versions = append(crd.Spec.Versions, next)
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: home, Name: "server"}},
		}}
	})

	x, _ := explained(e, "ConversionWebhookDown > NoEndpoints > ScaledToZero", "cache/sessions", "-n", shop)
	e.Expect(belay(e, "why", "-n", shop, "--older-than=0").stdout).To(ContainSubstring("sessions"))
	e.Delete(other)
	explained(e, "ConversionWebhookDown > NoEndpoints > ScaledToZero", "ns/"+other.Name)
	paste(e, x.fixWith(e, `"None"`).Commands)
	e.Eventually(func() []string { return chains(report[explanation](e, "why", "cache/sessions", "-n", shop).Findings) }).
		ShouldNot(ContainElement(HavePrefix("Conversion")))
	paste(e, x.fixWith(e, backup).Commands)
	e.Gone(cache)
}
