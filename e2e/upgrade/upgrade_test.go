// Package upgrade tests that the present Belay takes over what the released one stored.
package upgrade

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/policy/v1alpha1"
)

const operatorFinalizer = "example.com/backup"

func TestMain(m *testing.M) { harness.Main(m) }

func TestThePresentBelayFinishesWhatTheReleasedOneBegan(t *testing.T) {
	e := harness.Own(t, harness.Options{Stopped: true})
	upgrade := startReleased(e)
	ownership, teardown := e.Ownership(harness.Widgets, harness.Secrets, v1alpha1.Kind{Kind: "ServiceAccount"}), e.Teardown()
	ownership.Spec.KeepWhile = `!has(owner.metadata.labels) || !("retired" in owner.metadata.labels)`
	// These are the rights that the release asked for. An upgrade must not need more for the same policies.
	_, err := e.Cluster.Grant(e.Ctx, "released",
		cluster.Rule(cluster.Widget.Group, cluster.Widget.Resource(), "patch", "update"),
		cluster.Rule("", "secrets", "patch", "update", "delete"),
		cluster.Rule("", "serviceaccounts", "patch", "update", "delete"))
	e.Must(err)
	e.Create(ownership, teardown)
	e.Ready(ownership)
	e.Ready(teardown)

	claims := storeEveryClaimState(e)
	finishCascades := beginCascades(e)
	finishTeardown := beginTeardown(e, teardown)
	counts := v1alpha1.ChildCounts{}
	e.Eventually(func() (_ v1alpha1.ChildCounts, err error) {
		counts, err = e.Counts(ownership)()
		return counts, err
	}).Should(And(HaveField("Copied", int32(1)), HaveField("Kept", int32(1)), HaveField("Contested", int32(1)), HaveField("Orphaned", int32(1))))

	upgrade()

	// An edit shows that the status is the present Belay's, and not left over.
	e.Change(ownership, func() { ownership.Spec.PruneLimit = new(int32(99)) })
	e.Ready(ownership)
	e.Eventually(e.Counts(ownership)).Should(And(HaveField("Pending", counts.Pending), HaveField("Copied", counts.Copied),
		HaveField("Kept", counts.Kept), HaveField("Contested", counts.Contested), HaveField("Orphaned", counts.Orphaned), HaveField("Unreadable", int32(0))))
	claims.expectUnchanged()
	finishCascades()
	finishTeardown()
	claims.finish()

	e.Delete(ownership)
	e.Gone(ownership)
	e.Stays(claims.kept, claims.copied)
	e.Expect(e.Live(claims.kept)()).To(HaveField("ObjectMeta.Finalizers", BeEmpty()))
}

// startReleased runs the released program with its own CRDs. The function that it returns upgrades both.
func startReleased(e *harness.Env) (upgrade func()) {
	source, err := programs.ReleasedSource(e.Ctx)
	e.Must(err)
	releasedCRDs, err := service.ReadCRDs(os.DirFS(filepath.Join(source, "config", "crd")))
	e.Must(err)
	presentCRDs, err := service.CRDs()
	e.Must(err)
	for _, crd := range presentCRDs {
		e.Delete(crd)
		e.Gone(crd)
	}
	e.Must(e.Cluster.InstallCRDs(e.Ctx, releasedCRDs...))
	replica := e.Service.Replicas[0]
	present, flags := replica.Binary, replica.Flags
	// The released program has no report of stuck objects to switch off.
	replica.Flags = slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return flag == "--stuck-after=0" })
	replica.Binary, err = programs.ReleasedBelay(e.Ctx)
	e.Must(err)
	e.Must(e.Belay.Start(e.Ctx))

	return func() {
		e.Must(e.Belay.Stop(e.Ctx))
		for _, crd := range presentCRDs {
			e.Must(e.Cluster.InstallCRDs(e.Ctx, crd.DeepCopy()))
			stored := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: crd.Name}}
			e.Change(stored, func() { stored.Spec = crd.Spec })
		}
		replica.Binary, replica.Flags = present, flags
		e.Must(e.Belay.Start(e.Ctx))
	}
}

// storedClaims has a child for each state of a claim. The owner of each has the child's name.
type storedClaims struct {
	*harness.Env
	namespace                                                        string
	bound, pending, copied, kept, orphaned, contested, ended, pruned *corev1.Secret
}

func (s *storedClaims) owner(name string) client.Object { return cluster.Widget.New(s.namespace, name) }

func (s *storedClaims) child(name string, moreOwners ...string) *corev1.Secret {
	mark := s.Mark(s.owner(name))
	for _, other := range moreOwners {
		mark += "," + s.Mark(s.owner(other))
	}
	return harness.Marked(harness.Secret(s.namespace, name), mark)
}

func storeEveryClaimState(e *harness.Env) *storedClaims {
	s := &storedClaims{Env: e, namespace: e.Namespace().Name}
	// A claim is stored as ended or pruned only where a second owner keeps the child.
	s.ended, s.pruned = s.child("ended", "sharer"), s.child("pruned", "sharer")
	s.bound, s.pending, s.kept, s.orphaned, s.contested = s.child("bound"), s.child("pending"), s.child("kept"), s.child("orphaned"), s.child("contested")
	e.Create(s.owner("sharer"), s.pending)
	for _, child := range []*corev1.Secret{s.bound, s.kept, s.orphaned, s.contested, s.ended, s.pruned} {
		owner := s.owner(child.Name)
		e.Create(owner, child)
		e.Bound(owner, child)
	}

	e.Must(e.Belay.Kill(e.Ctx))
	e.Delete(s.owner("orphaned"))
	e.RemoveFinalizer(s.owner("orphaned"), v1alpha1.FinalizerCascade)
	e.Must(e.Belay.Start(e.Ctx))

	for _, owner := range []client.Object{s.owner("contested"), s.owner("pruned")} {
		e.Change(owner, func() { harness.Labelled(owner, "retired", "true") })
	}
	e.Refresh(s.bound)
	s.copied = harness.Secret(s.namespace, "copied")
	s.copied.Labels, s.copied.Annotations = s.bound.Labels, s.bound.Annotations
	e.Create(s.copied)
	e.Delete(s.owner("ended"))
	e.Delete(s.owner("kept"), client.PropagationPolicy(metav1.DeletePropagationOrphan))
	e.Gone(s.owner("ended"), s.owner("kept"), s.contested)
	s.contested = s.child("contested")
	e.Create(s.contested)
	for _, child := range s.all() {
		e.Eventually(s.states(child)).Should(ContainElement(s.storedState(child)))
	}
	return s
}

