package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

type forecast struct {
	Steps   []step
	Notes   []string
	Outcome string
}

type step struct {
	Stage            int
	Action           string
	Object           ref
	Keys, Finalizers []string
}

func (s step) goes() bool { return s.Action == "delete" || s.Action == "hold" || s.Action == "prune" }

// of is the zero step for an object that the plan doesn't mention.
func (f forecast) of(obj client.Object) step {
	for _, s := range f.Steps {
		if s.Object.Namespace == obj.GetNamespace() && s.Object.Name == obj.GetName() {
			return s
		}
	}
	return step{}
}

func (f forecast) actions(objects []client.Object) map[string]string {
	actions := map[string]string{}
	for _, obj := range objects {
		actions[obj.GetName()] = f.of(obj).Action
	}
	return actions
}

// comesTrue follows what happens to the objects, and fails where that departs from the plan.
// It plays the operator of each finalizer, and until it has, no later stage may begin.
func (f forecast) comesTrue(e *harness.Env, objects []client.Object) {
	e.T.Helper()
	objects = slices.SortedFunc(slices.Values(objects), func(a, b client.Object) int { return f.of(a).Stage - f.of(b).Stage })
	var going, staying []client.Object
	for _, obj := range objects {
		s := f.of(obj)
		if !s.goes() {
			staying = append(staying, obj)
			continue
		}
		going = append(going, obj)
		for _, finalizer := range s.Finalizers {
			e.Eventually(e.Live(obj)).Should(harness.BeTerminating())
			e.Stays(slices.DeleteFunc(slices.Clone(objects), func(later client.Object) bool { return f.of(later).Stage <= s.Stage })...)
			e.RemoveFinalizer(obj, finalizer)
		}
	}
	e.Gone(going...)
	e.Stays(staying...)
	for _, obj := range staying {
		if config, ok := obj.(*corev1.ConfigMap); ok {
			want := maps.Clone(config.Data)
			maps.DeleteFunc(want, func(key, _ string) bool { return slices.Contains(f.of(obj).Keys, key) })
			now := harness.ConfigMap(config.Namespace, config.Name)
			e.Refresh(now)
			e.Expect(now.Data).To(Equal(want))
		}
	}
}

func planned(e *harness.Env, args ...string) forecast {
	e.T.Helper()
	args = append([]string{"plan"}, args...)
	belay(e, args...)
	return report[forecast](e, args...)
}

// plannedUnder gives belay plan a policy that has not been applied.
func plannedUnder(e *harness.Env, policy client.Object, args ...string) (f forecast) {
	e.T.Helper()
	kind, err := e.Client.GroupVersionKindFor(policy)
	e.Must(err)
	policy.GetObjectKind().SetGroupVersionKind(kind)
	manifest, err := json.Marshal(policy)
	e.Must(err)
	args = append([]string{"plan", "-f", "-"}, args...)
	answering(e, string(manifest), args...)
	e.Must(json.Unmarshal([]byte(answering(e, string(manifest), append(args, "-o", "json")...).stdout), &f))
	return f
}

func planOfAnOwner(e *harness.Env) {
	p := e.Ownership(harness.Widgets, harness.Secrets, harness.ConfigMaps, harness.Widgets, roles, v1alpha1.Kind{Kind: "Namespace"})
	p.Spec.SharedKeys = "[owner.metadata.name]"
	e.Apply(p)
	home, shop := e.Namespace().Name, e.Namespace().Name
	owner, other := cluster.Widget.New(home, "owner"), cluster.Widget.New(home, "other")
	e.Create(owner, other)
	mark := e.Mark(owner)
	middle := harness.Marked(cluster.Widget.New(shop, "middle"), mark)
	space := harness.Marked(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name("space"), Labels: e.Labels()}}, mark)
	shared := harness.Marked(harness.ConfigMap(shop, "shared"), mark+","+e.Mark(other))
	shared.Data = map[string]string{"owner": "1", "other": "2"}
	children := []client.Object{
		middle, space, shared, harness.Marked(role(shop, "access"), mark),
		harness.Annotated(harness.Marked(harness.Secret(shop, "kept"), mark), v1alpha1.AnnotationKeep, "true"),
	}
	e.Create(children...)
	grandchild := harness.Finalized(harness.Marked(harness.Secret(home, "grandchild"), e.Mark(middle)), backup)
	rest := []client.Object{
		grandchild, harness.Secret(space.Name, "inside"), harness.Secret(shop, "unrelated"),
		referring(e, harness.Secret(home, "native"), owner), referring(e, harness.Secret(home, "native-shared"), owner, other),
	}
	e.Create(rest...)
	e.Bound(owner, children...)
	e.Bound(middle, grandchild)
	e.Bound(other, shared)

	f := planned(e, "widget/owner", "-n", home)
	objects := slices.Concat([]client.Object{owner, other}, children, rest)
	e.Expect(f.actions(objects)).To(Equal(map[string]string{
		"owner": "delete", "middle": "delete", "grandchild": "delete", space.Name: "delete", "inside": "delete", "access": "delete", "native": "delete",
		"shared": "trim", "kept": "keep", "native-shared": "keep", "other": "", "unrelated": "",
	}))
	e.Expect(f.of(shared).Keys).To(ConsistOf("owner"))
	e.Delete(owner)
	f.comesTrue(e, objects)
}

