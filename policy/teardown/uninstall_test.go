package teardown_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	backup     = "example.com/backup"
	holdNeeded = "{scope: HelmRelease, holdNeeded: true, timeout: 10m}"
)

// chart is a world with a Helm release, whose operator removes the finalizer backup.
type chart struct {
	*gt.World
	*WithT
	operator, account *object.Object
	targets           []*object.Object
}

func newChart(t *testing.T) *chart {
	c := &chart{World: gt.New(), WithT: NewWithT(t)}
	c.operator, c.account = c.lists(c.Add(object.KindDeployment, "shop/operator")), c.lists(c.Add(object.KindServiceAccount, "shop/operator"))
	c.serves(backup, c.operator, c.account)
	return c
}

func (c *chart) lists(o *object.Object) *object.Object {
	c.targets = append(c.targets, o)
	return o
}

func (c *chart) serves(finalizer string, workload *object.Object, support ...*object.Object) {
	c.Finalizers[finalizer] = graph.Operator{Attribution: graph.SingledOut, Workloads: []*object.Object{workload}}
	c.Supports[workload] = support
}

func (c *chart) under(specs ...string) (teardown.Uninstall, *teardown.Plan) {
	policies := make([]v1alpha1.TeardownPolicy, len(specs))
	for i, spec := range specs {
		policies[i].Name, policies[i].Spec = string(rune('a'+i)), gt.Decode[v1alpha1.TeardownPolicySpec](spec)
	}
	set := teardown.NewSet(policies, &protection.Set{}, c.Kinds, "belay-system")
	u := set.Uninstall(c.Namespace("shop"), gt.Now)
	return u, u.Plan(c.Graph(), c.targets, teardown.Survey{Objects: c.Objects})
}

func (c *chart) judge(target *object.Object, specs ...string) teardown.Verdict {
	u, plan := c.under(specs...)
	return u.Judge(plan, target, gt.Now)
}

func deleted(o *object.Object, _ object.Content) { o.Deleted = gt.Now }

func awaited(v teardown.Verdict) (objects []*object.Object) {
	for _, d := range v.Dependents {
		objects = append(objects, d.Object)
	}
	return objects
}

func stillThere(objects ...*object.Object) map[types.UID]*object.Object {
	live := map[types.UID]*object.Object{}
	for _, o := range objects {
		live[o.UID] = o
	}
	return live
}

func TestOnlyWhatADependentNeedsWaitsForIt(t *testing.T) {
	c := newChart(t)
	password, unneeded := c.lists(c.Add(object.KindSecret, "shop/password")), c.lists(c.Add(object.KindDeployment, "shop/web"))
	database := c.lists(c.Add(gt.Database, "shop/orders", gt.Finalized(backup), gt.Body("{spec: {secretName: password}}")))

	for _, needed := range []*object.Object{c.operator, c.account, password} {
		verdict := c.judge(needed, holdNeeded)
		c.Expect(awaited(verdict)).To(ConsistOf(database), "%s", needed)
		c.Expect(verdict.Sweep).To(ConsistOf(database))
	}
	c.Expect(c.judge(unneeded, holdNeeded).Release).To(BeTrue())
	c.Expect(c.judge(database, holdNeeded).Release).To(BeTrue())
}

func TestOneWaitStartsTheDependentsOfEveryHeldObject(t *testing.T) {
	c := newChart(t)
	c.serves("example.com/other", c.Add(object.KindDeployment, "other/operator"))
	first, _ := c.lists(c.Add(object.KindSecret, "shop/first")), c.lists(c.Add(object.KindSecret, "shop/second"))
	a := c.lists(c.Add(gt.Topic, "shop/a", gt.Finalized("example.com/other"), gt.Body("{spec: {secretName: first}}")))
	b := c.lists(c.Add(gt.Topic, "shop/b", gt.Finalized("example.com/other"), gt.Body("{spec: {secretName: second}}")))
	c.lists(c.Add(gt.Topic, "shop/needs-nothing", gt.Finalized("example.com/other")))

	verdict := c.judge(first, holdNeeded)
	c.Expect(awaited(verdict)).To(ConsistOf(a))
	c.Expect(verdict.Sweep).To(ConsistOf(a, b))
}

