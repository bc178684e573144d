package cases

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// boundPair creates a Widget and a Secret that names it, in a new namespace, and waits until they are bound.
func boundPair(e *harness.Env) (*unstructured.Unstructured, *corev1.Secret) {
	e.T.Helper()
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	child := secretOf(e, "child", owner)
	e.Create(owner, child)
	e.Bound(owner, child)
	return owner, child
}

// secretOf returns a Secret, not yet created, that names the owners and lives beside the first.
func secretOf(e *harness.Env, name string, owners ...client.Object) *corev1.Secret {
	marks := make([]string, len(owners))
	for i, owner := range owners {
		marks[i] = e.Mark(owner)
	}
	return harness.Marked(harness.Secret(owners[0].GetNamespace(), name), strings.Join(marks, ","))
}

// withMetadataOf gives obj the labels, annotations and finalizers of source, as a backup or a copying tool does.
func withMetadataOf[T client.Object](obj T, source metav1.Object) T {
	obj.SetLabels(maps.Clone(source.GetLabels()))
	obj.SetAnnotations(maps.Clone(source.GetAnnotations()))
	obj.SetFinalizers(slices.Clone(source.GetFinalizers()))
	return obj
}

// haveClaims matches an object whose binding has claims in just these states.
func haveClaims(states ...string) OmegaMatcher {
	return WithTransform(func(obj metav1.Object) (found []string, err error) {
		var binding struct{ Claims []struct{ State string } }
		err = json.Unmarshal([]byte(cmp.Or(obj.GetAnnotations()[v1alpha1.AnnotationBindings], "{}")), &binding)
		for _, claim := range binding.Claims {
			found = append(found, claim.State)
		}
		return found, err
	}, ConsistOf(states))
}

func beUnbound() OmegaMatcher {
	return And(Not(harness.BeBoundTo()), Not(harness.HaveFinalizer(v1alpha1.FinalizerChild)))
}

// beACopyOf matches an object that has its source's labels and annotations as they were copied, and no finalizer.
func beACopyOf(source client.Object) OmegaMatcher {
	return And(HaveField("Labels", source.GetLabels()), HaveField("Annotations", source.GetAnnotations()), HaveField("Finalizers", BeEmpty()))
}

func TestAPendingClaimIsNeverPrunedAndKeepsASharedChild(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.OrphanGrace = &metav1.Duration{Duration: time.Second}
	e.Apply(policy)
	ns := e.Namespace().Name
	early, late := cluster.Widget.New(ns, "early"), cluster.Widget.New(ns, "late")
	shared, waiting := secretOf(e, "shared", early, late), secretOf(e, "waiting", late)
	e.Create(early, shared, waiting)
	e.Bound(early, shared)

	e.Delete(early)
	e.Gone(early)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Pending: 2}))
	e.Consistently(e.Counts(policy)).WithTimeout(10 * time.Second).Should(Equal(v1alpha1.ChildCounts{Pending: 2}))
	e.Expect(e.Live(shared)()).To(haveClaims("ended", "pending"))

	e.Create(late)
	e.Bound(late, shared, waiting)
	e.Delete(late)
	e.Gone(shared, waiting, late)
}

func TestAnEndedClaimLeavesTheMarkAndRevivesWithANewOwnerOfThatName(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	a, b := cluster.Widget.New(ns, "a"), cluster.Widget.New(ns, "b")
	child := secretOf(e, "shared", a, b)
	mark := child.Annotations[v1alpha1.AnnotationOwner]
	e.Create(a, b, child)
	e.Bound(a, child)

	e.Delete(a)
	e.Gone(a)
	e.Expect(e.Live(child)()).To(And(haveClaims("ended", "bound"), HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationOwner, mark))))
	e.Must(e.Client.Update(e.Ctx, secretOf(e, "shared", a, b)))
	e.Expect(e.Live(child)()).To(haveClaims("ended", "bound"), "a dispatcher's rewrite must not turn the ended claim into a pending one")

	successor := cluster.Widget.New(ns, "a")
	e.Create(successor)
	e.Delete(b)
	e.Gone(b)
	e.Bound(successor, child)
	e.Stays(child)
	e.Delete(successor)
	e.Gone(child, successor)
}