func planOfChildrenThatGoLater(e *harness.Env) {
	late, audit := e.Ownership(harness.Widgets, harness.Secrets), e.Ownership(harness.Widgets, harness.ConfigMaps)
	late.Spec.DeleteChildren, audit.Spec.Mode = v1alpha1.DeleteAfterOwner, v1alpha1.ModeAudit
	e.Apply(late, audit)
	home := e.Namespace().Name
	owner := stuckWidget(e, home, "owner", "someone")
	objects := []client.Object{harness.Marked(harness.Secret(home, "late"), e.Mark(owner)), harness.Marked(harness.ConfigMap(home, "audited"), e.Mark(owner))}
	e.Create(objects...)
	e.Bound(owner, objects[0])

	f := planned(e, "widget/owner", "-n", home)
	e.Expect(f.actions(objects)).To(Equal(map[string]string{"late": "delete", "audited": "keep"}))
	e.Delete(owner)
	f.comesTrue(e, append(objects, owner))
}

func planOfAnOrphaning(e *harness.Env) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	home := e.Namespace().Name
	owner := cluster.Widget.New(home, "owner")
	e.Create(owner)
	objects := []client.Object{harness.Marked(harness.Secret(home, "child"), e.Mark(owner)), referring(e, harness.Secret(home, "native"), owner)}
	e.Create(objects...)
	e.Bound(owner, objects[0])
	awaitCollector(e, home)

	f := planned(e, "widget/owner", "-n", home, "--cascade=orphan")
	e.Expect(f.actions(objects)).To(Equal(map[string]string{"child": "keep", "native": "keep"}))
	e.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	f.comesTrue(e, append(objects, owner))
}

func planOfANamespace(e *harness.Env) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets), e.Teardown())
	shop, elsewhere := e.Namespace(), e.Namespace().Name
	orders, stock := stuckWidget(e, shop.Name, "orders", "someone"), cluster.Widget.New(shop.Name, "stock")
	child := harness.Marked(harness.Secret(elsewhere, "of-both"), e.Mark(orders)+","+e.Mark(stock))
	objects := []client.Object{stock, child, role(shop.Name, "operator"), harness.Secret(shop.Name, "plain")}
	e.Create(objects...)
	e.Bound(orders, child)
	e.Bound(stock, child)

	f := planned(e, "ns/"+shop.Name)
	e.Expect(f.actions(objects)).To(Equal(map[string]string{"stock": "delete", "plain": "delete", "of-both": "delete", "operator": "hold"}))
	e.Delete(shop)
	f.comesTrue(e, append(objects, orders, shop))
}

