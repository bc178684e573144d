package cases

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// The files are applied as shipped, and Belay has no other right to write. So they need a plane of their own.
func TestHelmUninstallsUnderTheShippedFiles(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	e.Must(e.Cluster.InstallCRDs(e.Ctx, helmReleaseKind.CRD()))
	applyAsShipped(e, "teardown-helm", "teardown-rbac", "protect-labelled")
	// Each case runs Helm several times, and a small machine bears only a few at once.
	turns := make(chan struct{}, 8)
	for name, play := range map[string]func(*harness.Env, programs.Program){
		"a user's object of the chart's CRD is not finalized": usersObjectKeepsWhatItManages,
		"what is applied or installed again stays":            whatComesBackStays,
		"a refused delete is not made with Belay's rights":    refusedDeletesStayRefused,
		"the namespace can be deleted right afterwards":       namespaceGoesAfterTheUninstall,
		"an operator's NetworkPolicy and PriorityClass stay":  supportOutlastsTheDependents,
		"an operator that a custom resource owns stays":       ownedOperatorOutlastsItsResource,
		"a record in another namespace is found":              recordIsFoundWhereFluxStoresIt,
		"a release in kube-system is like any other":          releaseInKubeSystemWaits,
		"terminating objects outside the release are awaited": terminatingOutsidersAreAwaited,
		"a pre-delete hook can delete the operator":           hookDeletesTheOperator,
		"nothing waits where that can't help":                 nothingWaitsInVain,
		"another user's delete doesn't wait":                  anotherUsersDeletePasses,
		"an interrupted or doubled uninstall loses nothing":   interruptedUninstallFinishes,
		"a refusal is whole, and one command overrides it":    refusalIsWhole,
	} {
		for version, program := range helms {
			e.Run(version+" "+name, func(e *harness.Env) {
				turns <- struct{}{}
				defer func() { <-turns }()
				play(e, program)
			})
		}
	}
}

func applyAsShipped(e *harness.Env, files ...string) {
	e.T.Helper()
	for _, file := range files {
		for _, obj := range decodeManifest(e.T, readyMadeText(e.T, file)) {
			e.Must(e.Client.Create(e.Ctx, obj))
			if cluster.IsPolicy(obj) {
				e.Ready(obj)
			}
		}
	}
}

// A GitOps controller that ran on while its CRD went would prune all that its users' objects manage.
func usersObjectKeepsWhatItManages(e *harness.Env, program programs.Program) {
	kind := e.NewKind("Bundle", false)
	r := installOperator(e, program, kind, helm.Definition(kind))
	close(r.done)
	e.Eventually(func() error { return e.Client.Create(e.Ctx, r.resource) }).Should(Succeed())
	r.finalized()
	e.Eventually(func() (string, error) { return beginningOfUninstall(r) }).Should(ContainSubstring("has the operator of 1 live object outside it (the first: Bundle."))

	e.Expect(r.uninstall()).To(And(ContainSubstring("outside it"), Not(ContainSubstring("waited"))))
	expectGoneAlready(e, r.Parts()...)
	e.Consistently(e.Live(r.resource)).Should(harness.HaveFinalizer(operators.Finalizer), "the clean-up never runs, as without Belay")
	e.RemoveFinalizer(r.resource, operators.Finalizer)
}

// beginningOfUninstall returns the warnings of a dry run of the write with which Helm begins an uninstall.
func beginningOfUninstall(r installed) (warnings string, err error) {
	record := recordOf(r.Release).(*corev1.Secret)
	r.Refresh(record)
	r.Must(helm.MarkUninstalling(record))
	return strings.Join(r.Warnings(func(ctx context.Context) { err = r.Client.Update(ctx, record, client.DryRunAll) }), "\n"), err
}

func whatComesBackStays(e *harness.Env, program programs.Program) {
	extra := "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: extra}, " +
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}, subjects: [{kind: ServiceAccount, name: operator}]}"
	r := installDatabase(e, program, extra)
	close(r.done)
	e.Expect(r.uninstall()).To(ContainSubstring("for Database/orders"))
	expectGoneAlready(e, append(r.Parts(), r.resource, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: r.Release.Namespace, Name: "extra"}})...)

	// A Deployment's selector can't change, so this works only if the old one has gone.
	e.Must(r.Release.Install(e.Ctx, strings.ReplaceAll(helm.Operator(cluster.Database), "app: operator", "app: renamed")))
	r.uninstall()
	e.Must(r.Release.Kubectl(e.Ctx, helm.Operator(cluster.Database), "apply", "-f", "-"))
	e.Stays(r.Parts()...)
}

