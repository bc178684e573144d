package plan

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/cli/snapshot/snapshottest"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/helm/helmtest"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/kube/kubetest"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/v1alpha1"
)

func forecast(t *testing.T, proposal *Proposal, target string, documents ...string) *Forecast {
	t.Helper()
	from := func(r *kube.Reader) *Forecast {
		f, err := Deletion(t.Context(), r, Request{
			Targets: []*kube.Object{kubetest.Object(t, r, target)}, Proposal: proposal, Options: diagnose.Options{Program: []string{"belay"}},
		})
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return f
	}
	f := from(kubetest.Reader(t, documents...))
	NewWithT(t).Expect(kubetest.JSON(t, from(snapshottest.Reader(t, documents...)).Plan)).To(Equal(kubetest.JSON(t, f.Plan)), "from a snapshot")
	return f
}

// rows gives each step as "STAGE ACTION OBJECT".
func rows(p *Plan) (rows []string) {
	for _, s := range p.Steps {
		rows = append(rows, fmt.Sprint(s.Stage, " ", s.Action, " ", s.Object))
	}
	return rows
}

func causes(findings []*diagnose.Finding) string {
	var chains []string
	for _, f := range findings {
		chains = append(chains, strings.TrimSuffix(string(f.Cause)+" > "+causes(f.Because), " > "))
	}
	return strings.Join(chains, ", ")
}

func ownershipProposal(spec string) *Proposal {
	return &Proposal{Ownership: []v1alpha1.OwnershipPolicy{gt.Decode[v1alpha1.OwnershipPolicy]("{metadata: {name: copies}, spec: " + spec + "}")}}
}

const (
	tenant = `{apiVersion: example.com/v1, kind: Tenant, metadata: {name: acme}}`
	ofAcme = `ownerReferences: [{apiVersion: example.com/v1, kind: Tenant, name: acme}]`
	source = `{apiVersion: v1, kind: ConfigMap, metadata: {name: source, namespace: shop, ` + ofAcme + `}}`
	copies = `{owner: {kind: ConfigMap, namespaceSelector: {}}, children: {kinds: [{kind: Secret}]}, cascadeLimit: 1}`
)

func child(name, more string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: depot, annotations: {belay.dev/owner: ConfigMap/shop/source, %s}}}`, name, more)
}

func TestThePlanOfANativeParentHasTheCascadeAndItsPause(t *testing.T) {
	f := forecast(t, ownershipProposal(copies), "tenant/acme", tenant, source, child("a", ""), child("b", ""), child("kept", `belay.dev/keep: "true"`))
	g := NewWithT(t)
	g.Expect(rows(&f.Plan)).To(Equal([]string{
		"1 delete Tenant/acme", "2 delete ConfigMap/shop/source", "3 delete Secret/depot/a", "3 delete Secret/depot/b", "3 keep Secret/depot/kept",
	}))
	g.Expect(f.Notes).To(ConsistOf(ContainSubstring("would pause for approval: it deletes 2 children")))
	g.Expect(f.Fails()).To(BeFalse())
}

func TestThePlanOfANamespaceSaysWhatBecomesOfEachDisk(t *testing.T) {
	volume := func(name, reclaimPolicy string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, namespace: shop, uid: %[1]s}, spec: {volumeName: %[1]s}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {persistentVolumeReclaimPolicy: %[2]s, claimRef: {namespace: shop, name: %[1]s, uid: %[1]s}}}`, name, reclaimPolicy)
	}
	f := forecast(t, nil, "ns/shop", volume("cache", "Delete"), volume("data", "Retain"))
	NewWithT(t).Expect(rows(&f.Plan)).To(ContainElements("3 delete PersistentVolume/cache", "3 keep PersistentVolume/data"))
	NewWithT(t).Expect(f.Outcome).To(Equal(Finishes))
	NewWithT(t).Expect(causes(forecast(t, nil, "pv/data", volume("data", "Retain")).Findings)).To(Equal("VolumeInUse"))
	unseen := forecast(t, nil, "pvc/shop/data", `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}}`)
	NewWithT(t).Expect(unseen.Notes).To(ConsistOf(ContainSubstring("it is destroyed")))
}

func TestThePlanOfAKustomizationListsItsInventory(t *testing.T) {
	f := forecast(t, nil, "kustomization/flux/apps", `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: flux, finalizers: [finalizers.fluxcd.io]}
spec: {prune: true}
status: {inventory: {entries: [{id: _shop__Namespace}]}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: password, namespace: shop}}`)
	NewWithT(t).Expect(rows(&f.Plan)).To(ContainElements("2 delete Namespace/shop", "3 delete Secret/shop/password"))
}