func TestACopyOfAChildIsNeverBoundOrDeleted(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets, harness.ConfigMaps)
	e.Apply(policy)
	owner, child := boundPair(e)
	ns := child.Namespace
	overwritten := harness.Secret(ns, "overwritten")
	e.Create(overwritten)
	e.Change(overwritten, func() { withMetadataOf(overwritten, child) })
	copies := []client.Object{
		withMetadataOf(harness.Secret(ns, "renamed"), child),
		withMetadataOf(harness.Secret(e.Namespace().Name, child.Name), child),
		withMetadataOf(harness.ConfigMap(ns, child.Name), child),
	}
	e.Expect(e.Create(copies...)).To(ContainElement(ContainSubstring("copy")))
	secondHand := withMetadataOf(harness.Secret(ns, "second-hand"), copies[0])
	e.Create(secondHand)
	copies = append(copies, overwritten, secondHand)
	for _, copied := range copies {
		e.Expect(copied).To(beACopyOf(child), copied.GetName())
	}
	// The tool syncs again.
	e.Change(copies[0], func() { withMetadataOf(copies[0], child) })
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Bound: 1, Copied: 5}))

	e.Delete(owner)
	e.Gone(child, owner)
	e.Stays(copies...)
}

func TestALabelAloneOrAMarkOnItselfBindsNothing(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets, harness.Widgets))
	owner, child := boundPair(e)
	labelled := harness.Secret(child.Namespace, "labelled")
	labelled.Labels = maps.Clone(child.Labels)
	vain := cluster.Widget.New(child.Namespace, "vain")
	e.Create(labelled, harness.Marked(vain, e.Mark(vain)))
	e.Expect(labelled).To(And(HaveField("Labels", child.Labels), HaveField("Annotations", BeEmpty()), HaveField("Finalizers", BeEmpty())))

	e.Delete(owner)
	e.Gone(child, owner)
	e.Stays(labelled, vain)
	e.Expect(e.Live(vain)()).To(harness.BeUnstamped())
}

func TestRestoredChildrenWaitForTheirRestoredOwner(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.OrphanGrace = &metav1.Duration{Duration: time.Second}
	e.Apply(policy)
	owner, child := boundPair(e)
	e.Refresh(owner)
	restoredOwner := withMetadataOf(cluster.Widget.New(child.Namespace, owner.GetName()), owner)
	restored := withMetadataOf(harness.Secret(child.Namespace, child.Name), child)
	// Belay has seen the old UID's deletion, which the restored stamps still name.
	e.Delete(owner)
	e.Gone(child, owner)

	e.Create(restored)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Pending: 1}))
	e.Stays(restored)

	e.Create(restoredOwner)
	e.Bound(restoredOwner, restored)
	e.Expect(e.Live(restored)()).NotTo(harness.BeBoundTo(owner))
	e.Delete(restoredOwner)
	e.Gone(restored, restoredOwner)
}

func TestAChildCreatedAsItsOwnersDeletionBeginsGoesToo(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	var doomed []client.Object
	for i := range 10 {
		owner := cluster.Widget.New(ns, fmt.Sprint("owner-", i))
		before := secretOf(e, fmt.Sprint("before-", i), owner)
		e.Create(owner, before)
		e.Delete(owner)
		doomed = append(doomed, before, owner)
	}
	slow := harness.Finalized(cluster.Widget.New(ns, "slow"), slowFinalizer)
	after := secretOf(e, "after", slow)
	e.Create(slow)
	e.Delete(slow)
	e.Create(after)
	e.Expect(after).To(harness.BeBoundTo(slow))
	e.RemoveFinalizer(slow, slowFinalizer)
	e.Gone(append(doomed, after, slow)...)
}

func TestAnOwnerThatJoinsAsTheOthersGoKeepsWhatAcceptedItsMark(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, v1alpha1.Kind{Kind: "ServiceAccount"}, v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "RoleBinding"}))
	ns := e.Namespace().Name
	var joined, joiners []client.Object
	for round := range 12 {
		name := fmt.Sprint("round-", round)
		a, b, third := cluster.Widget.New(ns, name+"-a"), cluster.Widget.New(ns, name+"-b"), cluster.Widget.New(ns, name+"-c")
		meta := secretOf(e, name, a, b).ObjectMeta
		shared := []client.Object{&corev1.ServiceAccount{ObjectMeta: *meta.DeepCopy()}, &rbacv1.RoleBinding{
			ObjectMeta: meta, Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name}},
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"},
		}}
		e.Create(a, b, third)
		e.Create(shared...)
		e.Bound(a, shared...)
		e.Bound(b, shared...)

		e.Delete(a)
		e.Delete(b)
		// Each round joins a few requests later than the one before.
		for range 2 * round {
			e.Refresh(third)
		}
		join := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"belay.dev/owner.third":%q}}}`, e.Mark(third)))
		for _, child := range shared {
			if err := e.Client.Patch(e.Ctx, child, join); !apierrors.IsNotFound(err) {
				e.Must(err)
				e.Expect(child).To(And(harness.BeBoundTo(third), Not(harness.BeTerminating())))
				joined = append(joined, child)
			}
		}
		e.Gone(a, b)
		joiners = append(joiners, third)
	}
	e.Stays(joined...)
	for _, third := range joiners {
		e.Delete(third)
	}
	e.Gone(append(joined, joiners...)...)
}
