package cases

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// pausedToken waits until that many prunes are paused, and returns the token that approves them.
func pausedToken(e *harness.Env, policy *v1alpha1.OwnershipPolicy, prunes int) string {
	e.T.Helper()
	var paused metav1.Condition
	e.Eventually(func() (_ metav1.Condition, err error) {
		paused, err = e.Condition(policy, v1alpha1.ConditionPaused)()
		return paused, err
	}).Should(And(HaveField("Status", metav1.ConditionTrue), HaveField("Message", And(MatchRegexp(`^%d prunes? `, prunes), ContainSubstring(v1alpha1.AnnotationApprovePrune+"=")))))
	return cluster.ApprovalIn(paused.Message)
}

func approvePrunes(e *harness.Env, policy *v1alpha1.OwnershipPolicy, token string) {
	e.T.Helper()
	before := policy.DeepCopy()
	e.Must(e.Client.Patch(e.Ctx, harness.Annotated(policy, v1alpha1.AnnotationApprovePrune, token), client.MergeFrom(before)))
}

// keepWhileMustStayFalseForThirtySeconds is the one scenario that waits out the delay that users get.
func keepWhileMustStayFalseForThirtySeconds(e *harness.Env) {
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.KeepWhile = `"enabled" in namespaceObject.metadata.labels`
	e.Apply(policy)
	enabled := map[string]string{"enabled": "true"}
	leaving, wavering := e.Namespace(enabled), e.Namespace(enabled)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	optedOut, reprieved := harness.Marked(harness.Secret(leaving.Name, "child"), e.Mark(owner)), harness.Marked(harness.Secret(wavering.Name, "child"), e.Mark(owner))
	e.Create(owner, optedOut, reprieved)
	e.Bound(owner, optedOut, reprieved)

	began := time.Now()
	e.Change(wavering, func() { delete(wavering.Labels, "enabled") })
	e.Change(leaving, func() { delete(leaving.Labels, "enabled") })
	e.Stays(reprieved)
	e.Change(wavering, func() { wavering.Labels["enabled"] = "true" })
	e.Gone(optedOut)
	e.Expect(time.Since(began)).To(BeNumerically(">=", 30*time.Second))
	e.Stays(reprieved)
}

// outlastsAPrune watches a child for longer than a prune would take.
func outlastsAPrune(e *harness.Env, child client.Object) AsyncAssertion {
	return e.Consistently(e.Live(child)).WithTimeout(e.Timers.PruneDelay + 5*time.Second).WithPolling(time.Second)
}

func TestKeepWhilePrunesWhatWasDroppedAndDoesNotFightTheDispatcher(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.ConfigMaps, harness.Secrets)
	policy.Spec.KeepWhile = `child.metadata.name in owner.data && "enabled" in namespaceObject.metadata.labels`
	e.Apply(policy)
	enabled := map[string]string{"enabled": "true"}
	staying, leaving := e.Namespace(enabled), e.Namespace(enabled)
	source := harness.ConfigMap(e.Namespace().Name, "source")
	source.Data = map[string]string{"wanted": "", "dropped": ""}
	dispatched := func(ns *corev1.Namespace, name string) *corev1.Secret {
		return harness.Marked(harness.Secret(ns.Name, name), e.Mark(source))
	}
	wanted, dropped, optedOut := dispatched(staying, "wanted"), dispatched(staying, "dropped"), dispatched(leaving, "wanted")
	e.Create(source, wanted, dropped, optedOut)
	e.Bound(source, wanted, dropped, optedOut)

	e.Change(leaving, func() { delete(leaving.Labels, "enabled") })
	e.Change(source, func() { delete(source.Data, "dropped") })
	e.Gone(optedOut, dropped)
	e.Eventually(e.Events(policy, "Pruned")).ShouldNot(BeEmpty())

	again := dispatched(staying, "dropped")
	e.Create(again)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Bound: 1, Contested: 1}))
	e.Eventually(e.Events(policy, "Contested")).Should(ContainElement(HaveField("Note", ContainSubstring("dropped"))))
	outlastsAPrune(e, again).Should(And(haveClaims("contested"), Not(harness.BeTerminating())))
	e.Stays(wanted)

	e.Change(source, func() { source.Data["another"] = "" })
	e.Eventually(e.Live(again)).Should(haveClaims("bound"), "a change of the owner ends the contest")
}

func TestAMassPrunePausesAndApprovalLetsJustThatBatchGo(t *testing.T) {
	// On a shared plane every other test's policy would have Belay look at these children again.
	e := harness.Exclusive(t)
	policy := e.Ownership(cluster.Database.PolicyKind(), harness.ConfigMaps)
	e.Apply(policy)
	ns := e.Namespace().Name
	owner := cluster.Database.New(ns, "owner")
	e.Create(owner)
	child := func(name string) client.Object { return harness.Marked(harness.ConfigMap(ns, name), e.Mark(owner)) }
	for i := range 250 {
		e.Create(child(fmt.Sprint("child-", i)))
	}
	living := func() (int, error) {
		list, err := e.Cluster.Clientset.CoreV1().ConfigMaps(ns).List(e.Ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelManaged})
		return len(list.Items), err
	}

	e.Edit(policy, func() { policy.Spec.KeepWhile = `child.metadata.name == "typo"` })
	token := pausedToken(e, policy, 250)
	e.Eventually(e.Events(policy, "PrunePaused")).Should(ContainElement(HaveField("Type", corev1.EventTypeWarning)))
	approvePrunes(e, policy, "true")
	e.Consistently(living).WithPolling(time.Second).Should(Equal(250))

	approvePrunes(e, policy, token)
	another := child("another")
	e.Create(another)
	e.Eventually(living).WithPolling(2 * time.Second).Should(Equal(1))
	e.Expect(pausedToken(e, policy, 1)).NotTo(Equal(token))
	e.Stays(another)
	e.Expect(e.Ask("orphans", "-n", ns)).To(MatchRegexp(`another +unwanted +\S+ +no +keepWhile is false`))
	e.Expect(e.Ask("why", e.Mark(another))).To(MatchRegexp(`(?s)not being deleted yet.*keepWhile is false.*1 prune is paused`))

	// The brake is for prunes only.
	e.Delete(owner)
	e.Gone(another, owner)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionPaused)).Should(HaveField("Status", metav1.ConditionFalse))
}

