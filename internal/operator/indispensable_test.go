package operator

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"belay.dev/belay/policy/graph"
)

func TestWhatAnUpgradeOrAChangeOfRolesMayRemove(t *testing.T) {
	now, widgets := time.Now(), rule("example.com", "widgets", reconcile)
	role := func(binding string, rules ...rbacv1.PolicyRule) []runtime.Object {
		name := named(binding).Name
		return objects(&rbacv1.ClusterRole{ObjectMeta: named(name), Rules: rules}, bind(binding, name, accountSubject("tools/db")))
	}
	leases := role("tools/leases", rule("coordination.k8s.io", "leases", "update"))
	impersonate := rule("", "serviceaccounts", "impersonate")
	toolkit := role("toolkit", rule("kustomize.toolkit.fluxcd.io", "*", "*"), rule("", "configmaps", "*"))
	for name, c := range map[string]struct {
		world    world
		upgraded time.Duration
		// restarted makes that change one that leaves the containers alone.
		restarted bool
		flag      string
		// gitOps makes the objects Kustomizations.
		gitOps bool
		// want has the names of the bindings and Services.
		want        []string
		clusterWide bool
	}{
		"as installed":                    {world: world{role("main", widgets), leases}, want: []string{"main", "leases", "metrics"}, clusterWide: true},
		"just upgraded":                   {world: world{role("main", widgets), leases}, upgraded: time.Minute, want: []string{"main"}, clusterWide: true},
		"upgraded long ago":               {world: world{role("main", widgets), leases}, upgraded: time.Hour, want: []string{"main", "leases", "metrics"}, clusterWide: true},
		"a new role has fewer rights":     {world: world{role("old", everything), role("new", widgets)}, want: []string{"metrics"}, clusterWide: true},
		"a new role only reads":           {world: world{role("old", widgets), role("new", rule("example.com", "widgets", readOnly))}, want: []string{"old", "metrics"}, clusterWide: true},
		"narrowed to the namespace":       {world: world{role("old", widgets), role("shop/new", widgets)}, want: []string{"metrics"}, clusterWide: true},
		"a namespace without its objects": {world: world{role("shop/here", widgets), role("blog/there", widgets)}, want: []string{"here", "metrics"}},

		"just restarted":                      {world: world{role("main", widgets), leases}, upgraded: time.Minute, restarted: true, want: []string{"main", "leases", "metrics"}, clusterWide: true},
		"upgraded, and still elects a leader": {world: world{role("main", widgets), leases}, upgraded: time.Minute, flag: "--leader-elect", want: []string{"main", "leases"}, clusterWide: true},
		"upgraded, and no longer does":        {world: world{role("main", widgets), leases}, upgraded: time.Minute, flag: "--leader-elect=false", want: []string{"main"}, clusterWide: true},
		"its role for the election is renamed": {world: world{role("main", widgets), leases, role("tools/election", rule("coordination.k8s.io", "leases", "*"))},
			upgraded: time.Minute, flag: "--leader-elect", want: []string{"main"}, clusterWide: true},

		"it prunes as admin":                   {gitOps: true, world: world{toolkit, role("admin-all", everything)}, want: []string{"admin-all", "metrics"}, clusterWide: true},
		"it does so just after an upgrade":     {gitOps: true, world: world{toolkit, role("admin-all", everything)}, upgraded: time.Minute, want: []string{"admin-all"}, clusterWide: true},
		"it prunes as another account":         {gitOps: true, world: world{toolkit, role("as", impersonate)}, upgraded: time.Minute, want: []string{"toolkit", "as"}, clusterWide: true},
		"it changes from the one to the other": {gitOps: true, world: world{toolkit, role("admin-all", everything), role("as", impersonate)}, upgraded: time.Minute, clusterWide: true},
		"it is narrowed to what it manages":    {gitOps: true, world: world{toolkit, role("admin-all", everything), role("blog/there", everything)}, want: []string{"metrics"}, clusterWide: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, d := NewWithT(t), deployment("tools/db", "db", "main a")
			d.Spec.Template.Labels = map[string]string{"app": "db"}
			d.Spec.Template.Spec.Containers[0].Args = []string{c.flag}
			if c.upgraded > 0 {
				fields := metav1.NewFieldsV1(`{"f:spec":{"f:template":{"f:spec":{"f:containers":{}}}}}`)
				if c.restarted {
					fields = metav1.NewFieldsV1(`{"f:spec":{"f:template":{"f:metadata":{"f:annotations":{}}}}}`)
				}
				d.Generation, d.ManagedFields = 2, []metav1.ManagedFieldsEntry{{Time: &metav1.Time{Time: now.Add(-c.upgraded)}, FieldsV1: fields}}
			}
			source := clusterOf(append(world{objects(d,
				&corev1.Service{ObjectMeta: named("tools/metrics"), Spec: corev1.ServiceSpec{Selector: d.Spec.Template.Labels}},
				&networkingv1.NetworkPolicy{ObjectMeta: named("tools/all")},
			)}, c.world...)...)
			f, workload := NewFinder(t.Context(), source), source.records[0].Object
			cohorts := []graph.Finalized{{Cohort: graph.Cohort{Kind: inShop("Widget.example.com").Kind, Namespace: "shop"}}}
			if c.gitOps {
				cohorts[0].Kind, cohorts[0].Finalizer = inShop("Kustomization.kustomize.toolkit.fluxcd.io").Kind, "finalizers.fluxcd.io"
			}

			kept, err := f.indispensable(workload, cohorts, nil, now)
			g.Expect(err).NotTo(HaveOccurred())
			var names []string
			for _, o := range kept {
				names = append(names, o.Name)
			}
			slices.Sort(names)
			g.Expect(slices.Compact(names)).To(ConsistOf(append(c.want, "db")))
			g.Expect(f.Describe(workload, cohorts)).To(HaveField("ClusterWide", c.clusterWide))
		})
	}
}
