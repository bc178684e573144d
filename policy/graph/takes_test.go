package graph_test

import (
	"math/rand/v2"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	anyChild  = "children: {kinds: [{kind: Secret}, {kind: ConfigMap}, {kind: Namespace}, {kind: ServiceAccount}, {group: apps, kind: Deployment}, {group: example.com, kind: Topic}]}"
	databases = "{owner: {group: example.com, kind: Database, namespaceSelector: {}}, " + anyChild + "}"
	topics    = "{owner: {group: example.com, kind: Topic, namespaceSelector: {}}, " + anyChild + "}"
)

func explore(t *testing.T, w *gt.World, propagation metav1.DeletionPropagation, targets ...*object.Object) *graph.Deletion {
	t.Helper()
	d := w.Graph().Delete(propagation, targets...)
	NewWithT(t).Expect(d.Explore(t.Context(), w)).To(Succeed())
	return d
}

func names(taken []*graph.Taken) (names []string) {
	for _, t := range taken {
		names = append(names, t.Name)
	}
	return names
}

// along names what a deletion takes beside its targets.
func along(d *graph.Deletion) (names []string) {
	for _, t := range d.All() {
		if t.Relation != graph.Asked {
			names = append(names, t.Name)
		}
	}
	return names
}

func TestWhatGoesAlong(t *testing.T) {
	flux := func(name string) gt.Edit {
		return func(o *object.Object, _ object.Content) {
			o.Labels["kustomize.toolkit.fluxcd.io/name"], o.Labels["kustomize.toolkit.fluxcd.io/namespace"] = name, "shop"
		}
	}
	kustomization := func(w *gt.World, spec string) *object.Object {
		w.Add(object.KindSecret, "depot/listed", flux("apps"))
		w.Add(object.KindClusterRole, "system:reader", flux("apps"))
		w.Add(object.KindSecret, "depot/unlisted", flux("apps"))
		w.Add(object.KindSecret, "depot/moved", flux("other"))
		w.Add(object.KindSecret, "depot/spared", flux("apps"), gt.Annotated("kustomize.toolkit.fluxcd.io/prune", "disabled"))
		return w.Add(gt.Kustomization, "shop/apps", gt.Finalized("finalizers.fluxcd.io"), gt.Body(`{spec: %s, status: {inventory: {entries: [
			{id: depot_listed__Secret}, {id: depot_moved__Secret}, {id: depot_spared__Secret}, {id: _system__reader_rbac.authorization.k8s.io_ClusterRole}]}}}`, spec))
	}
	application := func(w *gt.World, finalizer, server string) *object.Object {
		tracked := gt.Annotated("argocd.argoproj.io/tracking-id", "apps:/Secret:depot/listed")
		w.Add(object.KindSecret, "depot/listed", tracked)
		w.Add(object.KindSecret, "depot/spared", tracked, gt.Annotated("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"))
		return w.Add(gt.Application, "argocd/apps", gt.Finalized(finalizer), gt.Body(`{spec: {destination: {server: %q}}, status: {resources: [
			{kind: Secret, namespace: depot, name: listed}, {kind: Secret, namespace: depot, name: spared}]}}`, server))
	}
	for name, test := range map[string]struct {
		// build gets a world with Database shop/db, and returns the target.
		build       func(w *gt.World, db *object.Object) *object.Object
		propagation metav1.DeletionPropagation
		want        []string
	}{
		"a namespace's contents, and their children elsewhere": {want: []string{"db", "copy"}, build: func(w *gt.World, db *object.Object) *object.Object {
			w.Add(object.KindSecret, "depot/copy", gt.ChildOf(db))
			return w.Namespace("shop")
		}},
		"a CRD's objects, their claims and the disks": {want: []string{"db", "data", "of-shop-data"}, build: func(w *gt.World, db *object.Object) *object.Object {
			w.Volume(w.Add(object.KindClaim, "shop/data", gt.OwnedBy(db)), "Delete")
			return w.CRD(gt.Database)
		}},
		"no child of an owner that goes with its CRD": {want: []string{"db"}, build: func(w *gt.World, db *object.Object) *object.Object {
			w.Add(object.KindSecret, "depot/copy", gt.ChildOf(db))
			return w.CRD(gt.Database)
		}},
		"no retained volume": {want: []string{"data"}, build: func(w *gt.World, db *object.Object) *object.Object {
			w.Volume(w.Add(object.KindClaim, "shop/data", gt.OwnedBy(db)), "Retain")
			return db
		}},
		"no volume of an earlier claim of that name": {build: func(w *gt.World, _ *object.Object) *object.Object {
			claim := w.Add(object.KindClaim, "shop/data")
			w.Volume(claim, "Delete")
			claim.UID = "successor"
			return claim
		}},
		"nothing that another owner keeps": {build: func(w *gt.World, db *object.Object) *object.Object {
			other := w.Add(gt.Database, "shop/other")
			w.Add(object.KindSecret, "shop/native", gt.OwnedBy(db, other))
			w.Add(object.KindSecret, "shop/shared", gt.ChildOf(db, other))
			w.Add(object.KindSecret, "shop/kept", gt.ChildOf(db), gt.Annotated(v1alpha1.AnnotationKeep, "true"))
			return db
		}},
		"what is shared by owners that all go": {want: []string{"topic", "native", "shared"}, build: func(w *gt.World, db *object.Object) *object.Object {
			topic := w.Add(gt.Topic, "shop/topic", gt.OwnedBy(db))
			w.Add(object.KindSecret, "shop/native", gt.OwnedBy(db, topic))
			w.Add(object.KindSecret, "depot/shared", gt.ChildOf(db, topic))
			return db
		}},
		"no cluster-scoped object of a namespaced owner": {build: func(w *gt.World, db *object.Object) *object.Object {
			w.Add(gt.Tenant, "acme", gt.OwnedBy(db))
			return db
		}},
		"a cycle of owners": {want: []string{"topic"}, build: func(w *gt.World, db *object.Object) *object.Object {
			gt.OwnedBy(w.Add(gt.Topic, "shop/topic", gt.OwnedBy(db)))(db, nil)
			return db
		}},
		"a child Namespace, with the children of what is in it": {want: []string{"space", "inner", "far"}, build: func(w *gt.World, db *object.Object) *object.Object {
			w.Add(object.KindNamespace, "space", gt.ChildOf(db))
			w.Add(object.KindSecret, "depot/far", gt.ChildOf(w.Add(gt.Topic, "space/inner")))
			return db
		}},
		"no child Namespace that has a kept child": {build: func(w *gt.World, db *object.Object) *object.Object {
			w.Add(object.KindNamespace, "space", gt.ChildOf(db))
			w.Add(object.KindSecret, "space/kept", gt.ChildOf(db), gt.Annotated(v1alpha1.AnnotationKeep, "true"))
			return db
		}},
		"nothing in an orphaning delete": {propagation: metav1.DeletePropagationOrphan, build: func(w *gt.World, db *object.Object) *object.Object {
			w.Add(object.KindSecret, "shop/native", gt.OwnedBy(db))
			w.Add(object.KindSecret, "shop/child", gt.ChildOf(db))
			return db
		}},
		"a disk even in an orphaning delete": {propagation: metav1.DeletePropagationOrphan, want: []string{"of-shop-data"}, build: func(w *gt.World, _ *object.Object) *object.Object {
			claim := w.Add(object.KindClaim, "shop/data")
			w.Volume(claim, "Delete")
			return claim
		}},
		"a Kustomization's inventory": {want: []string{"listed", "system:reader"}, build: func(w *gt.World, _ *object.Object) *object.Object {
			return kustomization(w, "{prune: true}")
		}},
		"nothing of a suspended Kustomization": {build: func(w *gt.World, _ *object.Object) *object.Object {
			return kustomization(w, "{prune: true, suspend: true}")
		}},
		"nothing of a Kustomization that orphans": {build: func(w *gt.World, _ *object.Object) *object.Object {
			return kustomization(w, "{prune: true, deletionPolicy: Orphan}")
		}},
		"an Application's resources": {want: []string{"listed"}, build: func(w *gt.World, _ *object.Object) *object.Object {
			return application(w, "resources-finalizer.argocd.argoproj.io/background", "https://kubernetes.default.svc")
		}},
		"nothing of an Application for another cluster": {build: func(w *gt.World, _ *object.Object) *object.Object {
			return application(w, "resources-finalizer.argocd.argoproj.io", "https://other.example.com")
		}},
		"nothing of an Application without the finalizer": {build: func(w *gt.World, _ *object.Object) *object.Object {
			return application(w, "example.com/other", "https://kubernetes.default.svc")
		}},
		"a HelmRelease's manifest": {want: []string{"installed"}, build: func(w *gt.World, _ *object.Object) *object.Object {
			labels := []gt.Edit{gt.Labelled("helm.toolkit.fluxcd.io/name", "web"), gt.Labelled("helm.toolkit.fluxcd.io/namespace", "shop")}
			w.Add(object.KindSecret, "shop/installed", append(labels, gt.Annotated("meta.helm.sh/release-name", "web"))...)
			w.Add(object.KindDefinition, "things.example.com", labels...)
			return w.Add(graph.KindHelmRelease, "shop/web", gt.Finalized("finalizers.fluxcd.io"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := gt.New(databases, topics)
			target := test.build(w, w.Add(gt.Database, "shop/db"))
			NewWithT(t).Expect(along(explore(t, w, test.propagation, target))).To(ConsistOf(test.want))
			expectSameFromBelow(t, w, test.propagation, target)
		})
	}
}

// expectSameFromBelow asks about each object by itself, with no index.
func expectSameFromBelow(t *testing.T, w *gt.World, propagation metav1.DeletionPropagation, targets ...*object.Object) {
	t.Helper()
	g, explored := NewWithT(t), explore(t, w, propagation, targets...)
	for _, o := range w.Objects {
		want, _ := explored.Named(o.Ref)
		got, err := w.Graph().Delete(propagation, targets...).Takes(o)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(got != nil).To(Equal(want != nil), "whether %s goes with %s", o.Ref, targets[0].Ref)
	}
}

func TestAQuestionFromBelowGetsTheSameAnswer(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := gt.Random(random)
		var targets []*object.Object
		for _, i := range random.Perm(len(w.Objects))[:1+random.IntN(2)] {
			targets = append(targets, w.Objects[i])
		}
		expectSameFromBelow(t, w, "", targets...)
	}
}

func TestAnOwnerThatCannotBeReadIsUnknownAndNeverNo(t *testing.T) {
	g, w := NewWithT(t), gt.New()
	tenant := w.Add(gt.Tenant, "acme")
	claim := w.Add(object.KindClaim, "shop/data", gt.OwnedBy(w.Add(gt.Database, "shop/db", gt.OwnedBy(tenant))))
	volume, unrelated := w.Volume(claim, "Delete"), w.Add(object.KindSecret, "shop/unrelated")
	w.Failing[gt.Database] = true

	d := w.Graph().Delete("", tenant)
	_, err := d.Takes(volume)
	g.Expect(err).To(MatchError(gt.ErrDown))
	g.Expect(d.Takes(unrelated)).To(BeNil())
}

func TestChildrenCountAgainstEveryLimitAboveThem(t *testing.T) {
	g := NewWithT(t)
	w := gt.New("{cascadeLimit: 2, owner: {group: example.com, kind: Database, namespaceSelector: {}}, "+anyChild+"}", topics)
	parent := w.Add(gt.Tenant, "acme")
	db := w.Add(gt.Database, "shop/db", gt.OwnedBy(parent))
	topic := w.Add(gt.Topic, "shop/topic", gt.ChildOf(db))
	w.Add(object.KindSecret, "shop/kept", gt.ChildOf(topic), gt.Annotated(v1alpha1.AnnotationKeep, "true"))
	w.Add(object.KindSecret, "shop/going", gt.ChildOf(topic)).Deleted = gt.Now
	w.Add(object.KindSecret, "depot/chained", gt.ChildOf(topic))

	d := explore(t, w, "", parent)
	g.Expect(names(d.Children())).To(ConsistOf("topic", "chained"))
	pausing, limited := d.Pausing()
	g.Expect(limited).To(And(HaveLen(1), HaveKeyWithValue("p0", HaveLen(2))))
	g.Expect(pausing).To(BeEmpty())

	w.Add(object.KindSecret, "depot/third", gt.ChildOf(w.Add(gt.Topic, "shop/native", gt.OwnedBy(topic))))
	pausing, _ = explore(t, w, "", parent).Pausing()
	g.Expect(pausing).To(ConsistOf(HaveField("Name", "p0")))
	g.Expect(explore(t, w, "", topic).Limited()).To(BeEmpty())
}

func TestWhatStaysSaysWhy(t *testing.T) {
	w := gt.New(databases, "{mode: Audit, owner: {group: example.com, kind: Database}, children: {kinds: [{kind: Service}]}}")
	db, other := w.Add(gt.Database, "shop/db"), w.Add(gt.Database, "shop/other")
	reasons := map[*object.Object]string{
		w.Add(object.KindSecret, "shop/native", gt.OwnedBy(db, other)):                                       "shop/other still owns it",
		w.Add(object.KindSecret, "shop/shared", gt.ChildOf(db, other)):                                       "shop/other still claims it",
		w.Add(object.KindSecret, "shop/kept", gt.ChildOf(db), gt.Annotated(v1alpha1.AnnotationKeep, "true")): "annotated to be kept",
		w.Add(object.KindService, "shop/audited", gt.ChildOf(db)):                                            "Audit mode",
		w.Volume(w.Add(object.KindClaim, "shop/data", gt.OwnedBy(db)), "Retain"):                             "reclaim policy is Retain",
	}
	d := explore(t, w, "", db)
	for o, reason := range reasons {
		NewWithT(t).Expect(d.Survives(o)).To(HaveField("Reason", ContainSubstring(reason)), o.Name)
	}
	NewWithT(t).Expect(d.Survives(other)).To(BeNil())
}
