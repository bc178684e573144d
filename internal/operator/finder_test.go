package operator

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

const (
	reconcile = "get,list,watch,update,patch"
	readOnly  = "get,list,watch"
)

type world = [][]runtime.Object

type attributionCase struct {
	// kind is KIND.GROUP. The object is in the namespace shop.
	kind, finalizer, manager string
	world                    world
	observed                 Observations
	want                     graph.Attribution
	// suspects are names, in any order.
	suspects []string
	// unsure says that not even `belay why` names the first suspect.
	unsure bool
}

func inShop(kind string) *object.Object {
	return &object.Object{Ref: object.Ref{Kind: schema.ParseGroupKind(kind), Namespace: "shop", Name: "orders"}}
}

func (c attributionCase) check(t *testing.T) {
	// The order in which objects are listed must not matter.
	backwards := slices.Clone(c.world)
	slices.Reverse(backwards)
	for _, w := range []world{c.world, backwards} {
		g := NewWithT(t)
		source := clusterOf(w...)
		source.observed = c.observed
		answer, err := NewFinder(t.Context(), source).Identify(inShop(c.kind), c.finalizer, c.manager)
		g.Expect(err).NotTo(HaveOccurred())
		var names []string
		for _, s := range answer.Suspects {
			names = append(names, s.Ref().Name)
			g.Expect(s.Evidence).NotTo(BeEmpty())
		}
		g.Expect(names).To(ConsistOf(c.suspects))
		g.Expect(answer.Attribution).To(Equal(c.want))
		g.Expect(answer.Likely).To(Equal(len(names) > 0 && !c.unsure))
	}
}

func userSubject(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.UserKind, Name: name}
}

