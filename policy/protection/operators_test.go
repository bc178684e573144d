package protection

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
)

// directory is a Directory in memory. A workload is ready and has rights across the cluster, unless it has a label that says otherwise.
type directory struct{ *gt.World }

var unready, confined = gt.Labelled("unready", "true"), gt.Labelled("confined", "true")

func (w world) Directory() Directory { return directory(w) }

func (d directory) Finalized() (all []graph.Finalized, _ error) {
	for _, o := range d.Objects {
		for _, finalizer := range o.FinalizersBy(object.ByOperator) {
			cohort := graph.Cohort{Kind: o.Kind, Namespace: o.Namespace, Finalizer: finalizer}
			if i := slices.IndexFunc(all, func(f graph.Finalized) bool { return f.Cohort == cohort }); i >= 0 {
				all[i].Count++
			} else {
				all = append(all, graph.Finalized{Cohort: cohort, Count: 1, Operator: d.Finalizers[finalizer]})
			}
		}
	}
	return all, nil
}

func (d directory) Named(workload object.Ref) *object.Object {
	o, _ := d.Get(workload)
	return o
}

func (d directory) Reconsider(f graph.Finalized) (graph.Finalized, error) { return f, nil }

func (d directory) Members(cohorts []graph.Finalized, _ bool) ([]*object.Object, error) {
	return slices.DeleteFunc(slices.Clone(d.Objects), func(o *object.Object) bool {
		return !slices.ContainsFunc(cohorts, func(f graph.Finalized) bool {
			return f.Kind == o.Kind && f.Namespace == o.Namespace && o.HasFinalizer(f.Finalizer)
		})
	}), nil
}

func (d directory) Describe(w *object.Object, _ []graph.Finalized) (graph.Workload, error) {
	return graph.Workload{Username: "account of " + w.Name, Wanted: true, Ready: w.Labels["unready"] == "", ClusterWide: w.Labels["confined"] == ""}, nil
}

func (d directory) Indispensable(w *object.Object, _ []graph.Finalized, _ func(*object.Object) bool, _ bool, _ time.Time) ([]*object.Object, error) {
	return d.Supports[w], nil
}

func (d directory) Controls(username string, kind schema.GroupKind) (bool, error) {
	return username == "controller of "+kind.Kind, nil
}

const dropTopic = "example.com/drop"

// installation is an operator in the namespace tools, whose finalizer a Topic in the namespace shop carries.
type installation struct {
	world
	workload, account, role, topic *object.Object
}

func install(workload ...gt.Edit) *installation {
	in := &installation{world: world{gt.New()}}
	in.workload, in.account, in.role = in.Add(object.KindDeployment, "tools/operator", workload...), in.Add(object.KindServiceAccount, "tools/operator"), in.Add(object.KindClusterRole, "operator")
	in.topic = in.Add(gt.Topic, "shop/news", gt.Finalized(dropTopic))
	in.Supports[in.workload] = []*object.Object{in.account, in.role}
	in.Finalizers[dropTopic] = graph.Operator{Attribution: graph.Observed, Workloads: []*object.Object{in.workload}}
	return in
}

// second adds another workload that removes the finalizer, and runs on some objects.
func (in *installation) second(age time.Duration, support []*object.Object, edits ...gt.Edit) {
	w := in.Add(object.KindDeployment, "tools/next", edits...)
	w.Created, in.Supports[w] = gt.Now.Add(-age), support
	in.Finalizers[dropTopic] = graph.Operator{Attribution: graph.SingledOut, Workloads: []*object.Object{in.workload, w}}
}

// owned gives objects a Database in the namespace tools as their controller.
func (in *installation) owned(objects ...*object.Object) *object.Object {
	owner := in.Add(gt.Database, "tools/broker")
	for _, o := range objects {
		gt.OwnedBy(owner)(o, nil)
		o.OwnerReferences[0].Controller = new(true)
	}
	return owner
}

// pruned puts objects into the inventory of a Kustomization.
func (in *installation) pruned(objects ...*object.Object) *object.Object {
	entries := ""
	for _, o := range objects {
		entries += "{id: '" + o.Namespace + "_" + o.Name + "_" + o.Kind.Group + "_" + o.Kind.Kind + "'},"
		o.Labels[gt.Kustomization.Group+"/name"], o.Labels[gt.Kustomization.Group+"/namespace"] = "stack", "flux"
	}
	return in.Add(gt.Kustomization, "flux/stack", gt.Finalized("finalizers.fluxcd.io"), gt.Body("{spec: {prune: true}, status: {inventory: {entries: [%s]}}}", entries))
}

