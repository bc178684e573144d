package policy_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// tearingDown gives the teardown of a namespace whose deletion began at the epoch.
func tearingDown(namespace *object.Object, specs ...string) teardown.Teardown {
	in := policy.Input{Kinds: servedKinds(), Namespace: "belay-system"}
	for i, spec := range specs {
		in.Teardown = append(in.Teardown, teardownPolicy(fmt.Sprint("p", i), spec))
	}
	return policy.Compile(in).Teardown.ForNamespace(edited(namespace, func(o *object.Object) { o.Deleted = epoch }))
}

var shop = draft(object.KindNamespace, "shop")

func TestWhichNamespacesAreHeld(t *testing.T) {
	g := NewWithT(t)
	g.Expect(tearingDown(shop, "").Holding()).To(BeTrue())
	g.Expect(tearingDown(shop, "").Deadline()).To(Equal(epoch.Add(time.Hour)))
	for name, free := range map[string]teardown.Teardown{
		"released":     tearingDown(edited(shop, labelled(v1alpha1.LabelTeardown, v1alpha1.TeardownReleased)), ""),
		"Audit":        tearingDown(shop, "mode: Audit"),
		"invalid":      tearingDown(shop, "hold: []"),
		"not selected": tearingDown(shop, "namespaceSelector: {matchLabels: {a: b}}"),
		"kube-system":  tearingDown(draft(object.KindNamespace, "kube-system"), ""),
		"Belay's own":  tearingDown(draft(object.KindNamespace, "belay-system"), ""),
		"live":         {Namespace: shop, Policies: tearingDown(shop, "").Policies},
	} {
		g.Expect(free.Holding()).To(BeFalse(), name)
	}
}

func TestWhatIsHeldAndWhatIsAwaited(t *testing.T) {
	const secrets = "hold: [{kind: Secret, selector: {matchLabels: {a: b}}}, {kind: Secret, selector: {matchLabels: {c: d}}}]"
	busy := finalized("example.com/db/backup")
	for name, c := range map[string]struct {
		spec          string
		object        *object.Object
		held, awaited bool
	}{
		"RBAC":                        {"", draft(roleBinding, "x"), true, false},
		"RBAC with a finalizer":       {"", draft(role, "x", busy), true, false},
		"a list replaces the default": {secrets, draft(account, "x", busy), false, true},
		"either selector":             {secrets, draft(secret, "x", labelled("c", "d")), true, false},
		"a dependent is not held":     {secrets, draft(secret, "x", labelled("c", "d"), busy), false, true},
		"Pods hold NetworkPolicies":   {"hold: [{kind: Pod}]", draft(netPolicy, "x"), true, false},
		"any finalizer":               {"", draft(widget, "x", busy), false, true},
		"Belay's and Kubernetes'":     {"", draft(widget, "x", finalized(v1alpha1.FinalizerChild, v1alpha1.FinalizerCascade, "orphan", "kubernetes.io/pvc-protection")), false, false},
		"a star matches a slash":      {"waitFor: {finalizers: ['example.*up']}", draft(widget, "x", busy), false, true},
		"a glob matches all of it":    {"waitFor: {finalizers: ['example.com/db', 'db/backup']}", draft(widget, "x", busy), false, false},
		"an exception":                {"waitFor: {exceptFinalizers: ['*/backup']}", draft(widget, "x", busy), false, false},
		"another kind":                {"waitFor: {kinds: [{kind: Pod}]}", draft(widget, "x", busy), false, false},
	} {
		g, td := NewWithT(t), tearingDown(shop, c.spec)
		g.Expect(td.Lists(c.object)).To(Equal(c.held), name)
		g.Expect(td.Judge(teardown.Survey{Objects: []*object.Object{c.object}}, epoch).Release).To(Equal(!c.awaited), name)
		g.Expect(!c.awaited || td.Matters(c.object) && td.Reads(c.object.Kind)).To(BeTrue(), name)
	}
}

func TestPoliciesAddUpAndTimeOutOneByOne(t *testing.T) {
	g, td := NewWithT(t), tearingDown(shop, "timeout: 1m", "timeout: 10m, waitFor: {finalizers: [slow]}")
	survey := teardown.Survey{Objects: []*object.Object{draft(widget, "quick", finalized("quick")), draft(widget, "slow", finalized("slow"))}}
	g.Expect(td.Judge(survey, epoch).Dependents).To(HaveLen(2))
	v := td.Judge(survey, epoch.Add(time.Minute))
	g.Expect(v.Release).To(BeFalse())
	g.Expect(td.Explain(v.Wait)).To(Equal("1 dependent left (Widget/slow, finalizer slow); until 2026-03-01 12:10:00 UTC, or: kubectl label namespace shop belay.dev/teardown=released"))
	g.Expect(td.Judge(survey, epoch.Add(10*time.Minute))).To(And(HaveField("Release", true), HaveField("TimedOut", true), HaveField("Dependents", HaveLen(2))))
	g.Expect(td.Judge(teardown.Survey{}, epoch.Add(time.Hour))).To(And(HaveField("Release", true), HaveField("TimedOut", false)))
}

func TestKindThatCannotBeListedKeepsTheHold(t *testing.T) {
	g := NewWithT(t)
	for _, kind := range []schema.GroupKind{widget, {Group: widget.Group}} {
		survey := teardown.Survey{Blind: []teardown.BlindSpot{{Kind: kind, Err: errDown}}}
		v := tearingDown(shop, "").Judge(survey, epoch)
		g.Expect(v.Release).To(BeFalse())
		g.Expect(v.String()).To(And(ContainSubstring("example.com"), ContainSubstring("can't be listed")))
		g.Expect(tearingDown(shop, "waitFor: {kinds: [{group: example.com, kind: Widget}]}").Judge(survey, epoch).Release).To(BeFalse())
		g.Expect(tearingDown(shop, "waitFor: {kinds: [{kind: Pod}]}").Judge(survey, epoch).Release).To(BeTrue())
	}
}

func TestACollectionDeleteSkipsAHeldObjectOnlyWhileItWouldShieldOthers(t *testing.T) {
	kept, deleted := labelled("a", "b"), func(o *object.Object) { o.Deleted = epoch }
	for name, c := range map[string]struct {
		other *object.Object
		skips bool
	}{
		"an unheld one sorts after it":    {draft(secret, "z"), true},
		"an unheld one sorts before it":   {draft(secret, "a"), false},
		"the one after it is held too":    {draft(secret, "z", kept), false},
		"the one after it is going":       {draft(secret, "z", deleted), false},
		"any unheld Pod is left":          {draft(object.KindPod, "a"), true},
		"an unheld Pod is still stopping": {draft(object.KindPod, "a", deleted), true},
		"only held Pods are left":         {draft(object.KindPod, "z", kept), false},
	} {
		held := draft(c.other.Kind, "m", kept)
		all := []*object.Object{held, c.other}
		td := tearingDown(shop, "hold: [{kind: "+held.Kind.Kind+", selector: {matchLabels: {a: b}}}]")
		v := td.Judge(teardown.Survey{Objects: append(all, draft(widget, "busy", finalized("x")))}, epoch)
		NewWithT(t).Expect(v.Skips(held, all, epoch)).To(Equal(c.skips), name)
	}
}
