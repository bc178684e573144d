package manual

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/hosting"
)

var dbOperator = operator{namespace: "operators", name: "db-operator", kind: cluster.Database, objects: []string{"metrics"}}

func removeAnOperator(r *reader, s *hosting.Site) {
	refusal, err := r.bash("helm uninstall db-operator -n operators")
	r.Expect(err).To(HaveOccurred())
	r.Expect(refusal).To(ContainSubstring("shop/orders"))
	r.Expect(r.run("helm status db-operator -n operators")).To(ContainSubstring("STATUS: deployed"))

	r.follow("First, the objects that others made")
	r.Gone(orders())

	r.follow("With Helm")
	r.expectRemoved(dbOperator)

	// The file has the operator before its object, which is the order that kubectl can't finish.
	r.run("helm template " + dbOperator.chartArguments(s) + " > db-operator.yaml; kubectl apply -f db-operator.yaml")
	r.awaitOperator(dbOperator)
	// Each replica learns of the new object from a watch of its own.
	r.Eventually(func(g Gomega) {
		refusal, err := r.bash("kubectl delete -f db-operator.yaml --dry-run=server")
		g.Expect(err).To(MatchError("exit status 1"))
		g.Expect(refusal).To(ContainSubstring(`deployment "db-operator" is protected`))
	}).Should(Succeed())
	r.follow("With kubectl or kustomize")
	r.expectRemoved(dbOperator)
}

var cache = cluster.CustomKind{Group: "example.com", Kind: "Cache"}

func tearDownPreviews(r *reader, s *hosting.Site) {
	for _, name := range []string{"pr-101", "pr-102"} {
		r.Create(harness.Labelled(namespace(name), "env", "preview"))
		r.install(s, operator{namespace: name, name: "app", kind: cache, watch: name, objects: []string{"sessions"}})
	}
	r.follow("Delete one")
	r.Gone(namespace("pr-101"))
	r.follow("Find what it left behind")
	r.follow("Delete them from CI")
	r.Gone(namespace("pr-102"))
}

func protectData(r *reader, _ *hosting.Site) {
	r.Create(namespace("billing"), namespace("wiki"), namespace("search"))
	ledger := r.NewDisk(cluster.HostPathClaim("billing", "ledger"))
	pages := r.NewDisk(cluster.HostPathClaim("wiki", "pages"))
	set := cluster.StatefulSet("search", "db", 0)
	set.Spec.VolumeClaimTemplates[0].Spec = cluster.HostPathClaim("search", "").Spec
	index := r.NewDisk(cluster.HostPathClaim("search", "data-db-0"))

	r.follow("Refuse the delete")
	r.Expect(r.Live(namespace("billing"))()).NotTo(harness.BeTerminating())
	r.follow("Keep the disks of deleted claims")
	r.follow("Get a deleted claim back")
	r.Restored(pages, "pages")
	r.Restored(ledger, "ledger")

	r.Delete(index.Claim)
	r.Kept(index)
	set.Spec.Replicas = new(int32(1))
	r.Create(set)
	empty := r.DiskOf(cluster.HostPathClaim("search", "data-db-0"))
	r.Retained(empty)
	r.Eventually(r.Live(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "search", Name: "db-0"}})).ShouldNot(BeNil())
	r.follow("If the claim has come back empty")
	r.Restored(index, "data-db-0")
	r.Kept(empty)
	r.follow("Destroy a kept disk now")
	r.Destroyed(empty)
}

func offboardATenant(r *reader, _ *hosting.Site) {
	access := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "acme-staff"}}
	r.follow("Set it up")
	// Another tenant's cascade and a prune wait for approvals that nobody means to give.
	other, ofOther, ofNobody := cluster.Tenant.New("", "other"), namespace("other-shop"), namespace("nobodys-shop")
	r.run(`kubectl patch ownershippolicy tenant-namespaces --type=merge -p '{"spec": {"pruneLimit": 0, "pendingGrace": "1s"}}'`)
	r.Create(other, harness.Marked(ofOther, r.Mark(other)), harness.Marked(ofNobody, "Tenant.example.com/nobody"))
	r.Bound(other, ofOther)
	r.Delete(other)
	r.Eventually(func() string { return r.run("kubectl get ownershippolicy tenant-namespaces -o json") }).Should(And(ContainSubstring("cascade of"), ContainSubstring("1 prune is")))

	r.follow("Delete the tenant")
	r.Gone(access)
	r.Stays(namespace("acme-shop"))
	r.follow("Approve the rest")
	r.Gone(namespace("acme-shop"), cluster.Tenant.New("", "acme"))
	r.Stays(ofOther, ofNobody)
}

func dispatchObjects(r *reader, _ *hosting.Site) {
	const withoutRights = `{apiVersion: belay.dev/v1alpha1, kind: OwnershipPolicy, metadata: {name: early}, spec: {children: {kinds: [{kind: Secret}]}, owner: {kind: ConfigMap}}}`
	r.Expect(r.Kubectl("---\n"+withoutRights, "apply", "--dry-run=server", "-f", "-")).To(And(ContainSubstring("Warning"), ContainSubstring("--rbac")))

	r.follow("Write the policy")
	r.Expect(r.run("kubectl apply -f copies.yaml")).To(HaveSuffix(" unchanged\n"))
	r.follow("Mark the copies")
	r.follow("Delete the source")
	r.Gone(harness.Secret("team-a", "pull"), harness.ConfigMap("platform", "registry"))
	r.Stays(harness.Secret("team-b", "pull"))
}

func TestAnInheritedClusterWithoutBelay(t *testing.T) {
	s := newSite(t)
	r := open(s.Env, "docs/jobs/"+inheritedCluster)
	// The operator's rights came from inside the namespace, and have gone.
	r.Create(namespace("shop"), orders())
	r.install(s, operator{namespace: "operators", name: "db-operator", kind: cluster.Database, watch: "shop"})
	r.awaitFinalizer(orders())
	r.run(`
kubectl delete rolebinding db-operator -n shop
kubectl delete namespace shop --wait=false
kubectl create clusterrolebinding old-ci --clusterrole=edit --serviceaccount=ci:deployer
kubectl wait namespace/shop --for=condition=NamespaceFinalizersRemaining --timeout=2m`)

	r.follow("Finish what is stuck")
	r.Gone(namespace("shop"))
	r.Expect(r.Kubectl("", "get", "clusterroles,clusterrolebindings", "-o=name")).NotTo(ContainSubstring("finish-"))
	r.follow("Find what was left behind")
	r.follow("Keep it clean")
	r.follow("Ask someone else")
}