func TestWhichDeletesAnOperatorsObjectsRefuse(t *testing.T) {
	const passes, refused, waits = "passes", "refused", "waits"
	of := func(o *object.Object) Request { return Request{Object: o} }
	for name, c := range map[string]struct {
		want     string
		policy   string
		workload []gt.Edit
		request  func(*installation) Request
	}{
		"its workload":           {want: refused, request: func(in *installation) Request { return of(in.workload) }},
		"its account":            {want: refused, request: func(in *installation) Request { return of(in.account) }},
		"its role":               {want: refused, request: func(in *installation) Request { return of(in.role) }},
		"its namespace":          {want: refused, request: func(in *installation) Request { return of(in.Namespace("tools")) }},
		"the CRD of its objects": {want: refused, request: func(in *installation) Request { return of(in.CRD(gt.Topic)) }},
		"another CRD":            {want: passes, request: func(in *installation) Request { return of(in.CRD(gt.Database)) }},
		"its object":             {want: passes, request: func(in *installation) Request { return of(in.topic) }},
		"its object's namespace": {want: passes, request: func(in *installation) Request { return of(in.Namespace("shop")) }},
		"its Pod": {want: passes, request: func(in *installation) Request {
			return of(in.Add(object.KindPod, "tools/operator-0", gt.OwnedBy(in.workload)))
		}},
		"with no finalized object": {want: passes, request: func(in *installation) Request { in.topic.Finalizers = nil; return of(in.workload) }},
		"a mere candidate": {want: passes, request: func(in *installation) Request {
			in.Finalizers[dropTopic] = graph.Operator{Attribution: graph.Candidates, Workloads: []*object.Object{in.workload}}
			return of(in.workload)
		}},
		"an operator that is a Pod": {want: passes, request: func(in *installation) Request {
			pod := in.Add(object.KindPod, "shop/db-1")
			in.Finalizers[dropTopic] = graph.Operator{Attribution: graph.Observed, Workloads: []*object.Object{pod}}
			return of(pod)
		}},
		"the support of an overridden workload": {want: passes, workload: []gt.Edit{gt.Labelled("belay.dev/allow-delete", "true")},
			request: func(in *installation) Request { return of(in.account) }},
		"a namespace that has its objects too": {want: passes, request: func(in *installation) Request {
			in.topic.Namespace = "tools"
			return of(in.Namespace("tools"))
		}},
		"a binding where it has no objects": {want: passes, request: func(in *installation) Request {
			in.Supports[in.workload] = []*object.Object{in.Add(object.KindRoleBinding, "blog/operator")}
			return of(in.Supports[in.workload][0])
		}},

		"its objects are terminating": {want: waits, request: func(in *installation) Request { in.topic.Deleted = gt.Now; return of(in.workload) }},
		"only some of them": {want: refused, request: func(in *installation) Request {
			in.Add(gt.Topic, "shop/sport", gt.Finalized(dropTopic)).Deleted = gt.Now
			return of(in.workload)
		}},
		"for longer than the timeout": {want: refused, request: func(in *installation) Request { in.topic.Deleted = gt.Now.Add(-2 * time.Hour); return of(in.workload) }},
		"their owner has just gone": {want: waits, request: func(in *installation) Request {
			gt.OwnedBy(&object.Object{Ref: object.Ref{Kind: gt.Database, Name: "pool"}, UID: "gone"})(in.topic, nil)
			return of(in.workload)
		}},
		"the collector doesn't wait": {want: refused, request: func(in *installation) Request {
			in.topic.Deleted = gt.Now
			return Request{Object: in.workload, Caller: Sweeper}
		}},
		"a set whose objects go first": {want: passes, request: func(in *installation) Request {
			return Request{Object: in.workload, With: []*object.Object{in.topic, in.CRD(gt.Topic)}, Ordered: true}
		}},
		"an ordered set, whose objects' owner has just gone": {want: passes, request: func(in *installation) Request {
			gt.OwnedBy(&object.Object{Ref: object.Ref{Kind: gt.Database, Name: "pool"}, UID: "gone"})(in.topic, nil)
			return Request{Object: in.workload, Ordered: true}
		}},
		"a set in no order": {want: refused, request: func(in *installation) Request { return Request{Object: in.workload, With: []*object.Object{in.topic}} }},

		"its owner": {want: refused, request: func(in *installation) Request { return of(in.owned(in.workload)) }},
		"an owner of it and of all its objects": {want: passes, request: func(in *installation) Request {
			in.topic.Namespace = "tools"
			return of(in.owned(in.workload, in.topic))
		}},
		"an owner of it, which owns its objects": {want: refused, request: func(in *installation) Request {
			in.topic.Namespace = "tools"
			gt.OwnedBy(in.workload)(in.topic, nil)
			return of(in.owned(in.workload))
		}},
		"a Kustomization of it and its objects": {want: passes, request: func(in *installation) Request {
			return of(in.pruned(in.workload, in.role, in.CRD(gt.Topic), in.topic))
		}},
		"a Kustomization that takes others' objects by their CRD": {want: refused, request: func(in *installation) Request {
			return of(in.pruned(in.workload, in.CRD(gt.Topic)))
		}},

		"its own work": {want: passes, request: func(in *installation) Request { return Request{Object: in.account, User: "account of operator"} }},
		"the work of the operator that made it": {want: passes, request: func(in *installation) Request {
			in.owned(in.workload)
			return Request{Object: in.workload, User: "controller of Database"}
		}},
		"a delete that leaves its Pods": {want: passes, request: func(in *installation) Request {
			return Request{Object: in.workload, Propagation: metav1.DeletePropagationOrphan}
		}},
		"another workload is ready":    {want: passes, request: func(in *installation) Request { in.second(0, nil); return of(in.workload) }},
		"another is starting":          {want: waits, request: func(in *installation) Request { in.second(time.Second, nil, unready); return of(in.workload) }},
		"another has long been down":   {want: refused, request: func(in *installation) Request { in.second(30*time.Minute, nil, unready); return of(in.workload) }},
		"another has the same role":    {want: refused, request: func(in *installation) Request { in.second(0, []*object.Object{in.role}); return of(in.role) }},
		"another shares its namespace": {want: refused, request: func(in *installation) Request { in.second(0, nil); return of(in.Namespace("tools")) }},

		"a tenant's workload":    {want: refused, workload: []gt.Edit{confined}, request: func(in *installation) Request { return of(in.workload) }},
		"a tenant's ClusterRole": {want: passes, workload: []gt.Edit{confined}, request: func(in *installation) Request { return of(in.role) }},
		"a tenant's CRD":         {want: passes, workload: []gt.Edit{confined}, request: func(in *installation) Request { return of(in.CRD(gt.Topic)) }},
		"an owner that a tenant chose": {want: passes, workload: []gt.Edit{confined}, request: func(in *installation) Request {
			gt.OwnedBy(in.Namespace("shop"))(in.workload, nil)
			in.topic.Namespace = "tools"
			return of(in.Namespace("shop"))
		}},

		"a workload that is not selected":  {want: passes, policy: "selector: {matchLabels: {a: b}}", request: func(in *installation) Request { return of(in.workload) }},
		"a namespace that is not selected": {want: passes, policy: "namespaceSelector: {matchLabels: {a: b}}", request: func(in *installation) Request { return of(in.workload) }},
		"an ignored finalizer":             {want: passes, policy: "corrections: [{finalizer: 'example.com/*', ignore: true}]", request: func(in *installation) Request { return of(in.workload) }},
		"ignored on another kind": {want: refused, policy: "corrections: [{finalizer: '*', kinds: [{kind: Secret}], ignore: true}]",
			request: func(in *installation) Request { return of(in.workload) }},
		"the workload that a correction names": {want: refused, policy: "corrections: [{finalizer: '*', workload: {namespace: tools, name: real}}]",
			request: func(in *installation) Request { return of(in.Add(object.KindDeployment, "tools/real")) }},
		"the one that it replaces": {want: passes, policy: "corrections: [{finalizer: '*', workload: {namespace: tools, name: real}}]",
			request: func(in *installation) Request { in.Add(object.KindDeployment, "tools/real"); return of(in.workload) }},
	} {
		t.Run(name, func(t *testing.T) {
			g, in := NewWithT(t), install(c.workload...)
			r := c.request(in)
			r.Now = gt.Now
			set := in.protect(t, "{operators: {"+c.policy+"}}")
			g.Expect(set.Policies[0].Errors).To(BeEmpty())
			refusals, err := set.Check(r, in)
			g.Expect(err).NotTo(HaveOccurred())
			got := passes
			if len(refusals) > 0 && refusals[0].Wait != nil {
				got = waits
			} else if len(refusals) > 0 {
				got = refused
			}
			g.Expect(got).To(Equal(c.want))
			if got != passes && r.Caller == Anyone {
				g.Expect(set.Concerns(set.Policies[0])).To(ContainElement(Satisfy(func(c Concern) bool { return c.describes(r.Object) })), "Belay is asked about it")
			}
		})
	}
}