func TestAnUninstallNeverDeletesOrAwaitsALiveObjectOutsideItsRelease(t *testing.T) {
	c := newChart(t)
	definition, namespace := c.lists(c.CRD(gt.Database)), c.lists(c.Namespace("shop"))
	definition.Finalizers, namespace.Finalizers = []string{backup}, []string{backup}
	users := c.Add(gt.Database, "shop/users", gt.Finalized(backup))

	u, plan := c.under(holdNeeded, "{scope: HelmRelease, hold: [{group: apps, kind: Deployment}]}")
	for _, target := range c.targets {
		c.Expect(u.Judge(plan, target, gt.Now)).To(And(HaveField("Release", true), HaveField("Sweep", BeEmpty())), "%s", target)
	}
	c.Expect(plan.Stranded).To(ConsistOf(teardown.Dependent{Object: users, Finalizer: backup}))
}

func TestATerminatingOutsiderIsAwaitedUnlessTheUninstallHasDeletedIt(t *testing.T) {
	c := newChart(t)
	definition := c.lists(c.CRD(gt.Database))
	draining := c.Add(gt.Database, "other/draining", gt.Finalized(backup), deleted)
	c.serves("example.com/other", c.Add(object.KindDeployment, "other/operator"))
	c.Add(gt.Topic, "shop/prying", gt.Finalized("example.com/other"), deleted, gt.Body("{spec: {serviceAccountName: operator}}"))

	verdict := c.judge(c.account, holdNeeded)
	c.Expect(awaited(verdict)).To(ConsistOf(draining))
	c.Expect(verdict.Sweep).To(BeEmpty())

	definition.Deleted = gt.Now
	c.Expect(c.judge(c.account, holdNeeded).Release).To(BeTrue())
}

func TestAReleasesDependentsGoInTheGraphsOrder(t *testing.T) {
	c := newChart(t)
	broker := c.lists(c.Add(gt.Database, "shop/broker", gt.Finalized(backup)))
	topic := c.lists(c.Add(gt.Topic, "shop/orders", gt.Finalized("example.com/topic")))
	c.serves("example.com/topic", c.Add(object.KindDeployment, "shop/topics", gt.OwnedBy(broker)))
	definition := c.lists(c.CRD(gt.Topic))

	u, plan := c.under(holdNeeded)
	first := u.Judge(plan, c.operator, gt.Now)
	c.Expect(awaited(first)).To(ConsistOf(broker, topic))
	c.Expect(first.Sweep).To(ConsistOf(topic))
	c.Expect(u.Judge(plan.Updated(stillThere(broker), gt.Now), c.operator, gt.Now).Sweep).To(ConsistOf(broker))
	c.Expect(u.Judge(plan.Updated(nil, gt.Now), c.operator, gt.Now).Release).To(BeTrue())

	c.Expect(awaited(u.Judge(plan, broker, gt.Now))).To(ConsistOf(topic))
	c.Expect(awaited(u.Judge(plan, definition, gt.Now))).To(ContainElement(topic), "users' Topics must not go while their operator runs")
	c.Expect(u.Judge(plan.Without(map[types.UID]bool{topic.UID: true}), c.operator, gt.Now).Sweep).To(ConsistOf(broker))
}

func TestTwoDependentsThatNameEachOtherGoTogether(t *testing.T) {
	c := newChart(t)
	database := c.lists(c.Add(gt.Database, "shop/a", gt.Finalized(backup), gt.Body("{spec: {topicRef: {name: b}}}")))
	topic := c.lists(c.Add(gt.Topic, "shop/b", gt.Finalized(backup), gt.Body("{spec: {databaseRef: {name: a}}}")))

	c.Expect(c.judge(c.operator, holdNeeded).Sweep).To(ConsistOf(database, topic))
	c.Expect(c.judge(database, holdNeeded).Release).To(BeTrue())
	c.Expect(c.judge(topic, holdNeeded).Release).To(BeTrue())
}