func TestWhetherADeletionFinishes(t *testing.T) {
	orders := kubetest.Database("shop", "orders", "")
	for name, test := range map[string]struct {
		target    string
		documents []string
		causes    string
		stranded  int
		// fix is the command that is offered, if any.
		fix string
	}{
		"an object whose operator stays": {target: "ns/shop", documents: []string{orders, kubetest.DatabaseOperator("ops", "db-operator", "")}},
		"an operator in the namespace": {
			target: "ns/shop", documents: []string{orders, kubetest.DatabaseOperator("shop", "db-operator", "")},
			causes: "Finalizer > OperatorGoesFirst", fix: "belay delete namespaces/shop",
		},
		"two workloads that share the operator's account": {
			target: "ns/shop", documents: []string{orders, kubetest.DatabaseOperator("shop", "alpha", ""), kubetest.Deployment("shop", "beta", "alpha", "")},
			causes: "Finalizer > OperatorGoesFirst", fix: "belay delete namespaces/shop",
		},
		"an owner of both an operator and its objects": {
			target: "tenant/acme", documents: []string{tenant, kubetest.Database("shop", "orders", ofAcme), kubetest.DatabaseOperator("ops", "db-operator", ofAcme)},
			causes: "Finalizer > OperatorGoesFirst", fix: "belay delete tenants.example.com/acme databases.example.com/shop/orders",
		},
		"an operator whose objects stay": {target: "deploy/ops/db-operator", documents: []string{orders, kubetest.DatabaseOperator("ops", "db-operator", "")}, stranded: 1},
		"that operator's binding":        {target: "clusterrolebinding/db-operator", documents: []string{orders, kubetest.DatabaseOperator("ops", "db-operator", "")}, stranded: 1},
		"an object with no operator":     {target: "database/shop/orders", documents: []string{orders}, causes: "Finalizer > OperatorGone"},
		"the server of an APIService": {target: "ns/ops", causes: "APIServerGoesFirst", stranded: 1, fix: "kubectl delete", documents: []string{
			`{apiVersion: v1, kind: Service, metadata: {name: metrics, namespace: ops}}`,
			`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example.com}, spec: {service: {namespace: ops, name: metrics}}}`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), forecast(t, nil, test.target, test.documents...)
			g.Expect(causes(f.Findings)).To(Equal(test.causes))
			g.Expect(f.Stranded).To(HaveLen(test.stranded))
			g.Expect(f.Fails()).To(Equal(test.causes != "" || test.stranded > 0))
			if test.fix != "" {
				g.Expect(kubetest.JSON(t, f.Fixes)).To(ContainSubstring(test.fix))
			}
		})
	}
}

func TestAPolicyThatCannotWorkOnTheFilesFailsThePlan(t *testing.T) {
	for spec, problem := range map[string]string{
		`{owner: {kind: ConfigMap}, children: {kinds: [{kind: Secret}]}}`:                                                  "matches nothing",
		`{owner: {kind: ConfigMap, namespaceSelector: {}}, children: {kinds: [{kind: Secret}, {group: a.io, kind: Gap}]}}`: "doesn't serve",
	} {
		g := NewWithT(t)
		p, err := Policies(t.Context(), kubetest.Reader(t, tenant, source, child("a", "")), ownershipProposal(spec))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(p.Problems).To(ConsistOf(ContainSubstring(problem)))
		g.Expect(p.Fails()).To(BeTrue())
	}
}

func TestThePlanOfAnUninstallHasTheOrderThatAPolicyGivesIt(t *testing.T) {
	const installed = `annotations: {meta.helm.sh/release-name: db, meta.helm.sh/release-namespace: shop}`
	orders := kubetest.Database("shop", "orders", installed)
	record := helmtest.Record{
		Name: helm.Name{Namespace: "shop", Name: "db"}, Status: helm.Deployed,
		Manifest: orders + "\n---\n" + kubetest.Deployment("shop", "db-operator", "db-operator", installed),
	}
	waits := &Proposal{Teardown: []v1alpha1.TeardownPolicy{gt.Decode[v1alpha1.TeardownPolicy]("{metadata: {name: helm}, spec: {scope: HelmRelease, holdNeeded: true}}")}}
	for _, test := range []struct {
		proposal *Proposal
		operator string
		outcome  Outcome
	}{{nil, "1 delete Deployment/shop/db-operator", Hangs}, {waits, "2 delete Deployment/shop/db-operator", Finishes}} {
		g, r := NewWithT(t), kubetest.Reader(t, orders, kubetest.DatabaseOperator("shop", "db-operator", installed), record.YAML())
		release, err := ReadRelease(t.Context(), r, "shop", "db")
		g.Expect(err).NotTo(HaveOccurred())
		targets, err := release.Objects(t.Context(), r)
		g.Expect(err).NotTo(HaveOccurred())
		f, err := Deletion(t.Context(), r, Request{Targets: targets, Release: release, Proposal: test.proposal})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(rows(&f.Plan)).To(ConsistOf("1 delete Database/shop/orders", test.operator))
		g.Expect(f.Outcome).To(Equal(test.outcome))
	}
}
