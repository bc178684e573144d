package graph_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
)

const backup = "example.com/backup"

// runOperator makes a Deployment with a Pod and an account, and adds it to those behind the finalizer backup.
func runOperator(w *gt.World, name string, edits ...gt.Edit) (workload, pod, account *object.Object) {
	workload = w.Add(object.KindDeployment, name, edits...)
	pod = w.Add(object.KindPod, name+"-pod", gt.OwnedBy(w.Add(object.KindReplicaSet, name+"-set", gt.OwnedBy(workload))))
	account = w.Add(object.KindServiceAccount, name+"-account")
	w.Supports[workload] = []*object.Object{account}
	w.Finalizers[backup] = graph.Operator{Attribution: graph.Candidates, Workloads: append(w.Finalizers[backup].Workloads, workload)}
	return workload, pod, account
}

func lost(needs []graph.Need) (names []string) {
	for _, need := range needs {
		names = append(names, need.On.Name)
	}
	return names
}

func TestWhatADependentLoses(t *testing.T) {
	type scene struct {
		*gt.World
		orders *object.Object
	}
	for name, test := range map[string]struct {
		// build returns the target, and may replace the dependent.
		build       func(s *scene) *object.Object
		propagation metav1.DeletionPropagation
		want        []string
	}{
		"its operator": {want: []string{"op"}, build: func(s *scene) *object.Object {
			workload, _, _ := runOperator(s.World, "ops/op")
			return workload
		}},
		"its operator's account": {want: []string{"op-account"}, build: func(s *scene) *object.Object {
			_, _, account := runOperator(s.World, "ops/op")
			return account
		}},
		"nothing with a Pod that is replaced": {build: func(s *scene) *object.Object {
			_, pod, _ := runOperator(s.World, "ops/op")
			return pod
		}},
		"nothing while the Pods run on": {propagation: metav1.DeletePropagationOrphan, build: func(s *scene) *object.Object {
			workload, _, _ := runOperator(s.World, "ops/op")
			return workload
		}},
		"nothing while another workload is left": {build: func(s *scene) *object.Object {
			runOperator(s.World, "other/second")
			runOperator(s.World, "ops/op")
			return s.Namespace("ops")
		}},
		"both of two workloads that go with its namespace": {want: []string{"first"}, build: func(s *scene) *object.Object {
			runOperator(s.World, "shop/first")
			runOperator(s.World, "shop/second")
			return s.Namespace("shop")
		}},
		"no access in another tenant's namespace": {build: func(s *scene) *object.Object {
			workload, _, _ := runOperator(s.World, "ops/op")
			s.Supports[workload] = append(s.Supports[workload], s.Add(object.KindRoleBinding, "depot/access"))
			return s.Namespace("depot")
		}},
		"nothing that it owns itself": {build: func(s *scene) *object.Object {
			runOperator(s.World, "shop/op", gt.OwnedBy(s.orders))
			return s.orders
		}},
		"what it owns, in a foreground delete": {propagation: metav1.DeletePropagationForeground, want: []string{"op"}, build: func(s *scene) *object.Object {
			runOperator(s.World, "shop/op", gt.OwnedBy(s.orders))
			return s.orders
		}},
		"an operator that has the same owner": {want: []string{"op"}, build: func(s *scene) *object.Object {
			runOperator(s.World, "shop/op", gt.OwnedBy(s.orders))
			owner := s.orders.WithFinalizer(backup, false)
			s.orders = s.Add(gt.Topic, "shop/topic", gt.OwnedBy(owner), gt.Finalized(backup))
			return owner
		}},
		"no access that a later wave of its cascade takes": {build: func(s *scene) *object.Object {
			owner := s.orders
			workload, _, _ := runOperator(s.World, "ops/op")
			s.Supports[workload] = []*object.Object{s.Add(object.KindServiceAccount, "ops/account", gt.ChildOf(owner))}
			s.orders = s.Add(gt.Topic, "shop/topic", gt.ChildOf(owner), gt.Finalized(backup))
			return owner
		}},
		"the workload behind a webhook": {want: []string{"server"}, build: func(s *scene) *object.Object {
			s.Add(object.KindService, "ops/hook", gt.Body("spec: {selector: {app: hook}}"))
			s.orders = s.Add(graph.KindValidatingWebhook, "hook", gt.Body("webhooks: [{clientConfig: {service: {namespace: ops, name: hook}}}]"))
			return s.Add(object.KindDeployment, "ops/server", gt.Body("spec: {template: {metadata: {labels: {app: hook}}}}"))
		}},
		"nothing for a webhook that fails open": {build: func(s *scene) *object.Object {
			s.orders = s.Add(graph.KindValidatingWebhook, "hook", gt.Body("webhooks: [{failurePolicy: Ignore, clientConfig: {service: {namespace: ops, name: hook}}}]"))
			return s.Add(object.KindService, "ops/hook")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := &scene{World: gt.New(databases)}
			s.orders = s.Add(gt.Database, "shop/orders", gt.Finalized(backup))
			target := test.build(s)
			for _, d := range []*graph.Deletion{explore(t, s.World, test.propagation, target), s.Graph().Delete(test.propagation, target)} {
				needs, err := d.Strands(s.orders)
				NewWithT(t).Expect(err).NotTo(HaveOccurred())
				NewWithT(t).Expect(lost(needs)).To(ConsistOf(test.want))
			}
		})
	}
}

func TestAHeldPodKeepsItsOperatorRunning(t *testing.T) {
	g, w := NewWithT(t), gt.New()
	orders := w.Add(gt.Database, "shop/orders", gt.Finalized(backup))
	_, pod, account := runOperator(w, "shop/op")
	d, awaited := explore(t, w, "", w.Namespace("shop")), map[types.UID]bool{orders.UID: true}
	d.Hold(account, awaited)
	g.Expect(d.Strands(orders)).To(ConsistOf(HaveField("Role", graph.RoleOperator)))
	d.Hold(pod, awaited)
	g.Expect(d.Strands(orders)).To(BeEmpty())
}