func planOfACRD(e *harness.Env) {
	kind := e.NewKind("Source", false)
	e.Install(kind)
	e.Apply(e.Ownership(kind.PolicyKind(), harness.Secrets))
	home := e.Namespace().Name
	owner := kind.New(home, "owner")
	child := harness.Marked(harness.Secret(home, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)

	f := planned(e, "crd/"+kind.CRD().Name)
	e.Expect(f.actions([]client.Object{owner, child})).To(Equal(map[string]string{"owner": "delete", "child": "keep"}))
	e.Delete(kind.CRD())
	f.comesTrue(e, []client.Object{kind.CRD(), child})
}

func planOfAPolicy(e *harness.Env) {
	home := e.Namespace().Name
	owner := harness.ConfigMap(home, "source")
	owner.Data = map[string]string{"wanted": ""}
	wanted, dropped := harness.Marked(harness.Secret(home, "wanted"), e.Mark(owner)), harness.Marked(harness.Secret(home, "dropped"), e.Mark(owner))
	objects := []client.Object{
		wanted, dropped, harness.Marked(harness.Secret(home, "early"), "ConfigMap/later"),
		harness.Marked(harness.Secret(home, "garbled"), "?"), harness.Secret(home, "unmarked"),
	}
	e.Create(append(objects, owner)...)
	p := e.Ownership(harness.ConfigMaps, harness.Secrets)
	p.Spec.KeepWhile = "child.metadata.name in owner.data"
	plan := func(args ...string) forecast { return plannedUnder(e, p, args...) }

	f := plan()
	e.Expect(f.actions(objects)).To(Equal(map[string]string{"wanted": "bind", "dropped": "prune", "early": "report", "garbled": "report", "unmarked": ""}))
	e.Expect(f.Notes).To(BeEmpty())
	e.Expect(plan("cm/source", "-n", home).of(wanted).Action).To(Equal("delete"))
	e.Expect(e.Live(wanted)()).To(harness.BeUnstamped())
	e.Apply(p)
	e.Bound(owner, wanted)

	applied := p.Spec.DeepCopy()
	p.Spec.KeepWhile, p.Spec.PruneLimit = "false", new(int32(0))
	e.Expect(plan().Notes).To(ContainElement(ContainSubstring("would pause")))
	p.Spec = *applied
	p.Spec.Children.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"narrower": "true"}}
	e.Expect(plan().of(wanted).Action).To(Equal("release"))

	f.comesTrue(e, objects)

	e.Create(harness.Marked(harness.Secret(home, "dropped"), e.Mark(owner)))
	e.Eventually(func() map[string]orphan { return orphansIn(e, home) }).WithPolling(2 * time.Second).Should(Equal(map[string]orphan{
		"dropped": {"contested", false}, "early": {"pending", true}, "garbled": {"unreadable", false},
	}))
}

func planOfAProtection(e *harness.Env) {
	home := e.Namespace().Name
	owner := harness.ConfigMap(home, "owner")
	e.Create(owner)
	// They are more than a status lists.
	var labelled []client.Object
	for i := range 60 {
		labelled = append(labelled, referring(e, harness.Labelled(harness.Secret(home, fmt.Sprint("key-", i)), harness.CaseLabel, e.ID), owner))
	}
	e.Create(append(labelled, harness.Secret(home, "unlabelled"))...)
	p := e.Protection(nil, v1alpha1.Protect{Kind: harness.Secrets, Selector: e.Selector()})
	p.Spec.Mode = v1alpha1.ModeAudit

	f := plannedUnder(e, p)
	e.Expect(f.Steps).To(And(HaveLen(len(labelled)), HaveEach(HaveField("Action", "protect"))))
	e.Expect(f.Notes).To(ConsistOf(ContainSubstring("Audit mode")))
	e.Expect(plannedUnder(e, p, "cm/owner", "-n", home).Outcome).To(Equal("refused"))

	p.Spec.Mode = v1alpha1.ModeEnforce
	e.Apply(p)
	// Belay takes a moment to learn which kinds own the protected objects.
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, owner, client.DryRunAll) }).Should(MatchError(ContainSubstring("is protected")))
	e.Expect(planned(e, "cm/owner", "-n", home, "--cascade=orphan").Outcome).To(Equal("finishes"))
	e.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationOrphan))
}

func planOfANamespaceWithANeededObject(e *harness.Env) {
	shop := e.Namespace()
	orders := stuckWidget(e, shop.Name, "orders", "someone")
	e.Change(orders, func() { harness.Labelled(orders, harness.CaseLabel, e.ID) })
	objects := []client.Object{harness.Secret(shop.Name, "credentials"), harness.Secret(shop.Name, "plain")}
	e.Create(objects...)
	e.Apply(e.Protection(&v1alpha1.NeededBy{Kinds: []v1alpha1.DependentKind{{Kind: harness.Widgets, Selector: e.Selector()}}},
		v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Value: "credentials"}}))

	f := planned(e, "ns/"+shop.Name)
	e.Expect(f.actions(objects)).To(Equal(map[string]string{"credentials": "hold", "plain": "delete"}))
	e.Delete(shop)
	f.comesTrue(e, append(objects, orders, shop))
}

func planOfAHelmTeardown(e *harness.Env) {
	home, p := e.Namespace(), e.Teardown()
	p.Spec.Scope = v1alpha1.ScopeHelmRelease
	e.Expect(plannedUnder(e, p).of(home).Action).To(Equal("protect"))
}
