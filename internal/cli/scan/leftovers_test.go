package scan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/cli/scan"
	"belay.dev/belay/internal/cli/snapshot/snapshottest"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/helm/helmtest"
	"belay.dev/belay/internal/kube/kubetest"
)

var object, setBy = kubetest.Manifest, kubetest.SetBy

func run(t *testing.T, request scan.Request, cluster ...string) *scan.Report {
	t.Helper()
	report, err := scan.Run(t.Context(), kubetest.Reader(t, cluster...), request)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	if request.Ignore == nil {
		again, err := scan.Run(t.Context(), snapshottest.Reader(t, cluster...), request)
		NewWithT(t).Expect(kubetest.JSON(t, again.Findings), err).To(Equal(kubetest.JSON(t, report.Findings)), "from a snapshot")
	}
	return report
}

// found writes each finding as its cause, a ? for a guess, and the names of its objects.
func found(report *scan.Report) (lines []string) {
	for _, f := range report.Findings {
		line := f.Cause
		if !f.Confirmed {
			line += "?"
		}
		for _, o := range f.Objects {
			line += " " + o.Name
		}
		lines = append(lines, line)
	}
	return lines
}

// installed is an object of Helm release shop/db.
func installed(name, labels string) string {
	return object(name, `labels: {app.kubernetes.io/managed-by: Helm, `+labels+`},
		annotations: {meta.helm.sh/release-name: db, meta.helm.sh/release-namespace: shop}, `+setBy("helm", "metadata", "annotations", helm.AnnotationRelease), "")
}

func binding(name, role, account string) string {
	return object("rbac.authorization.k8s.io/v1 ClusterRoleBinding "+name, "",
		fmt.Sprintf("roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, namespace: tools, name: %s}]", role, account))
}

