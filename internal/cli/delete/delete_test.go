package delete

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/helm/helmtest"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/kube/kubetest"
	"belay.dev/belay/internal/policyfile"
)

func prepare(t *testing.T, r *kube.Reader, s Selection) *Deletion {
	t.Helper()
	d, err := Prepare(t.Context(), r, s, diagnose.Options{Program: []string{"belay"}, ClusterFlags: []string{"--context=test"}})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return d
}

// rows gives the steps with that action as "STAGE OBJECT".
func rows(d *Deletion, action Action) (rows []string) {
	for _, s := range d.Steps {
		if s.Action == action {
			rows = append(rows, fmt.Sprint(s.Stage, " ", s.Object))
		}
	}
	return rows
}

const (
	tenant = `{apiVersion: example.com/v1, kind: Tenant, metadata: {name: acme}}`
	ofAcme = `ownerReferences: [{apiVersion: example.com/v1, kind: Tenant, name: acme}]`
	ofShop = `labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: db, meta.helm.sh/release-namespace: shop}`
)

func TestWhatIsDeletedByName(t *testing.T) {
	owned := []string{tenant, kubetest.Database("shop", "orders", ofAcme), kubetest.DatabaseOperator("ops", "db-operator", ofAcme)}
	for name, test := range map[string]struct {
		targets, documents []string
		deletes, remains   []string
		hopeless           bool
	}{
		"a namespace's finalized objects first": {
			targets:   []string{"ns/shop"},
			documents: []string{kubetest.Database("shop", "orders", ""), kubetest.DatabaseOperator("shop", "db-operator", ""), `{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, ` + ofShop + `}}`},
			deletes:   []string{"1 Database/shop/orders", "2 Namespace/shop"},
			remains:   []string{"ClusterRoleBinding/db-operator", "PersistentVolume/disk"},
		},
		"an object before the one that it names": {
			targets: []string{"ns/shop"},
			documents: []string{
				kubetest.Database("shop", "instance", ""), kubetest.DatabaseOperator("ops", "db-operator", ""),
				`{apiVersion: example.com/v1, kind: Grant, metadata: {namespace: shop, name: reader, finalizers: [example.com/revoke]}, spec: {resourceRef: {name: instance}}}`,
			},
			deletes: []string{"1 Grant/shop/reader", "2 Database/shop/instance", "3 Namespace/shop"},
		},
		"nothing, where one owner takes an operator and its objects": {targets: []string{"tenant/acme"}, documents: owned, deletes: []string{"1 Tenant/acme"}, hopeless: true},
		"those objects first, once they are named too": {
			targets: []string{"tenant/acme", "database/shop/orders"}, documents: owned, deletes: []string{"1 Database/shop/orders", "2 Tenant/acme"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, r := NewWithT(t), kubetest.Reader(t, test.documents...)
			var selection Selection
			for _, target := range test.targets {
				selection.targets = append(selection.targets, kubetest.Object(t, r, target))
			}
			d := prepare(t, r, selection)
			g.Expect(rows(d, actionDelete)).To(Equal(test.deletes))
			g.Expect(d.Hopeless() != nil).To(Equal(test.hopeless))
			var remains []string
			for _, remnant := range d.Remains {
				remains = append(remains, remnant.Object.String())
			}
			g.Expect(remains).To(ConsistOf(test.remains))
		})
	}
}

// release gives the manifest of the Helm release shop/db, and its objects with its record.
func release(hookEvent string) (manifest string, documents []string) {
	orders := kubetest.Database("shop", "orders", ofShop)
	record := helmtest.Record{
		Name: helm.Name{Namespace: "shop", Name: "db"}, Status: helm.Deployed,
		Manifest: orders + "\n---\n" + kubetest.Deployment("shop", "db-operator", "db-operator", ofShop),
		Hook:     "{apiVersion: batch/v1, kind: Job, metadata: {name: guard}}", HookEvent: hookEvent,
	}
	return record.Manifest, []string{orders, kubetest.DatabaseOperator("shop", "db-operator", ofShop), record.YAML()}
}

func TestOfAReleaseOnlyTheDependentsAreDeleted(t *testing.T) {
	_, documents := release("pre-install")
	g, r := NewWithT(t), kubetest.Reader(t, documents...)
	selection, err := SelectRelease(t.Context(), r, "shop", "db")
	g.Expect(err).NotTo(HaveOccurred())
	d := prepare(t, r, selection)
	g.Expect(rows(d, actionDelete)).To(ConsistOf("1 Database/shop/orders"))
	g.Expect(rows(d, actionLeave)).To(ConsistOf("2 Deployment/shop/db-operator"))
	g.Expect(d.Next).To(Equal("helm uninstall db -n shop --kube-context=test"))
}

func TestAReleaseWithAPreDeleteHookIsLeftToHelm(t *testing.T) {
	manifest, documents := release(helm.PreDelete)
	g, r := NewWithT(t), kubetest.Reader(t, documents...)
	g.Expect(SelectRelease(t.Context(), r, "shop", "db")).Error().To(MatchError(ContainSubstring("pre-delete hook Job/guard")))

	manifests, _, err := policyfile.Manifests([]string{"-"}, false, strings.NewReader(manifest))
	g.Expect(err).NotTo(HaveOccurred())
	_, err = Select(t.Context(), r, manifests, "shop", true)
	g.Expect(err).To(MatchError(ContainSubstring("pre-delete hook Job/guard")))
}

func TestNothingGoesIfProtectionWouldRefuseAPart(t *testing.T) {
	const (
		crd    = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ownershippolicies.belay.dev}, spec: {group: belay.dev, scope: Cluster, names: {kind: OwnershipPolicy, plural: ownershippolicies}, versions: [{name: v1alpha1, served: true}]}}`
		policy = `{apiVersion: belay.dev/v1alpha1, kind: ProtectionPolicy, metadata: {name: secrets}, spec: {objects: [{kind: Secret}]}, status: {ownerKinds: [{kind: ConfigMap}]}}`
		shared = `{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: shared, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: a}, {apiVersion: v1, kind: ConfigMap, name: b}]}}`
		owners = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: a}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: b}}"
	)
	for targets, refused := range map[string]bool{"cm/shop/a": false, "cm/shop/a cm/shop/b": true, "cm/shop/a secret/shop/shared": true} {
		r := kubetest.Reader(t, crd, policy, shared, owners)
		var selection Selection
		for target := range strings.FieldsSeq(targets) {
			selection.targets = append(selection.targets, kubetest.Object(t, r, target))
		}
		NewWithT(t).Expect(prepare(t, r, selection).Hopeless() != nil).To(Equal(refused), targets)
	}
}

func TestASecondRunWaitsForWhatTheFirstLeftTerminating(t *testing.T) {
	g, r := NewWithT(t), kubetest.Reader(t, kubetest.Database("shop", "orders", `deletionTimestamp: "2026-01-01T00:00:00Z", ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: top, uid: gone}]`))
	kind, err := r.Resolve("cm")
	g.Expect(err).NotTo(HaveOccurred())
	var selection Selection
	g.Expect(selection.Add(t.Context(), r, kind, "shop", "top")).To(Succeed())
	g.Expect(prepare(t, r, selection)).To(And(HaveField("Done", false), HaveField("Steps", ConsistOf(HaveField("Object.Name", "orders")))))
}