func TestWhoTheEvidencePointsTo(t *testing.T) {
	const kubebuilder = "manager controller /manager"
	change, read := rule("acid.example.com", "postgreses", reconcile), rule("acid.example.com", "postgreses", readOnly)
	status := rule("acid.example.com", "postgreses/status", "update")
	is := func(names ...string) []string { return names }
	for name, c := range map[string]attributionCase{
		"named as the field manager":    {manager: "backups", world: world{installed("tools/backups", "main a", "", change)}, want: graph.SingledOut, suspects: is("backups")},
		"its image is the program":      {manager: "backups", world: world{installed("tools/a", "main team/backups", "", change)}, want: graph.SingledOut, suspects: is("a")},
		"it has lost its rights":        {manager: "backups", world: world{installed("tools/backups", "main a", "")}, want: graph.Candidates, suspects: is("backups")},
		"only its role names the kind":  {manager: "manager", world: world{installed("tools/controller-manager", kubebuilder, "", change)}, want: graph.Candidates, suspects: is("controller-manager")},
		"it keeps the kind's status":    {manager: "manager", world: world{installed("tools/controller-manager", kubebuilder, "", change, status)}, want: graph.SingledOut, suspects: is("controller-manager")},
		"its role and its name agree":   {manager: "manager", world: world{installed("tools/postgres-operator", kubebuilder, "", change)}, want: graph.SingledOut, suspects: is("postgres-operator")},
		"it serves other namespaces":    {manager: "manager", world: world{installed("tools/postgres-operator", kubebuilder, "blog", change)}, want: graph.Candidates, suspects: is("postgres-operator")},
		"a role elsewhere, and no more": {manager: "manager", world: world{installed("ci/jenkins", "main a", "blog", change)}, want: graph.Candidates, suspects: is("jenkins"), unsure: true},
		"similar names, as admin":       {manager: "manager", world: world{installed("tools/postgres-operator", kubebuilder, "", everything)}, want: graph.Candidates, suspects: is("postgres-operator")},
		"similar names, and no rights":  {manager: "manager", world: world{installed("tools/postgres-operator", kubebuilder, "")}, want: graph.Candidates, suspects: is("postgres-operator"), unsure: true},
		"similar names, and only reads": {manager: "manager", world: world{installed("tools/postgres-exporter", kubebuilder, "", read)}, want: graph.Gone},
		"only a common program":         {manager: "manager", world: world{installed("tools/dns-operator", kubebuilder, "", everything)}, want: graph.Gone},
		"only a similar name":           {manager: "kubectl-create", world: world{installed("tools/postgres", "main a", "")}, want: graph.Gone},
		"another tenant's copy":         {manager: "backups", world: world{installed("blog/backups", "main a", "blog", change)}, want: graph.Gone},
		"this tenant's copy": {manager: "backups", want: graph.SingledOut, suspects: is("backups"),
			world: world{installed("blog/backups", "main a", "blog", change), installed("shop/backups", "main a", "shop", change)}},
		"two copies without rights": {manager: "backups", want: graph.Candidates, suspects: is("backups", "backups"), unsure: true,
			world: world{installed("a/backups", "main a", ""), installed("postgres/backups", "main a", "")}},
		"the locked-out one, not another writer": {manager: "backups", want: graph.Candidates, suspects: is("backups"),
			world: world{installed("ci/jenkins", "main a", "", change), installed("tools/backups", "main b", "")}},
		"its next version has another name and its own roles": {manager: "backups", want: graph.SingledOut, suspects: is("backups", "saver"),
			world: world{installed("tools/backups", "main a", "", change), installed("tools/saver", "main a", "", change)}},
		"two different programs share the account": {manager: "manager", want: graph.Candidates, suspects: is("east", "west"), unsure: true,
			world: world{granted(accountSubject("shop/both"), "shop", change), objects(deployment("shop/east", "both", "main a"), deployment("shop/west", "both", "main b"))}},
		"only its account is left": {manager: "backups", world: world{granted(accountSubject("tools/backups"), "", change)}, want: graph.Gone, suspects: is("backups")},
		"its old account is left beside a successor": {manager: "backups", want: graph.Candidates, suspects: is("backups", "postgres-operator"), unsure: true,
			world: world{granted(accountSubject("tools/backups"), "", change), installed("tools/postgres-operator", kubebuilder, "", change)}},
		"a third party's finalizer is not the kind's operator's": {finalizer: "snapshots.other.test/keep", manager: "manager", want: graph.Candidates, suspects: is("postgres-operator"),
			world: world{installed("tools/postgres-operator", kubebuilder, "", change, status)}},
		"a GitOps controller applied the finalizer": {manager: "kustomize-controller", want: graph.Gone,
			world: world{installed("flux-system/kustomize-controller", "manager fluxcd/kustomize-controller", "", everything)}},
		"an unknown applier is only a candidate": {manager: "shipit", world: world{installed("ci/shipit", "main a", "", everything)}, want: graph.Candidates, suspects: is("shipit")},
		"a UI alone is only a candidate":         {manager: "postgres-ui", world: world{installed("tools/postgres-ui", "main a", "", change)}, want: graph.Candidates, suspects: is("postgres-ui")},
		"Belay is nobody's operator": {manager: "belay", want: graph.Gone,
			world: world{installed("belay-system/belay", "belay belay", "", change, rule("belay.dev", "ownershippolicies/status", "patch"))}},
		"a person with a role is no operator": {manager: "backups", world: world{granted(userSubject("ann@example.com"), "", change)}, want: graph.Gone},
		"a User with a role":                  {manager: "cloud", world: world{granted(userSubject("provider"), "", change)}, want: graph.Outside, suspects: is("provider")},
		"an account of the control plane":     {manager: "manager", world: world{granted(accountSubject("kube-system/provider"), "", change)}, want: graph.Outside, suspects: is("provider")},
		"an add-on's account beside those": {manager: "manager", want: graph.Gone, suspects: is("provider"),
			world: world{labelled("app.kubernetes.io/name", "provider", granted(accountSubject("kube-system/provider"), "", change))}},
		"its image does another job":         {manager: "backups", world: world{installed("tools/backups-cert-controller", "main backups /backups certcontroller", "")}, want: graph.Gone},
		"only its webhook is left":           {manager: "backups", world: world{installed("tools/backups-webhook", "main backups", "")}, want: graph.Gone},
		"a longer name, and its rights lost": {manager: "backups", world: world{installed("tools/backups-prod", "main backups /backups run", "")}, want: graph.Candidates, suspects: is("backups-prod")},
		"a workload beats a User with a role": {manager: "backups", want: graph.SingledOut, suspects: is("backups"),
			world: world{granted(userSubject("ann"), "", change), installed("tools/backups", "main a", "", change)}},
		"rights by its namespace's group": {manager: "backups", want: graph.SingledOut, suspects: is("backups"),
			world: world{granted(rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:tools"}, "", change), objects(deployment("tools/backups", "", "main a"))}},
		"rights on other objects only": {manager: "backups", want: graph.Candidates, suspects: is("backups"),
			world: world{installed("tools/backups", "main a", "", rbacv1.PolicyRule{APIGroups: change.APIGroups, Resources: change.Resources, Verbs: change.Verbs, ResourceNames: is("other")})}},
	} {
		c.kind = "Postgres.acid.example.com"
		if c.finalizer == "" {
			c.finalizer = "example.com/backup"
		}
		t.Run(name, c.check)
	}
}

func TestFinalizersThatAnotherProgramSets(t *testing.T) {
	services, parcels, topics := rule("", "services,services/status", reconcile), rule("ship.test", "parcels", reconcile), rule("acme.test", "topics", reconcile)
	clusterOperator := installed("acme/acme-cluster-operator", "acme-cluster-operator acme/operator", "", topics)
	for name, c := range map[string]attributionCase{
		"a common field manager on a built-in kind": {
			kind: "Service", finalizer: "service.k8s.acme/resources", manager: "controller", want: graph.SingledOut, suspects: []string{"acme-gateway-controller"},
			world: world{installed("edge/acme-gateway-controller", "main a", "", services), installed("mesh/service-controller", "controller b", "", services)},
		},
		"a cloud's controller on the control plane": {
			kind: "Service", finalizer: "networking.acme/balancer", manager: "glbc", want: graph.Outside, suspects: []string{"system:controller:glbc"},
			world: world{granted(userSubject("system:controller:glbc"), "", services), granted(userSubject("ann"), "", services)},
		},
		"the control plane didn't set it": {
			kind: "Service", finalizer: "records.test/withdraw", manager: "departed", want: graph.Gone,
			world: world{granted(userSubject("system:cloud-controller-manager"), "", services)},
		},
		"a UI sets it for a controller": {
			kind: "Parcel.ship.test", finalizer: "ship.test/recall", manager: "ship-ui", want: graph.Candidates, suspects: []string{"ship-ui", "ship-parcel-controller"}, unsure: true,
			world: world{installed("ship/ship-ui", "main a", "", parcels), installed("ship/ship-parcel-controller", "main a", "", parcels)},
		},
		"a container of a workload that another operator starts": {
			kind: "Topic.acme.test", finalizer: "acme.test/topic-operator", manager: "acme-topic-operator", want: graph.SingledOut, suspects: []string{"c1-entity-operator"},
			world: world{clusterOperator, installed("shop/c1-entity-operator", "acme-topic-operator acme/operator;acme-user-operator acme/operator", "shop", topics)},
		},
		"that workload has gone": {
			kind: "Topic.acme.test", finalizer: "acme.test/topic-operator", manager: "acme-topic-operator", want: graph.Gone, world: world{clusterOperator},
		},
	} {
		t.Run(name, c.check)
	}
}

// The names, programs and rights are those that the projects' charts install.
func TestRealOperators(t *testing.T) {
	bindRoles := rule(rbacv1.GroupName, "roles,rolebindings", "create,get,update")
	scaled := rule("keda.sh", "scaledobjects,scaledobjects/finalizers,scaledobjects/status", reconcile)
	databases := rule("postgresql.cnpg.io", "databases,databases/status", reconcile)
	instance := &corev1.Pod{ObjectMeta: named("shop/db-1"), Spec: podsOf("db", "postgres cloudnative-pg/postgresql /controller/manager instance").Spec}
	instance.OwnerReferences = []metav1.OwnerReference{{APIVersion: "postgresql.cnpg.io/v1", Kind: "Cluster", Name: "db", Controller: new(true)}}
	topics := rule("kafka.strimzi.io", "kafkatopics,kafkatopics/status", reconcile)
	toolkit := rule("source.toolkit.fluxcd.io,kustomize.toolkit.fluxcd.io,helm.toolkit.fluxcd.io", "*", "*")
	strimzi := installed("kafka/strimzi-cluster-operator", "strimzi-cluster-operator strimzi/operator", "", topics, bindRoles)
	cnpg := installed("cnpg-system/cnpg-cloudnative-pg", "manager cloudnative-pg/cloudnative-pg /manager controller", "", databases, bindRoles, rule("", "pods,services", "*"))
	all := world{
		installed("keda/keda-operator", "keda-operator kedacore/keda /keda", "", scaled, rule("*", "*", "get")),
		objects(deployment("keda/keda-operator-metrics-apiserver", "keda-operator", "keda-operator-metrics-apiserver kedacore/keda-metrics-apiserver /keda-adapter")),
		installed("keda/keda-admission-webhooks", "keda-admission-webhooks kedacore/keda-admission-webhooks /keda-admission-webhooks", "", rule("keda.sh", "scaledobjects", readOnly)),

		cnpg,
		append(granted(accountSubject("shop/db"), "shop", databases), instance),

		installed("external-secrets/external-secrets", "external-secrets external-secrets/external-secrets", "", rule("external-secrets.io", "externalsecrets", reconcile)),
		installed("external-secrets/external-secrets-webhook", "webhook external-secrets/external-secrets", ""),
		installed("external-secrets/external-secrets-cert-controller", "cert-controller external-secrets/external-secrets", "", rule("", "secrets", reconcile)),

		installed("kube-system/aws-load-balancer-controller", "aws-load-balancer-controller eks/aws-load-balancer-controller", "", rule(",networking.k8s.io", "services,services/status,ingresses,ingresses/status", reconcile)),
		installed("ingress-nginx/ingress-nginx-controller", "controller ingress-nginx/controller", "", rule("networking.k8s.io", "ingresses", readOnly)),

		append(granted(accountSubject("longhorn-system/longhorn-service-account"), "", rule("longhorn.io", "volumes,volumes/status", "*"), rule("", "services", "*")),
			&appsv1.DaemonSet{ObjectMeta: named("longhorn-system/longhorn-manager"), Spec: appsv1.DaemonSetSpec{
				Template: podsOf("longhorn-service-account", "longhorn-manager longhornio/longhorn-manager longhorn-manager -d daemon"),
			}},
			deployment("longhorn-system/longhorn-driver-deployer", "longhorn-service-account", "longhorn-driver-deployer longhornio/longhorn-manager longhorn-manager -d deploy-driver"),
			deployment("longhorn-system/csi-attacher", "longhorn-service-account", "csi-attacher longhornio/csi-attacher")),

		strimzi,
		installed("shop/events-entity-operator", "topic-operator strimzi/operator;user-operator strimzi/operator", "shop", topics),

		installed("flux-system/kustomize-controller", "manager fluxcd/kustomize-controller", "", toolkit, everything),
		installed("flux-system/helm-controller", "manager fluxcd/helm-controller", "", toolkit, everything),
		installed("flux-system/source-controller", "manager fluxcd/source-controller", "", toolkit),
	}
	for _, c := range []attributionCase{
		{kind: "ScaledObject.keda.sh", finalizer: "finalizer.keda.sh", manager: "keda", want: graph.SingledOut, suspects: []string{"keda-operator"}},
		{kind: "Database.postgresql.cnpg.io", finalizer: "cnpg.io/deleteDatabase", manager: "manager", want: graph.Candidates, suspects: []string{"db-1", "cnpg-cloudnative-pg"}, unsure: true},
		{kind: "Database.postgresql.cnpg.io", finalizer: "cnpg.io/deleteDatabase", manager: "manager", world: world{cnpg, granted(accountSubject("shop/db"), "shop", databases)},
			want: graph.Candidates, suspects: []string{"db", "cnpg-cloudnative-pg"}, unsure: true},
		{kind: "Database.postgresql.cnpg.io", finalizer: "cnpg.io/deleteDatabase", manager: "manager", world: world{cnpg}, want: graph.Candidates, suspects: []string{"cnpg-cloudnative-pg"}, unsure: true},
		{kind: "ExternalSecret.external-secrets.io", finalizer: "externalsecrets.external-secrets.io/externalsecret-cleanup", manager: "external-secrets", want: graph.SingledOut, suspects: []string{"external-secrets"}},
		{kind: "Service", finalizer: "service.k8s.aws/resources", manager: "controller", want: graph.SingledOut, suspects: []string{"aws-load-balancer-controller"}},
		{kind: "Ingress.networking.k8s.io", finalizer: "ingress.k8s.aws/resources", manager: "controller", want: graph.SingledOut, suspects: []string{"aws-load-balancer-controller"}},
		{kind: "Volume.longhorn.io", finalizer: "longhorn.io", want: graph.Candidates, suspects: []string{"longhorn-manager", "csi-attacher"}, unsure: true},
		{kind: "KafkaTopic.kafka.strimzi.io", finalizer: "strimzi.io/topic-operator", manager: "strimzi-topic-operator", want: graph.SingledOut, suspects: []string{"events-entity-operator"}},
		{kind: "KafkaTopic.kafka.strimzi.io", finalizer: "strimzi.io/topic-operator", manager: "strimzi-topic-operator", world: world{strimzi}, want: graph.Gone},
		{kind: "Kustomization.kustomize.toolkit.fluxcd.io", finalizer: "finalizers.fluxcd.io", manager: "gotk-kustomize-controller", want: graph.SingledOut, suspects: []string{"kustomize-controller"}},
		{kind: "HelmChart.source.toolkit.fluxcd.io", finalizer: "finalizers.fluxcd.io", manager: "source-controller", want: graph.SingledOut, suspects: []string{"source-controller"}},
	} {
		if c.world == nil {
			c.world = all
		}
		t.Run(c.kind+" from "+c.manager, c.check)
	}
}

func TestRightsThatMayOnlyBeHandedOn(t *testing.T) {
	const kind, finalizer = "Schema.acme.test", "acme.test/drop"
	schemas, binds, starts := rule("acme.test", "schemas,schemas/status", reconcile), rule(rbacv1.GroupName, "rolebindings", "create"), rule("", "pods", "create")
	operator := func(name string, rules ...rbacv1.PolicyRule) world {
		return world{installed(name, "manager acme/operator /manager", "", rules...)}
	}
	starter := operator("tools/acme", schemas, binds, starts)
	added := func(account, workload string) Observations {
		return Observations{{Finalizer: finalizer, Kinds: []string{kind}, Namespace: named(account).Namespace, Account: named(account).Name, Workload: workload}}
	}
	acme := []string{"acme"}
	for name, c := range map[string]attributionCase{
		"nothing else speaks for it":           {world: starter, want: graph.Candidates, suspects: acme, unsure: true},
		"nor does a wildcard":                  {world: operator("tools/acme", rule("acme.test", "*", "*"), binds, starts), want: graph.Candidates, suspects: acme, unsure: true},
		"it starts nothing":                    {world: operator("tools/acme", schemas, binds), want: graph.SingledOut, suspects: acme},
		"it binds no role":                     {world: operator("tools/acme", schemas, starts), want: graph.SingledOut, suspects: acme},
		"it may make the kind an owner":        {world: operator("tools/acme", schemas, binds, starts, rule("acme.test", "schemas/finalizers", "update")), want: graph.SingledOut, suspects: acme},
		"it is named for the kind":             {world: operator("tools/schema-operator", schemas, binds, starts), want: graph.SingledOut, suspects: []string{"schema-operator"}},
		"it was seen to add the finalizer":     {world: starter, observed: added("tools/acme", "Deployment/acme"), want: graph.Observed, suspects: acme},
		"a Pod that has gone was":              {world: starter, observed: added("shop/db", loosePod), want: graph.Gone},
		"a Pod in another namespace was":       {world: starter, observed: added("blog/db", loosePod), want: graph.Candidates, suspects: acme, unsure: true},
		"it may have been, under another name": {world: operator("shop/acme", schemas, binds, starts), observed: added("shop/old", "Deployment/old"), want: graph.Candidates, suspects: acme, unsure: true},
	} {
		c.kind, c.finalizer, c.manager = kind, finalizer, "manager"
		t.Run(name, c.check)
	}
}

func TestWhichOfAGitOpsToolsProgramsRemovesItsFinalizer(t *testing.T) {
	applications := rule("argoproj.io", "applications,appprojects", reconcile)
	siblings := world{
		installed("shop/argocd-server", "argocd-server argoproj/argocd", "", applications, rule("*", "*", "get,patch,delete")),
		installed("shop/argocd-applicationset-controller", "argocd-applicationset-controller argoproj/argocd", "", applications),
		installed("shop/argocd-notifications-controller", "argocd-notifications-controller argoproj/argocd", "shop", applications),
	}
	with := func(more ...[]runtime.Object) world { return slices.Concat(siblings, more) }
	controller := installed("shop/cd", "application-controller argoproj/argocd", "shop", applications)
	updater := installed("shop/argocd-image-updater", "main argocd-image-updater", "shop", applications)
	another := append(installed("blog/argocd-application-controller", "application-controller argoproj/argocd", "blog", applications),
		granted(accountSubject("blog/argocd-application-controller"), "", everything)...)
	removed := func(name string) Observations {
		m := named(name)
		return Observations{{Finalizer: "resources-finalizer.argocd.argoproj.io", Kinds: []string{"Application.argoproj.io"}, Namespace: m.Namespace, Account: m.Name, Removed: true}}
	}
	is := func(names ...string) []string { return names }
	for name, c := range map[string]attributionCase{
		"a manifest set it":                 {manager: "kubectl-client-side-apply", world: with(controller, updater), want: graph.SingledOut, suspects: is("cd")},
		"the UI did":                        {manager: "argocd-server", world: with(controller), want: graph.SingledOut, suspects: is("cd")},
		"another controller did":            {manager: "argocd-applicationset-controller", world: with(controller), want: graph.SingledOut, suspects: is("cd")},
		"it runs a hook":                    {finalizer: "post-delete-finalizer.argocd.argoproj.io/cleanup", world: with(controller), want: graph.SingledOut, suspects: is("cd")},
		"it is a project's":                 {kind: "AppProject.argoproj.io", world: with(controller), want: graph.SingledOut, suspects: is("cd")},
		"the program has gone":              {manager: "argocd-applicationset-controller", world: siblings, want: graph.Gone},
		"only its account is left":          {world: with(granted(accountSubject("shop/argocd-application-controller"), "shop", applications)), want: graph.Gone, suspects: is("argocd-application-controller")},
		"only an add-on is left":            {world: with(updater), want: graph.Candidates, suspects: is("argocd-image-updater"), unsure: true},
		"which was seen to do it":           {world: with(updater), observed: removed("shop/argocd-image-updater"), want: graph.Observed, suspects: is("argocd-image-updater")},
		"a provider runs it":                {world: with(granted(userSubject("provider"), "", applications)), want: graph.Outside, suspects: is("provider")},
		"beside another installation":       {world: with(controller, another), observed: removed("blog/argocd-application-controller"), want: graph.SingledOut, suspects: is("cd")},
		"only another installation is left": {world: with(another), want: graph.Candidates, suspects: is("argocd-application-controller"), unsure: true},
		"Flux's has gone": {kind: "Kustomization.kustomize.toolkit.fluxcd.io", finalizer: "finalizers.fluxcd.io", manager: "gotk-kustomize-controller", want: graph.Gone,
			world: world{installed("flux-system/helm-controller", "manager fluxcd/helm-controller", "", rule("kustomize.toolkit.fluxcd.io", "*", "*"))}},
	} {
		c.kind, c.finalizer = cmp.Or(c.kind, "Application.argoproj.io"), cmp.Or(c.finalizer, "resources-finalizer.argocd.argoproj.io")
		t.Run(name, c.check)
	}
}

func TestWhatCannotBeReadIsNeverGone(t *testing.T) {
	g := NewWithT(t)
	widget, down := inShop("Widget.example.com"), errors.New("down")
	for _, err := range []error{down, hide(down)} {
		c := clusterOf()
		c.rbacErr = err
		g.Expect(NewFinder(t.Context(), c).Behind(widget, "example.com/backup")).Error().To(MatchError(down))
	}

	c := clusterOf(objects(deployment("shop/backups", "", "main a")))
	c.manager, c.rbacErr = "backups", hide(down)
	g.Expect(NewFinder(t.Context(), c).Behind(widget, "example.com/backup")).To(HaveField("Attribution", graph.Candidates), "a tenant gets what can be seen")
}