func TestWhatWasLeftBehind(t *testing.T) {
	db := helm.Name{Namespace: "shop", Name: "db"}
	settings := installed("v1 ConfigMap shop/settings", "")
	const fluxLabels = "helm.toolkit.fluxcd.io/name: db, helm.toolkit.fluxcd.io/namespace: flux"
	hook := func(labels string) string {
		return object("batch/v1 Job shop/migrate", "labels: {"+labels+"}, annotations: {helm.sh/hook: pre-install}, "+setBy("helm", "metadata", "annotations", helm.AnnotationHook), "")
	}
	const hookManifest = "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}}"
	tracked := func(id, more string) string {
		return object("v1 Service shop/web", fmt.Sprintf("annotations: {argocd.argoproj.io/tracking-id: %q, %s}", id, more), "")
	}
	application := func(name string) string { return object("argoproj.io/v1alpha1 Application argocd/"+name, "", "") }
	volume := func(policy, phase, annotations string) string {
		return object("v1 PersistentVolume disk", "annotations: {"+annotations+"}",
			fmt.Sprintf("spec: {persistentVolumeReclaimPolicy: %s, claimRef: {namespace: shop, name: data}}, status: {phase: %s}", policy, phase))
	}
	role := func(name, labels, resources string) string {
		return object("rbac.authorization.k8s.io/v1 ClusterRole "+name, "labels: {"+labels+"}", "rules: [{apiGroups: [queues.test], verbs: [get, update], resources: ["+resources+"]}]")
	}
	for name, c := range map[string]struct{ cluster, want []string }{
		"an installed release":               {cluster: []string{settings, helmtest.Record{Name: db, Status: helm.Deployed}.YAML()}},
		"an uninstalled release":             {[]string{settings, helmtest.Record{Name: db, Status: helm.Uninstalled}.YAML()}, []string{"HelmReleaseGone settings"}},
		"a release whose namespace has gone": {[]string{installed("rbac.authorization.k8s.io/v1 ClusterRole reader", "")}, []string{"HelmReleaseGone reader"}},
		"no record is only a guess":          {[]string{settings}, []string{"HelmReleaseGone? settings"}},
		"a release under the SQL driver":     {cluster: []string{settings, installed("apps/v1 Deployment shop/db", "")}},
		"a release that is stored elsewhere": {cluster: []string{settings, helmtest.Record{Name: db, StoredIn: "flux", Status: helm.Deployed}.YAML()}},
		"a namesake in another namespace": {
			[]string{settings, helmtest.Record{Name: db, Status: helm.Uninstalled}.YAML(), helmtest.Record{Name: helm.Name{Namespace: "blog", Name: "db"}, Status: helm.Deployed}.YAML()},
			[]string{"HelmReleaseGone settings"},
		},
		"a Flux release": {cluster: []string{installed("v1 ConfigMap shop/settings", fluxLabels), object("helm.toolkit.fluxcd.io/v2 HelmRelease flux/db", "", "")}},

		"a hook in the history":                  {[]string{hook(""), helmtest.Record{Name: db, Status: helm.Uninstalled, Hook: hookManifest}.YAML()}, []string{"HelmReleaseGone migrate"}},
		"a hook with no record":                  {[]string{hook("app.kubernetes.io/instance: db")}, []string{"HelmReleaseGone? migrate"}},
		"a hook that an installed release lists": {cluster: []string{hook("release: other"), helmtest.Record{Name: db, Status: helm.Deployed, Hook: hookManifest}.YAML()}},
		"a hook of an earlier revision":          {cluster: []string{hook("release: db"), helmtest.Record{Name: db, Status: helm.Deployed}.YAML()}},
		"a hook of a rendered chart":             {cluster: []string{object("batch/v1 Job shop/migrate", "annotations: {helm.sh/hook: pre-install}", "")}},

		"an Application that has gone":      {[]string{tracked("shop:/Service:shop/web", ""), application("blog")}, []string{"GitOpsSourceGone? web"}},
		"an Application that exists":        {cluster: []string{tracked("shop:/Service:shop/web", ""), application("shop")}},
		"an Application in another cluster": {cluster: []string{tracked("shop:/Service:shop/web", "")}},
		"a copied tracking mark":            {cluster: []string{tracked("shop:apps/Deployment:shop/web", ""), application("blog")}},
		"an object that Argo CD must leave": {cluster: []string{tracked("shop:/Service:shop/web", "argocd.argoproj.io/sync-options: Delete=false"), application("blog")}},
		"a Kustomization that has gone": {[]string{
			object("v1 Service shop/web", "labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux}, "+
				setBy("kustomize-controller", "metadata", "labels", "kustomize.toolkit.fluxcd.io/name"), ""),
			object("kustomize.toolkit.fluxcd.io/v1 Kustomization flux/blog", "", ""),
		}, []string{"GitOpsSourceGone? web"}},

		"a Released volume":              {[]string{volume("Retain", "Released", "")}, []string{"VolumeReleased disk"}},
		"a bound volume":                 {cluster: []string{volume("Retain", "Bound", "")}},
		"a volume that is being wiped":   {cluster: []string{volume("Delete", "Released", "")}},
		"a volume that can be restored":  {cluster: []string{volume("Retain", "Released", "recovery.belay.dev/record: x"), object("belay.dev/v1alpha1 RecoveryPolicy volumes", "", "")}},
		"a volume whose policy has gone": {[]string{volume("Retain", "Released", "recovery.belay.dev/record: x")}, []string{"VolumeReleased disk"}},

		"the role of an account that has gone": {
			[]string{role("queues", "", "queues"), binding("queues", "queues", "departed")}, []string{"RoleWithoutOperator? queues", "SubjectsGone queues"},
		},
		"an operator's role that nobody holds": {[]string{role("queues", "", "queues/status")}, []string{"RoleWithoutOperator? queues"}},
		"a role for people":                    {cluster: []string{role("queue-editor", "", "queues")}},
		"a role that its operator hands on": {cluster: []string{
			role("part", "", "queues/status"), role("main", "", "queues/finalizers"), binding("main", "main", "operator"), object("v1 ServiceAccount tools/operator", "", ""),
		}},
		"a role that is gathered": {cluster: []string{
			role("queues", "gather: 'true'", "queues/status"),
			object("rbac.authorization.k8s.io/v1 ClusterRole all", "", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {gather: 'true'}}]}"),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			report := run(t, scan.Request{}, c.cluster...)
			NewWithT(t).Expect(found(report)).To(Equal(c.want))
			NewWithT(t).Expect(report.BlindSpots).To(BeEmpty())
		})
	}
}