func refusedDeletesStayRefused(e *harness.Env, program programs.Program) {
	const guarded = "labels: {guarded: 'true'}"
	r := installDatabase(e, program, manifestOf("Secret", "guarded", guarded), strings.Replace(finalizedManifest(cluster.Database, "guarded", ""), "finalizers", guarded+", finalizers", 1))
	secret, database := harness.Secret(r.Release.Namespace, "guarded"), cluster.Database.New(r.Release.Namespace, "guarded")
	named := metav1.ObjectMeta{Name: e.ID}
	e.Create(&admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: named, Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionregistrationv1.MatchResources{
			NamespaceSelector: e.Selector(), ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"guarded": "true"}},
			ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{RuleWithOperations: admissionregistrationv1.RuleWithOperations{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Delete},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"secrets", "databases"}},
			}}},
		},
		Validations: []admissionregistrationv1.Validation{{Expression: `request.userInfo.username.startsWith("system:serviceaccount:")`, Message: "not by people"}},
	}}, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named, Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: named.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
	}})
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, secret, client.DryRunAll) }).Should(MatchError(ContainSubstring("not by people")))

	close(r.done)
	out, err := r.Release.Run(e.Ctx, "uninstall")
	e.Expect(err).To(HaveOccurred())
	e.Expect(out).To(ContainSubstring("not by people"))
	expectGoneAlready(e, append(r.Parts(), r.resource)...)
	e.Stays(secret, database)
	e.Expect(e.Ask("why", "secret/guarded", "-n", r.Release.Namespace)).To(And(ContainSubstring("has begun, and not finished"), ContainSubstring("helm uninstall db")))
}

func namespaceGoesAfterTheUninstall(e *harness.Env, program programs.Program) {
	r := installDatabase(e, program)
	r.finish(r.beginUninstall())
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Release.Namespace}}
	e.Delete(namespace)
	e.Gone(namespace)
}

// The operator is in another release, so that only these two objects can make Helm wait.
func supportOutlastsTheDependents(e *harness.Env, program programs.Program) {
	priority := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: e.ID}}
	operator := newRelease(e, program)
	network := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: operator.Namespace, Name: "egress"}}
	isolation, class := operator, operator
	isolation.Name, class.Name = "isolation", "class"
	e.Must(isolation.Install(e.Ctx, ordersManifest, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: egress}, spec: {podSelector: {matchLabels: {app: operator}}}}"))
	e.Must(class.Install(e.Ctx, helm.Resource(cluster.Database, "stock"), "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: "+e.ID+"}, value: 1}"))
	e.Must(operator.Install(e.Ctx, strings.Replace(helm.Operator(cluster.Database), "serviceAccountName:", "priorityClassName: "+e.ID+"\n      serviceAccountName:", 1)))
	r, stock := runOperator(e, operator, cluster.Database).finalized(), cluster.Database.New(operator.Namespace, "stock")
	e.Eventually(e.Live(stock)).Should(harness.HaveFinalizer(operators.Finalizer))

	first, second := isolation.Start(e.Ctx, "uninstall"), class.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(r.resource)).Should(harness.BeTerminating())
	e.Eventually(e.Live(stock)).Should(harness.BeTerminating())
	e.Stays(network, priority)
	close(r.done)
	e.Expect(first.Wait()).To(ContainSubstring("Database/orders"))
	e.Expect(second.Wait()).To(ContainSubstring("Database/stock"))
	expectGoneAlready(e, network, priority, r.resource, stock)
}

// Helm deletes custom kinds by the alphabet, so the owner would go first.
func ownedOperatorOutlastsItsResource(e *harness.Env, program programs.Program) {
	release := newRelease(e, program)
	broker := cluster.Database.New(release.Namespace, "broker")
	e.Must(release.Install(e.Ctx, helm.Resource(cluster.Database, "broker"), helm.Resource(cluster.Widget, "orders")))
	e.Refresh(broker)
	for _, part := range decodeManifest(e.T, helm.Operator(cluster.Widget)) {
		part.SetNamespace(release.Namespace)
		part.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(broker, cluster.Database.GVK())})
		e.Create(part)
	}
	r := runOperator(e, release, cluster.Widget).finalized()

	command := r.beginUninstall()
	e.Expect(e.Live(broker)()).NotTo(harness.BeTerminating())
	r.finish(command)
}