func TestARefusalForAnOperatorGivesBothWaysOn(t *testing.T) {
	g, in := NewWithT(t), install()
	explain := func(visible bool) string {
		set := in.protect(t, "{operators: {}}")
		refusals, _ := set.Check(Request{Object: in.account, Now: gt.Now}, in)
		return set.Explain(refusals[0], Audience{MaySee: func(*object.Object) bool { return visible }, MayLabel: true})
	}
	g.Expect(explain(true)).To(HaveSuffix("it is needed by Topic.example.com/shop/news, whose finalizer example.com/drop only Deployment.apps/tools/operator removes; " +
		"delete what needs it first, or: kubectl label serviceaccounts/operator -n tools --overwrite belay.dev/allow-delete=true"))
	g.Expect(explain(false)).NotTo(Or(ContainSubstring("news"), ContainSubstring(dropTopic), ContainSubstring("Deployment")))

	in.pruned()
	in.Finalizers["finalizers.fluxcd.io"] = in.Finalizers[dropTopic]
	g.Expect(explain(true)).To(And(ContainSubstring("would also delete everything that those objects manage"), Not(ContainSubstring("delete what needs it first"))))
}

const usedDefinitions = "{group: apiextensions.k8s.io, kind: CustomResourceDefinition, onlyIfUsed: true}"