func TestTheOrderThatFinishes(t *testing.T) {
	for name, test := range map[string]struct {
		build func(w *gt.World) []*object.Object
		// stages has the names that are deleted in each stage.
		stages string
		stuck  []string
		cycles int
	}{
		"objects, the rest, the operator, its access": {stages: "orders | settings | op | op-account", build: func(w *gt.World) []*object.Object {
			workload, _, account := runOperator(w, "shop/op")
			return []*object.Object{account, workload, w.Add(object.KindConfigMap, "shop/settings"), w.Add(gt.Database, "shop/orders", gt.Finalized(backup))}
		}},
		"a namespace after what is finalized in it": {stages: "orders | shop", build: func(w *gt.World) []*object.Object {
			runOperator(w, "shop/op")
			w.Add(gt.Database, "shop/orders", gt.Finalized(backup))
			return []*object.Object{w.Namespace("shop")}
		}},
		"an object before the one that owns its operator": {stages: "topic | broker", build: func(w *gt.World) []*object.Object {
			broker := w.Add(gt.Database, "shop/broker", gt.Finalized("example.com/broker"))
			runOperator(w, "shop/op", gt.OwnedBy(broker))
			return []*object.Object{broker, w.Add(gt.Topic, "shop/topic", gt.Finalized(backup))}
		}},
		"an object before what its spec names": {stages: "grant | instance | shop", build: func(w *gt.World) []*object.Object {
			w.Add(gt.Database, "shop/instance", gt.Finalized(backup))
			w.Add(gt.Topic, "shop/grant", gt.Finalized(backup), gt.Body("spec: {resourceRef: {name: instance}}"))
			return []*object.Object{w.Namespace("shop")}
		}},
		"an owner with what it owns, even if that names it": {stages: "cluster machine | shop", build: func(w *gt.World) []*object.Object {
			owner := w.Add(gt.Database, "shop/cluster", gt.Finalized(backup))
			w.Add(gt.Topic, "shop/machine", gt.OwnedBy(owner), gt.Finalized(backup), gt.Body("spec: {databaseName: cluster}"))
			return []*object.Object{w.Namespace("shop")}
		}},
		"the users of a finalized class with it": {stages: "class gateway", build: func(w *gt.World) []*object.Object {
			return []*object.Object{w.Add(gt.Tenant, "class", gt.Finalized(backup)), w.Add(gt.Topic, "shop/gateway", gt.Body("spec: {tenantName: class}"))}
		}},
		"objects that name each other together": {stages: "a b", cycles: 1, build: func(w *gt.World) []*object.Object {
			return []*object.Object{
				w.Add(gt.Topic, "shop/a", gt.Finalized(backup), gt.Body("spec: {topicRef: {name: b}}")),
				w.Add(gt.Topic, "shop/b", gt.Finalized(backup), gt.Body("spec: {topicRef: {name: a}}")),
			}
		}},
		"a webhook before its Service": {stages: "hook | server", build: func(w *gt.World) []*object.Object {
			return []*object.Object{w.Add(object.KindService, "ops/server"), w.Add(graph.KindValidatingWebhook, "hook", gt.Body("webhooks: [{clientConfig: {service: {namespace: ops, name: server}}}]"))}
		}},
		"an owner of children with its CRD, and not before": {stages: "databases.example.com", build: func(w *gt.World) []*object.Object {
			w.Add(object.KindSecret, "depot/copy", gt.ChildOf(w.Add(gt.Database, "shop/db", gt.Finalized(backup))))
			return []*object.Object{w.CRD(gt.Database)}
		}},
		"none for an owner of both an operator and its objects": {stages: "acme", stuck: []string{"op"}, build: func(w *gt.World) []*object.Object {
			owner := w.Add(gt.Tenant, "acme")
			runOperator(w, "shop/op", gt.OwnedBy(owner))
			w.Add(gt.Database, "shop/orders", gt.OwnedBy(owner), gt.Finalized(backup))
			return []*object.Object{owner}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), gt.New(databases)
			order, err := explore(t, w, "", test.build(w)...).Order(true)
			g.Expect(err).NotTo(HaveOccurred())
			var stages []string
			for _, stage := range order.Stages {
				stages = append(stages, strings.Join(names(stage), " "))
			}
			g.Expect(strings.Join(stages, " | ")).To(Equal(test.stages))
			g.Expect(lost(order.Stuck)).To(ConsistOf(test.stuck))
			g.Expect(order.Cycles).To(HaveLen(test.cycles))
		})
	}
}

func TestAnOrderNeverChangesWhatGoes(t *testing.T) {
	for seed := range uint64(300) {
		g, random := NewWithT(t), rand.New(rand.NewPCG(seed, 1))
		w := gt.Random(random)
		pick := func() *object.Object { return w.Objects[random.IntN(len(w.Objects))] }
		runOperator(w, "home/op", gt.OwnedBy(pick()))
		for range 3 {
			o := pick()
			*o = *o.WithFinalizer(backup, true)
		}
		d := explore(t, w, "", pick(), pick())
		order, err := d.Order(true)
		g.Expect(err).NotTo(HaveOccurred())

		var deleted []*object.Object
		for _, t := range slices.Concat(order.Stages...) {
			deleted = append(deleted, t.Object)
		}
		g.Expect(names(explore(t, w, "", deleted...).All())).To(ConsistOf(names(d.All())), "seed %d", seed)
		g.Expect(order.StageOf).To(HaveLen(len(d.All())), "seed %d", seed)
	}
}