// Flux stores the record beside its HelmRelease, or where that says, and labels the objects with the HelmRelease.
func recordIsFoundWhereFluxStoresIt(e *harness.Env, program programs.Program) {
	release, storage := newRelease(e, program), e.Namespace().Name
	driver := withSpec(e, helmReleaseKind.New(e.Namespace().Name, "db"), "{storageNamespace: "+storage+"}")
	e.Create(driver)
	located := fmt.Sprintf("metadata: {namespace: %s, labels: {helm.toolkit.fluxcd.io/name: db, helm.toolkit.fluxcd.io/namespace: %s}, name:", release.Namespace, driver.GetNamespace())
	e.Must(release.Install(e.Ctx, strings.ReplaceAll(helm.Operator(cluster.Database)+"\n---\n"+ordersManifest, "metadata: {name:", located)))
	r := runOperator(e, release, cluster.Database).finalized()
	record := recordOf(release).(*corev1.Secret)
	e.Refresh(record)
	e.Delete(record)
	e.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: storage, Name: record.Name, Labels: record.Labels}, Type: record.Type, Data: record.Data})

	release.Namespace = storage
	command := release.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(r.resource)).Should(harness.BeTerminating())
	e.Stays(r.Parts()...)
	r.finish(command)
}

// This release also stores its records in ConfigMaps.
func releaseInKubeSystemWaits(e *harness.Env, program programs.Program) {
	kind := e.NewKind("Balancer", false)
	e.Install(kind)
	release := helm.Release{Cluster: e.Cluster, Program: program, Namespace: metav1.NamespaceSystem, Name: e.ID, Admin: e.ID, Driver: "configmap"}
	deployment, dependent := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: e.ID}}, kind.New(release.Namespace, "front")
	e.Must(release.Install(e.Ctx, helm.NamedOperator(e.ID, kind), finalizedManifest(kind, "front", "")))

	command := release.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(deployment)
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Expect(command.Wait()).To(ContainSubstring("Balancer/front"))
	expectGoneAlready(e, deployment)
}

func terminatingOutsidersAreAwaited(e *harness.Env, program programs.Program) {
	r := installOperator(e, program, cluster.Database)
	live := cluster.Database.New(r.Release.Namespace, "live")
	e.Create(r.resource, live)
	e.Eventually(e.Live(live)).Should(harness.HaveFinalizer(operators.Finalizer))
	e.Delete(r.finalized().resource)

	command := r.beginUninstall()
	e.Eventually(e.Live(recordOf(r.Release))).Should(HaveField("Labels", HaveKeyWithValue("status", "uninstalling")))
	e.Stays(r.Parts()...)
	e.Expect(r.finish(command)).To(And(ContainSubstring("1 finalized object that its manifest doesn't list"), Not(ContainSubstring("Database/orders"))))
	e.Expect(e.Live(live)()).NotTo(harness.BeTerminating())
}

const hookManifest = "{apiVersion: v1, kind: Pod, metadata: {name: hook, annotations: {helm.sh/hook: pre-delete}}, " +
	"spec: {restartPolicy: Never, containers: [{name: main, image: localhost/none}]}}"

// playHook does what the hook's Pod would, since there is no node to run it.
func playHook(r installed, work func()) {
	hook := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Release.Namespace, Name: "hook"}}
	r.Eventually(func() error { return r.Client.Get(r.Ctx, client.ObjectKeyFromObject(hook), hook) }).Should(Succeed())
	work()
	hook.Status.Phase = corev1.PodSucceeded
	r.Must(r.Client.Status().Update(r.Ctx, hook))
}

func hookDeletesTheOperator(e *harness.Env, program programs.Program) {
	r := installDatabase(e, program, hookManifest)
	// A hook that runs under the same name as Helm is the hardest to tell from it.
	config := rest.CopyConfig(e.Cluster.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: r.Admin, Groups: []string{"system:masters"}}
	as, err := cluster.ForConfig(config)
	e.Must(err)

	command := r.Start(e.Ctx, "uninstall")
	playHook(r, func() {
		e.Must(as.Client.Delete(e.Ctx, r.Parts()[0]))
		expectGoneAlready(e, r.Parts()[0])
		e.Expect(e.Live(r.resource)()).NotTo(harness.BeTerminating())
	})
	e.Expect(command.Wait()).NotTo(ContainSubstring("timed out"))
	expectGoneAlready(e, r.Parts()...)
}

func nothingWaitsInVain(e *harness.Env, program programs.Program) {
	// The finalizer is that of an operator elsewhere, and waits for the release's Pods.
	elsewhere := installOperator(e, program, cluster.Widget)
	app := elsewhere.Release
	app.Name = "app"
	e.Must(app.Install(e.Ctx, helm.NamedOperator("app", cluster.Gadget), finalizedManifest(cluster.Widget, "volume", "")))
	e.Expect(app.Run(e.Ctx, "uninstall")).NotTo(ContainSubstring("belay"))

	skipped := installOperator(e, program, cluster.Database, strings.Replace(ordersManifest, "name: orders", "name: orders, annotations: {helm.sh/resource-policy: delete}", 1)).finalized()
	e.Expect(skipped.uninstall()).NotTo(ContainSubstring("waited"))
	e.Expect(e.Live(skipped.resource)()).NotTo(harness.BeTerminating())

	stopped := installDatabase(e, program)
	deployment := stopped.Parts()[0].(*appsv1.Deployment)
	e.Change(deployment, func() { deployment.Spec.Replicas = new(int32(0)) })
	e.Expect(stopped.uninstall()).NotTo(ContainSubstring("timed out"))
}