func TestWhatUsesADependentGoesWithIt(t *testing.T) {
	c := newChart(t)
	class := c.lists(c.Add(gt.Tenant, "class", gt.Finalized(backup)))
	user := c.lists(c.Add(gt.Topic, "shop/user", gt.Body("{spec: {tenantName: class}}")))
	c.lists(c.Add(gt.Topic, "shop/unrelated"))

	c.Expect(c.judge(c.operator, holdNeeded).Sweep).To(ConsistOf(class, user))
}

func TestWhatATargetOwnsIsAwaitedUntilTheCollectorHasHadItsTime(t *testing.T) {
	c := newChart(t)
	pool := c.lists(c.Add(gt.Tenant, "pool"))
	node := c.Add(gt.Database, "shop/node", gt.OwnedBy(pool), gt.Finalized(backup))

	u, plan := c.under(holdNeeded)
	c.Expect(u.Judge(plan, c.operator, gt.Now).Sweep).To(ConsistOf(pool), "only what Helm deletes by name")
	plan = plan.Updated(stillThere(node), gt.Now)
	c.Expect(u.Judge(plan, c.operator, gt.Now)).To(And(HaveField("Release", false), HaveField("Sweep", BeEmpty())))
	c.Expect(plan.Updated(stillThere(object.WithoutReference(node, pool.UID)), gt.Now).Remaining()).To(BeZero(), "orphaned")
	c.Expect(plan.Updated(stillThere(node), gt.Now.Add(time.Minute)).Remaining()).To(BeZero())
}

func TestNothingWaitsWhereThatCannotHelp(t *testing.T) {
	c := newChart(t)
	claim := c.lists(c.Add(object.KindClaim, "shop/data", gt.Finalized(backup)))
	c.lists(c.Volume(claim, "Retain", gt.Finalized(backup)))
	password := c.lists(c.Add(object.KindSecret, "shop/password"))
	c.lists(c.Add(gt.Database, "shop/abandoned", gt.Finalized("example.com/gone"), gt.Body("{spec: {secretName: password}}")))

	for _, target := range []*object.Object{c.operator, c.account, claim, password} {
		c.Expect(c.judge(target, holdNeeded).Release).To(BeTrue(), "%s", target)
	}
}

func TestPoliciesOnAnUninstallAddUpAndTimeOutOneByOne(t *testing.T) {
	c := newChart(t)
	listed := c.lists(c.Add(object.KindConfigMap, "shop/listed"))
	database := c.lists(c.Add(gt.Database, "shop/orders", gt.Finalized(backup)))
	u, plan := c.under(holdNeeded, "{scope: HelmRelease, timeout: 1m, hold: [{kind: ConfigMap}]}")

	c.Expect(awaited(u.Judge(plan, listed, gt.Now))).To(ConsistOf(database))
	later := gt.Now.Add(2 * time.Minute)
	c.Expect(u.Judge(plan, listed, later)).To(And(HaveField("Release", true), HaveField("TimedOut", true), HaveField("Sweep", BeEmpty())))
	c.Expect(u.Judge(plan, c.operator, later).Release).To(BeFalse())
}

func TestWhatCannotBeReadKeepsHelmWaitingAndDeletesNothing(t *testing.T) {
	c := newChart(t)
	c.lists(c.Add(gt.Database, "shop/orders", gt.Finalized(backup)))
	c.Failing[gt.Database] = true

	c.Expect(c.judge(c.operator, holdNeeded)).To(And(HaveField("Release", false), HaveField("Blind", HaveLen(1)), HaveField("Sweep", BeEmpty())))
}
