package cases

// The tests named TestKubernetes pin behaviour of Kubernetes that Belay's code
// relies on. They apply no policy, so a failure means that Kubernetes has changed.

import (
	"errors"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

func TestKubernetesFreezesAnObjectThatAFinalizerKeeps(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace().Name
	kept := harness.Finalized(harness.Secret(ns, "kept"), slowFinalizer)
	e.Create(kept)
	e.Delete(kept)

	e.Expect(e.Client.Delete(e.Ctx, kept)).To(Succeed())
	e.Expect(e.Client.Create(e.Ctx, harness.Secret(ns, "kept"))).To(MatchError(apierrors.IsAlreadyExists, "IsAlreadyExists"))
	e.Expect(e.Cluster.Change(e.Ctx, kept, func() { harness.Finalized(kept, "example.com/late") })).To(MatchError(apierrors.IsInvalid, "IsInvalid"))
	e.RemoveFinalizer(kept, slowFinalizer)
}

func TestKubernetesAppliesOntoANamesakeUnlessAPreconditionStopsIt(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace().Name
	first := harness.ConfigMap(ns, "twice")
	e.Create(first)
	e.Delete(first)

	second := harness.ConfigMap(ns, "twice")
	apply := client.RawPatch(types.ApplyPatchType, []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"twice","labels":{"a":"b"}}}`))
	e.Must(e.Client.Patch(e.Ctx, second, apply, client.FieldOwner("test")))
	e.Expect(second.UID).NotTo(Equal(first.UID), "apply should have created the object again")

	stale := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"resourceVersion":"`+first.ResourceVersion+`","labels":{"a":"c"}}}`))
	e.Expect(e.Client.Patch(e.Ctx, second, stale)).To(MatchError(apierrors.IsConflict, "IsConflict"))
	e.Expect(e.Client.Delete(e.Ctx, second, client.Preconditions{UID: &first.UID})).To(MatchError(apierrors.IsConflict, "IsConflict"))
}

func TestKubernetesNamesTheObjectOnlyInThe404ThatMeansGone(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace().Name
	e.Create(cluster.Widget.New(ns, "present"), harness.Secret(ns, "present"))
	named := func(path string) string {
		e.T.Helper()
		var status *apierrors.StatusError
		e.Expect(errors.As(e.Cluster.Clientset.Discovery().RESTClient().Get().AbsPath(path).Do(e.Ctx).Error(), &status)).To(BeTrue(), path)
		e.Expect(status.ErrStatus.Code).To(BeEquivalentTo(http.StatusNotFound), path)
		if status.ErrStatus.Details == nil {
			return ""
		}
		return status.ErrStatus.Details.Name
	}

	e.Expect(named("/api/v1/namespaces/" + ns + "/secrets/absent")).To(Equal("absent"))
	e.Expect(named("/apis/example.com/v1/namespaces/" + ns + "/widgets/absent")).To(Equal("absent"))
	e.Expect(named("/apis/unserved.example.com/v1/namespaces/" + ns + "/widgets/present")).To(BeEmpty())
	e.Expect(named("/apis/example.com/v1/widgets/present")).To(BeEmpty())
	e.Expect(named("/api/v1/secrets/present")).To(BeEmpty())
}

func TestKubernetesTakesOnlyARolesFinalizersForHarmless(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace().Name
	patcher, _ := e.Account(ns, ns, cluster.Rule(rbacv1.GroupName, "roles", "patch"))
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "mighty"}, Rules: []rbacv1.PolicyRule{cluster.Rule("", "secrets", "get")}}
	e.Create(role)
	patch := func(metadata string) error {
		return patcher.Client.Patch(e.Ctx, role, client.RawPatch(types.MergePatchType, []byte(`{"metadata":`+metadata+`}`)))
	}

	e.Expect(patch(`{"finalizers":["example.com/a"]}`)).To(Succeed())
	e.Expect(patch(`{"finalizers":null}`)).To(Succeed())
	e.Expect(patch(`{"labels":{"a":"b"}}`)).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
	e.Expect(patch(`{"annotations":{"a":"b"}}`)).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
}

func TestKubernetesHonoursADeletedRoleBindingThatAFinalizerKeeps(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace().Name
	user, account := e.Account(ns, ns, cluster.Rule("example.com", "widgets", "list"))
	binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: account.Name}}
	list := func() error { return user.Client.List(e.Ctx, cluster.Widget.NewList(), client.InNamespace(ns)) }
	e.Change(binding, func() { harness.Finalized(binding, slowFinalizer) })

	e.Delete(binding)
	e.Consistently(list).Should(Succeed())
	e.RemoveFinalizer(binding, slowFinalizer)
	e.Eventually(list).Should(MatchError(apierrors.IsForbidden, "IsForbidden"))
}

func TestKubernetesStopsHonouringADeletedServiceAccountThatAFinalizerKeeps(t *testing.T) {
	e := harness.SharedWaiting(t)
	ns := e.Namespace().Name
	user, key := e.Account(ns, ns, cluster.Rule("example.com", "widgets", "list"))
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: key.Name}}
	list := func() error { return user.Client.List(e.Ctx, cluster.Widget.NewList(), client.InNamespace(ns)) }
	e.Change(account, func() { harness.Finalized(account, slowFinalizer) })
	e.Expect(list()).To(Succeed())

	e.Delete(account)
	e.Eventually(list).WithTimeout(3 * time.Minute).WithPolling(2 * time.Second).Should(MatchError(apierrors.IsUnauthorized, "IsUnauthorized"))
	e.Expect(e.Live(account)()).To(harness.BeTerminating())
	e.RemoveFinalizer(account, slowFinalizer)
}