// A tenant can write a record by hand, or copy all that Belay has noted on a real one.
func anotherUsersDeletePasses(e *harness.Env, program programs.Program) {
	r := installDatabase(e, program)
	tenant, _ := e.Account(r.Release.Namespace, r.Release.Namespace, cluster.Rule("", "secrets", "get", "update"))
	record := recordOf(r.Release).(*corev1.Secret)
	e.Must(tenant.Change(e.Ctx, record, func() { e.Must(helm.MarkUninstalling(record)) }))
	note := record.Annotations[v1alpha1.AnnotationUninstall]
	e.Expect(note).To(ContainSubstring("system:serviceaccount:"))
	binding, role := r.Parts()[3], r.Parts()[2]
	e.Delete(binding)

	e.Must(tenant.Change(e.Ctx, record, func() {
		record.Annotations[v1alpha1.AnnotationUninstall] = strings.Replace(note, `"users":[`, `"users":["`+r.Admin+`",`, 1)
	}))
	e.Must(r.Release.Kubectl(e.Ctx, "", "delete", "role/operator", "--as", r.Admin, "--as-group", "system:masters"))
	expectGoneAlready(e, binding, role)
	e.Stays(r.resource)

	e.Expect(e.Warnings(func(ctx context.Context) {
		e.Must(tenant.Change(ctx, record, func() { record.Data = map[string][]byte{"release": []byte("damaged")} }))
	})).To(ContainElement(ContainSubstring("can't be read")))
	e.Must(r.Release.Kubectl(e.Ctx, "", "delete", "deployment/operator", "--as", r.Admin, "--as-group", "system:masters"))
	e.Expect(e.Live(r.resource)()).NotTo(harness.BeTerminating())
}

func interruptedUninstallFinishes(e *harness.Env, program programs.Program) {
	r := installDatabase(e, program)
	ctx, interrupt := context.WithCancel(e.Ctx)
	defer interrupt()
	interrupted := r.Start(ctx, "uninstall")
	e.Eventually(e.Live(r.resource)).Should(harness.BeTerminating())
	interrupt()
	_, err := interrupted.Wait()
	e.Expect(err).To(HaveOccurred())

	e.Expect(e.Ask("why", "database/orders", "-n", r.Release.Namespace)).To(ContainSubstring("Helm waits"))

	colleague := r.Release
	colleague.Admin += "-colleague"
	first, second := r.Start(e.Ctx, "uninstall"), colleague.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(recordOf(r.Release))).Should(HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationUninstall, ContainSubstring(colleague.Admin))))
	e.Stays(r.Parts()...)
	close(r.done)
	// One of the two may find that the other has removed the record.
	_, firstErr := first.Wait()
	_, secondErr := second.Wait()
	e.Expect([]error{firstErr, secondErr}).To(ContainElement(BeNil()))
	expectGoneAlready(e, append(r.Parts(), r.resource, recordOf(r.Release))...)
}

func refusalIsWhole(e *harness.Env, program programs.Program) {
	const protected = "labels: {belay.dev/protect: 'true'}"
	chart := []string{manifestOf("Secret", "data", protected), manifestOf("ConfigMap", "settings", protected), hookManifest}
	r := installDatabase(e, program, chart...)
	close(r.done)
	all := append(r.Parts(), r.resource, harness.Secret(r.Release.Namespace, "data"), harness.ConfigMap(r.Release.Namespace, "settings"))
	record := recordOf(r.Release).(*corev1.Secret)
	e.Refresh(record)
	labels, data := maps.Clone(record.Labels), string(record.Data["release"])

	var out string
	for _, flags := range [][]string{nil, {"--no-hooks"}} {
		var err error
		out, err = r.Release.Run(e.Ctx, "uninstall", flags...)
		e.Expect(err).To(HaveOccurred())
		e.Expect(out).To(MatchRegexp(`is refused: \S+ is protected by ProtectionPolicy labelled`))
	}
	e.Stays(all...)
	expectGoneAlready(e, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Release.Namespace, Name: "hook"}})
	e.Refresh(record)
	e.Expect(record.Labels).To(Equal(labels))
	e.Expect(string(record.Data["release"])).To(Equal(data))
	e.Must(r.Upgrade(e.Ctx, append(chart, helm.Operator(cluster.Database), ordersManifest)...))

	e.Must(r.Override(e.Ctx, out))
	command := r.Start(e.Ctx, "uninstall")
	playHook(r, func() {})
	e.Expect(command.Wait()).To(ContainSubstring("for Database/orders"))
	expectGoneAlready(e, all...)
}
