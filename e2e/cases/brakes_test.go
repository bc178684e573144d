package cases

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// sourceWithChildren creates a ConfigMap with Secrets in two other namespaces.
func sourceWithChildren(e *harness.Env, count int) (source *corev1.ConfigMap, children []client.Object) {
	source = harness.ConfigMap(e.Namespace().Name, "source")
	namespaces := []string{e.Namespace().Name, e.Namespace().Name}
	for i := range count {
		children = append(children, harness.Marked(harness.Secret(namespaces[i%2], fmt.Sprint("copy-", i)), e.Mark(source)))
	}
	e.Create(source)
	e.Create(children...)
	e.Bound(source, children...)
	return source, children
}

func replaceByForce(e *harness.Env, source client.Object) string {
	e.T.Helper()
	out, err := e.Kubectl(fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: %s, name: %s}", source.GetNamespace(), source.GetName()), "replace", "--force", "--validate=false", "-f", "-")
	e.Expect(err).NotTo(HaveOccurred(), out)
	return out
}

func pausedCascade(e *harness.Env, policy *v1alpha1.OwnershipPolicy, children int) (token string) {
	e.T.Helper()
	e.Eventually(e.Condition(policy, v1alpha1.ConditionPaused)).Should(And(HaveField("Reason", "CascadeLimit"), HaveField("Message", ContainSubstring("delete %d children", children))))
	return cluster.ApprovalIn(meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionPaused).Message)
}

func TestDeletingAnOwnerWarnsAndLeavesARecord(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Ownership(harness.ConfigMaps, harness.Secrets)
	e.Apply(policy, e.Ownership(harness.Secrets, v1alpha1.Kind{Kind: "ServiceAccount"}))
	source, children := sourceWithChildren(e, 6)
	chained := harness.Marked(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: children[0].GetNamespace(), Name: "chained"}}, e.Mark(children[0]))
	e.Create(chained)
	e.Bound(children[0], chained)
	tenant, account := e.Account(source.Namespace, source.Namespace, cluster.Rule("", "configmaps", "delete"))
	user := "system:serviceaccount:" + account.Namespace + ":" + account.Name
	warning := ConsistOf(And(ContainSubstring("7 children in 2 namespaces"), Not(ContainSubstring("copy-"))))

	e.Expect(e.Warnings(func(ctx context.Context) {
		e.Must(e.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(source.Namespace), client.DryRunAll))
	})).To(ConsistOf(ContainSubstring("some of these objects have children")))
	e.Expect(e.Warnings(func(ctx context.Context) { e.Must(tenant.Client.Delete(ctx, source, client.DryRunAll)) })).To(warning)
	e.Expect(e.Warnings(func(ctx context.Context) { e.Must(tenant.Client.Delete(ctx, source)) })).To(warning)
	e.Gone(append(children, source, chained)...)

	e.Expect(onlyEvent(e, source, "Cascaded").Note).To(And(ContainSubstring("6 children (Secret/"), HaveSuffix("requested by "+user)))
	type deletion struct{ Msg, Object, UID, Cause, Owner, Policy, User string }
	log, err := os.ReadFile(e.Service.Replicas[0].Log)
	e.Must(err)
	var logged []deletion
	for line := range bytes.Lines(log) {
		if d := (deletion{}); json.Unmarshal(line, &d) == nil && d.Msg == "Deleted" && d.User == user {
			logged = append(logged, d)
		}
	}
	e.Expect(logged).To(And(HaveLen(7), ContainElement(deletion{"Deleted", e.Mark(children[1]), string(children[1].GetUID()), "cascade", e.Mark(source), policy.Name, user})))
}

func TestPuttingAnOwnerBackWithinTheDelayUndoesItsDeletion(t *testing.T) {
	e := harness.Exclusive(t)
	policy := e.Ownership(harness.ConfigMaps, harness.Secrets)
	policy.Spec.DeleteChildren, policy.Spec.Delay = v1alpha1.DeleteAfterOwner, seconds(3600)
	e.Apply(policy)
	source, children := sourceWithChildren(e, 4)

	e.Expect(replaceByForce(e, source)).To(ContainSubstring("4 children"))
	e.Refresh(source)
	e.Bound(source, children...)
	e.Stays(children...)

	e.Delete(source)
	e.Gone(source)
	e.Must(e.Belay.Kill(e.Ctx))
	e.Must(e.Belay.Start(e.Ctx))
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Scheduled: 4}))
	e.Expect(e.Ask("orphans", "-n", children[0].GetNamespace())).To(MatchRegexp(`scheduled .* it goes at \d{4}-`))
	e.Expect(e.Ask("tree", e.Mark(children[0]))).To(MatchRegexp(`goes by \d{4}-`))
	e.Stays(children...)

	e.Edit(policy, func() { policy.Spec.Delay = seconds(1) })
	e.Gone(children...)
}