// all returns the children, each of which is named after its state.
func (s *storedClaims) all() []*corev1.Secret {
	return []*corev1.Secret{s.bound, s.pending, s.copied, s.kept, s.orphaned, s.contested, s.ended, s.pruned}
}

// storedState is the state that a child's binding should hold. A copy keeps the binding of its source.
func (s *storedClaims) storedState(child *corev1.Secret) string {
	if child == s.copied {
		return s.bound.Name
	}
	return child.Name
}

// states reads the states of a child's claims from its binding.
func (s *storedClaims) states(child client.Object) func() ([]string, error) {
	return func() (states []string, _ error) {
		live, err := s.Live(child)()
		if err != nil {
			return nil, err
		}
		var binding struct{ Claims []struct{ State string } }
		err = json.Unmarshal([]byte(live.Annotations[v1alpha1.AnnotationBindings]), &binding)
		for _, claim := range binding.Claims {
			states = append(states, claim.State)
		}
		return states, err
	}
}

func (s *storedClaims) expectUnchanged() {
	s.Consistently(func(g Gomega) {
		for _, child := range s.all() {
			g.Expect(s.states(child)()).To(ContainElement(s.storedState(child)))
			g.Expect(s.Live(child)()).NotTo(harness.BeTerminating())
		}
	}).Should(Succeed())
}

// finish brings back the absent owners and then deletes every owner. Only the kept child and the copy stay.
func (s *storedClaims) finish() {
	s.Create(s.owner("kept"))
	for _, child := range []*corev1.Secret{s.pending, s.orphaned} {
		owner := s.owner(child.Name)
		s.Create(owner)
		s.Bound(owner, child)
	}
	for _, name := range []string{"kept", "bound", "pending", "orphaned", "contested", "sharer"} {
		s.Delete(s.owner(name))
		s.Gone(s.owner(name))
	}
	for _, child := range slices.DeleteFunc(s.all(), func(child *corev1.Secret) bool { return child == s.kept || child == s.copied }) {
		s.Gone(child)
	}
	s.Stays(s.kept, s.copied)
}

// beginCascades leaves one cascade between two waves, and one waiting for its owner's operator.
func beginCascades(e *harness.Env) (finish func()) {
	ns := e.Namespace().Name
	owner, finalizing := cluster.Widget.New(ns, "owner"), harness.Finalized(cluster.Widget.New(ns, "finalizing"), operatorFinalizer)
	slow := harness.Finalized(harness.Marked(harness.Secret(ns, "slow"), e.Mark(owner)), operatorFinalizer)
	account := harness.Marked(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "last"}}, e.Mark(owner))
	needed := harness.Marked(harness.Secret(ns, "needed"), e.Mark(finalizing))
	e.Create(owner, finalizing, slow, account, needed)
	e.Bound(owner, slow, account)
	e.Bound(finalizing, needed)
	e.Delete(owner)
	e.Delete(finalizing)
	e.Eventually(e.Live(slow)).Should(harness.BeTerminating())

	return func() {
		e.Stays(account, needed)
		e.Expect(e.Live(owner)()).To(harness.HaveFinalizer(v1alpha1.FinalizerCascade))
		e.RemoveFinalizer(slow, operatorFinalizer)
		e.RemoveFinalizer(finalizing, operatorFinalizer)
		e.Gone(slow, account, owner, needed, finalizing)
	}
}

// beginTeardown leaves a terminating namespace whose RBAC is held for a dependent.
func beginTeardown(e *harness.Env, policy *v1alpha1.TeardownPolicy) (finish func()) {
	ns := e.Namespace()
	operator, _ := e.Account(ns.Name, ns.Name, cluster.Rule(cluster.Database.Group, cluster.Database.Resource(), "get", "update"))
	database := harness.Finalized(cluster.Database.New(ns.Name, "orders"), operatorFinalizer)
	e.Create(database)
	e.Delete(ns)
	expectHeld := func() {
		e.Eventually(func() ([]v1alpha1.HeldNamespace, error) {
			var live v1alpha1.TeardownPolicy
			err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(policy), &live)
			return live.Status.Held, err
		}).Should(ConsistOf(HaveField("Name", ns.Name)))
	}
	expectHeld()
	e.Eventually(e.Live(database)).Should(harness.BeTerminating())

	return func() {
		e.Change(policy, func() { policy.Spec.WaitFor.ExceptFinalizers = []string{"example.com/unused"} })
		e.Ready(policy)
		expectHeld()
		e.Expect(e.Client.DeleteAllOf(e.Ctx, &rbacv1.RoleBinding{}, client.InNamespace(ns.Name))).To(MatchError(ContainSubstring("is held")))
		e.Must(operator.RemoveFinalizer(e.Ctx, database, operatorFinalizer))
		e.Gone(ns)
	}
}