func TestAnUninstallThatHasNotFinishedIsListedWithWhatFinishesIt(t *testing.T) {
	const longAgo, again = "2020-01-01T00:00:00Z", "helm uninstall db -n shop"
	db, queue := helm.Name{Namespace: "shop", Name: "db"}, object("queues.test/v1 Queue jobs", "", "")
	for name, c := range map[string]struct {
		record          helmtest.Record
		others          []string
		found, commands string
	}{
		"long ago":                 {helmtest.Record{UninstallBegan: longAgo}, nil, "UninstallUnfinished", again},
		"Helm may still be at it":  {helmtest.Record{UninstallBegan: time.Now().Format(time.RFC3339)}, nil, "UninstallUnfinished?", again},
		"Flux stored it elsewhere": {helmtest.Record{UninstallBegan: longAgo, StoredIn: "flux"}, nil, "UninstallUnfinished", ""},
		"a finalized object is left": {
			helmtest.Record{UninstallBegan: longAgo, Manifest: queue}, []string{liveQueue, kubetest.Operator("tools/queue-operator", "queues.queues.test", 1)},
			"UninstallUnfinished", "belay delete --release db -n shop " + again,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.record.Name, c.record.Status = db, helm.Uninstalling
			report := run(t, scan.Request{}, append(c.others, c.record.YAML())...)
			last := len(report.Findings) - 1
			NewWithT(t).Expect(found(report)).To(ContainElement(c.found + " sh.helm.release.v1.db.v1"))
			NewWithT(t).Expect(fmt.Sprint(report.Findings[last].Fixes[0].Commands)).To(Equal("[" + c.commands + "]"))
			NewWithT(t).Expect(run(t, scan.Request{Namespace: "blog"}, c.record.YAML(), object("v1 Namespace blog", "", "")).Findings).To(BeEmpty())
		})
	}
}

func TestAProvisionedVolumeIsReclaimedAndNotDeleted(t *testing.T) {
	report := run(t, scan.Request{}, object("v1 PersistentVolume disk", "annotations: {pv.kubernetes.io/provisioned-by: disks.test}",
		"spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: shop, name: data}}, status: {phase: Released}"))
	NewWithT(t).Expect(fmt.Sprint(report.Findings[0].Fixes[0].Commands)).To(And(ContainSubstring(`"persistentVolumeReclaimPolicy":"Delete"`), Not(ContainSubstring("kubectl delete"))))
}

func TestANamespaceThatHasGoneIsScannedForWhatItLeft(t *testing.T) {
	report := run(t, scan.Request{Namespace: "shop"}, installed("rbac.authorization.k8s.io/v1 ClusterRole reader", ""), binding("unrelated", "view", "departed"))
	NewWithT(t).Expect(found(report)).To(ConsistOf("HelmReleaseGone reader"))
}

func TestAnIgnoredObjectIsNeitherReportedNorDeleted(t *testing.T) {
	g := NewWithT(t)
	exceptions, problems, err := scan.ReadExceptions("-", strings.NewReader(`
- {cause: SubjectsGone, object: clusterrolebinding/known-*, reason: a job comes back each night}
- {cause: VolumeReleased}
`))
	g.Expect(problems, err).To(BeEmpty())
	report := run(t, scan.Request{Ignore: exceptions}, binding("known-1", "view", "departed"), binding("new", "view", "departed"))
	g.Expect(found(report)).To(ConsistOf("SubjectsGone new"))
	g.Expect(fmt.Sprint(report.Findings[0].Fixes)).NotTo(ContainSubstring("known-1"))
	g.Expect(report.Ignored).To(ConsistOf(HaveField("Object.Name", "known-1")))
	g.Expect(report.UnusedIgnores).To(ConsistOf(And(HaveField("Line", 3), HaveField("Cause", "VolumeReleased"))))

	var failing scan.Sections
	g.Expect(failing.Set("will-hang, WouldStrand")).To(Succeed())
	g.Expect(report.Has(failing)).To(BeFalse())
	g.Expect(failing.Set("leftbehind")).To(Succeed())
	g.Expect(report.Has(failing)).To(BeTrue())
	g.Expect(failing.Set("Stuck")).NotTo(Succeed())
}

func TestABadExceptionIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"- cause: A\n- objects: a/b": `<stdin>:2: unknown field "objects"; did you mean "object"?`,
		"- reason: all":              "<stdin>:1: an entry needs a cause",
		"- object: web":              "<stdin>:1: write the object as",
		"cause: A":                   "<stdin>:1: not a list",
		"- Secret/a/b":               "<stdin>:1: an entry must be a map",
	} {
		_, problems, err := scan.ReadExceptions("-", strings.NewReader(text))
		NewWithT(t).Expect(fmt.Sprint(problems), err).To(ContainSubstring(want))
	}
}