func TestACascadePastItsLimitWaitsForApproval(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.ConfigMaps, harness.Secrets)
	policy.Spec.CascadeLimit = new(int32(3))
	e.Apply(policy)
	source, children := sourceWithChildren(e, 4)
	e.Expect(e.Ask("plan", e.Mark(source))).To(ContainSubstring("would pause"))

	e.Delete(source)
	token := pausedCascade(e, policy, 4)
	e.Eventually(e.Events(policy, "CascadePaused")).ShouldNot(BeEmpty())
	e.Expect(e.Ask("why", e.Mark(source))).To(MatchRegexp(`kubectl annotate ownershippolicies.belay.dev/%s .*%s`, policy.Name, token))
	e.Stays(children...)

	approvePrunes(e, policy, token)
	e.Gone(append(children, source)...)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionPaused)).Should(HaveField("Status", metav1.ConditionFalse))

	small, few := sourceWithChildren(e, 3)
	e.Delete(small)
	e.Gone(append(few, small)...)
}

func TestOneApprovalLetsAWholeChainGoAndNoOtherCascade(t *testing.T) {
	e := harness.Shared(t)
	// The policy that comes first by name has nothing to do with the chain.
	unrelated, upper, lower := e.Ownership(harness.ConfigMaps, harness.Secrets), e.Ownership(harness.Widgets, harness.Widgets), e.Ownership(harness.Widgets, harness.ConfigMaps)
	unrelated.Name, lower.Name = e.Name("a"), e.Name("b")
	unrelated.Spec.CascadeLimit, lower.Spec.CascadeLimit = new(int32(0)), new(int32(0))
	e.Apply(unrelated, upper, lower)
	chain := func() (root, middle, leaf client.Object) {
		ns := e.Namespace().Name
		root = cluster.Widget.New(ns, "root")
		middle = harness.Marked(cluster.Widget.New(ns, "middle"), e.Mark(root))
		leaf = harness.Marked(harness.ConfigMap(ns, "leaf"), e.Mark(middle))
		e.Create(root, middle, leaf)
		e.Bound(root, middle)
		e.Bound(middle, leaf)
		return root, middle, leaf
	}
	source, secrets := sourceWithChildren(e, 2)
	otherRoot, _, otherLeaf := chain()
	root, middle, leaf := chain()
	for _, owner := range []client.Object{source, otherRoot, root} {
		e.Delete(owner)
	}
	pausedCascade(e, unrelated, 2)
	pausedCascade(e, lower, 2)

	firstApproval := func(o client.Object) string {
		answer, err := e.Ask("why", e.Mark(o))
		e.Must(err)
		e.Expect(answer).NotTo(ContainSubstring(unrelated.Name))
		return cluster.ApprovalIn(regexp.MustCompile(`(?m)^ *kubectl annotate.*`).FindString(answer))
	}
	token := firstApproval(root)
	e.Expect(firstApproval(leaf)).To(Equal(token))
	approvePrunes(e, lower, token)
	e.Gone(leaf, middle, root)
	e.Stays(append(secrets, otherLeaf)...)
}

func TestSmallOwnersThatGoWithTheirNamespacePauseTogetherUntilTheTimeout(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.ConfigMaps, harness.Secrets)
	policy.Spec.CascadeLimit = new(int32(3))
	e.Apply(policy)
	home, away := e.Namespace(), e.Namespace()
	var children []client.Object
	for i := range 5 {
		owner := harness.ConfigMap(home.Name, fmt.Sprint("owner-", i))
		children = append(children, harness.Marked(harness.Secret(away.Name, owner.Name), e.Mark(owner)))
		e.Create(owner, children[i])
		e.Bound(owner, children[i])
	}

	e.Delete(home)
	pausedCascade(e, policy, 5)
	e.Edit(policy, func() { policy.Spec.Timeout = seconds(1) })
	e.Gone(home)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Orphaned: 5}))
	e.Stays(children...)
}

func TestOrderFirstRevokesAccessBeforeAnythingElseGoes(t *testing.T) {
	e := harness.Shared(t)
	first := e.Ownership(harness.Widgets, v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "RoleBinding"})
	first.Spec.Order = v1alpha1.OrderFirst
	e.Apply(first, e.Ownership(harness.Widgets, harness.Secrets))
	owner, data := boundPair(e)
	access := harness.Finalized(harness.Marked(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: data.Namespace, Name: "tenant"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
	}, e.Mark(owner)), slowFinalizer)
	e.Create(access)
	e.Bound(owner, access)

	e.Delete(owner)
	e.Eventually(e.Live(access)).Should(harness.BeTerminating())
	e.Stays(data)
	e.RemoveFinalizer(access, slowFinalizer)
	e.Gone(data, owner)
}

func TestAChildThatStaysPendingIsPrunedAfterItsGrace(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.PendingGrace, policy.Spec.PruneLimit = seconds(2), new(int32(0))
	e.Apply(policy)
	_, bound := boundPair(e)
	pending := secretOf(e, "pending", cluster.Widget.New(bound.Namespace, "absent"))
	e.Create(pending)

	token := pausedToken(e, policy, 1)
	e.Stays(pending)
	approvePrunes(e, policy, token)
	e.Gone(pending)
	e.Stays(bound)
}