func TestEveryRouteSparesAKeptOrSharedChild(t *testing.T) {
	e := harness.Shared(t)
	routes := map[string]func(e *harness.Env, policy *v1alpha1.OwnershipPolicy, owner, plain client.Object){
		"cascade": func(e *harness.Env, _ *v1alpha1.OwnershipPolicy, owner, plain client.Object) {
			e.Delete(owner)
			e.Gone(plain, owner)
		},
		"foreground cascade": func(e *harness.Env, _ *v1alpha1.OwnershipPolicy, owner, plain client.Object) {
			e.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationForeground))
			e.Gone(plain, owner)
		},
		"prune": func(e *harness.Env, _ *v1alpha1.OwnershipPolicy, owner, plain client.Object) {
			e.Change(owner, func() { harness.Labelled(owner, "retired", "true") })
			e.Gone(plain)
		},
		"policy change": func(e *harness.Env, policy *v1alpha1.OwnershipPolicy, _, plain client.Object) {
			e.Edit(policy, func() { policy.Spec.KeepWhile = `owner.metadata.name == "other"` })
			e.Gone(plain)
		},
		"command line": func(e *harness.Env, policy *v1alpha1.OwnershipPolicy, owner, plain client.Object) {
			// Children that come after their owner has gone are deleted only on request.
			e.Delete(owner)
			e.Gone(plain, owner)
			stray, keptStray := secretOf(e, "stray", owner), harness.Annotated(secretOf(e, "kept-stray", owner), v1alpha1.AnnotationKeep, "true")
			sharedStray := secretOf(e, "shared-stray", owner, cluster.Widget.New(owner.GetNamespace(), "other"))
			e.Create(stray, keptStray, sharedStray)
			// The command gives up when another test's new policy reads more than the command has loaded.
			e.Eventually(func(g Gomega) {
				out, err := e.CLI("orphans", "-n", owner.GetNamespace(), "--delete", "--yes").CombinedOutput()
				g.Expect(err).NotTo(HaveOccurred(), string(out))
			}).WithTimeout(3 * cluster.Patience).WithPolling(time.Second).Should(Succeed())
			e.Gone(stray)
			e.Stays(keptStray, sharedStray)
		},
	}
	for name, route := range routes {
		e.Run(name, func(e *harness.Env) {
			policy := e.Ownership(harness.Widgets, harness.Secrets)
			policy.Spec.KeepWhile = `!has(owner.metadata.labels) || !("retired" in owner.metadata.labels)`
			e.Apply(policy)
			owner, plain := boundPair(e)
			other := cluster.Widget.New(plain.Namespace, "other")
			kept, shared := harness.Annotated(secretOf(e, "kept", owner), v1alpha1.AnnotationKeep, "true"), secretOf(e, "shared", owner, other)
			e.Create(other, kept, shared)
			e.Bound(other, shared)

			route(e, policy, owner, plain)
			e.Eventually(e.Live(shared)).Should(And(harness.BeBoundTo(other), Not(harness.BeBoundTo(owner))))
			e.Stays(kept, shared)
		})
	}
}

func TestAnExpressionThatFailsPrunesNothingAndIsReported(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.KeepWhile = "owner.spec.wanted"
	e.Apply(policy)
	owner, child := boundPair(e)

	e.Eventually(e.Events(policy, "Unreadable")).Should(ContainElement(HaveField("Note", ContainSubstring("keepWhile"))))
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Unreadable: 1}))
	outlastsAPrune(e, child).ShouldNot(harness.BeTerminating())
	e.Delete(owner)
	e.Gone(child, owner)
}

func TestAnApprovedPruneOutlastsAnOutageOfItsOwnersAPI(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.PruneLimit = ptr.To[int32](0)
	e.Apply(policy)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	prompt, delayed := secretOf(e, "prompt", owner), secretOf(e, "delayed", owner)
	e.Create(owner, prompt, delayed)
	e.Bound(owner, prompt, delayed)
	// A prune by keepWhile needs the owner, so it can't be forecast during the outage.
	e.Edit(policy, func() { policy.Spec.KeepWhile = `child.metadata.name == "another"` })
	token := pausedToken(e, policy, 2)

	allowDelete := e.Proxy.Inject(proxy.Fault{Path: "/secrets/delayed$", Method: http.MethodDelete, Status: http.StatusInternalServerError})
	approvePrunes(e, policy, token)
	e.Gone(prompt)
	mend := e.Proxy.Inject(proxy.Fault{Path: "/widgets", Status: http.StatusInternalServerError})
	e.Proxy.BreakWatches("/widgets")
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(HaveField("Status", metav1.ConditionFalse))
	e.Change(delayed, func() { harness.Labelled(delayed, "look", "again") })
	allowDelete()
	e.Stays(delayed)

	mend()
	e.Gone(delayed)
}