func TestAPrunedDefinitionIsInUseOnlyForObjectsThatWouldStay(t *testing.T) {
	g, in := NewWithT(t), install()
	stack := in.pruned(in.workload, in.role, in.CRD(gt.Topic), in.topic)
	check := func(o *object.Object) ([]Refusal, error) {
		set := in.protect(t, "{operators: {}, objects: ["+usedDefinitions+"]}")
		return set.Check(Request{Object: o, Now: gt.Now}, in)
	}
	in.Add(gt.Topic, "shop/retries", gt.OwnedBy(in.topic))
	g.Expect(check(stack)).To(BeEmpty())
	g.Expect(check(in.CRD(gt.Topic))).To(HaveLen(1), "the prune has to wait for the objects")

	in.Add(gt.Topic, "blog/posts")
	g.Expect(check(stack)).To(ConsistOf(HaveField("InUse", true)))
}

func TestTheOverrideOfAPruneLetsEachOfItsDeletesPass(t *testing.T) {
	g, in := NewWithT(t), install()
	managed := []*object.Object{in.workload, in.account, in.role, in.CRD(gt.Topic), in.Namespace("vault")}
	stack, keys := in.pruned(managed...), in.Add(object.KindSecret, "vault/keys")
	set := in.protect(t, "{operators: {}, objects: ["+usedDefinitions+", {kind: Secret}]}")
	refusals, err := set.Check(Request{Object: stack, Now: gt.Now}, in)
	g.Expect(refusals, err).To(HaveLen(1))
	g.Expect(refusals[0].ToLabel()).To(ConsistOf(in.workload, in.CRD(gt.Topic), keys))

	explain := func(visible func(*object.Object) bool) string {
		return set.Explain(refusals[0], Audience{MaySee: visible, MayLabel: true})
	}
	g.Expect(explain(func(*object.Object) bool { return true })).To(And(ContainSubstring("kubectl label secrets/keys -n vault"), ContainSubstring(" && ")))
	g.Expect(explain(func(o *object.Object) bool { return o != keys })).NotTo(Or(ContainSubstring("keys"), ContainSubstring("kubectl")))

	for _, o := range refusals[0].ToLabel() {
		o.Labels["belay.dev/allow-delete"] = "true"
	}
	for _, o := range append(managed, stack) {
		g.Expect(set.Check(Request{Object: o, Now: gt.Now}, in)).To(BeEmpty(), o.String())
	}
}

func TestTheStatusSaysWhoIsBehindEachFinalizer(t *testing.T) {
	g, in := NewWithT(t), install()
	in.Add(gt.Database, "blog/posts", gt.Finalized(dropTopic))
	in.Add(object.KindSecret, "blog/keys", gt.Finalized("vault.test/revoke"))
	in.Finalizers["vault.test/revoke"] = graph.Operator{Attribution: graph.Gone}
	status := in.protect(t, "{operators: {}}").Policies[0].Status
	g.Expect(status.Operators.Attributed).To(ConsistOf(And(
		HaveField("Finalizer", dropTopic), HaveField("Kinds", HaveLen(2)), HaveField("Objects", int32(2)), HaveField("Workloads", ConsistOf("Deployment/tools/operator")))))
	g.Expect(status.Operators.Unattributed).To(ConsistOf(And(HaveField("Finalizer", "vault.test/revoke"), HaveField("Attribution", "Gone"))))
	g.Expect(status.Protected).To(HaveLen(5), "the workload, its account and role, and two CRDs")

	in.Finalizers["vault.test/revoke"] = graph.Operator{Attribution: graph.Observed, Workloads: []*object.Object{in.Add(object.KindPod, "blog/vault-1")}}
	status = in.protect(t, "{operators: {}}").Policies[0].Status
	g.Expect(status.Operators.Unattributed).To(ConsistOf(HaveField("Workloads", ConsistOf("Pod/blog/vault-1"))))
}
