package install

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

const operatorFinalizer = "example.com/operator"

func defaultPolicy() *v1alpha1.TeardownPolicy {
	return &v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
}

// hold is a terminating namespace whose Role the default policy holds for a dependent.
type hold struct {
	namespace       *corev1.Namespace
	role, dependent client.Object
}

func (s *site) beginHold() hold {
	s.T.Helper()
	ns, err := s.Cluster.CreateNamespace(s.Ctx, cluster.UniqueName("shop"), map[string]string{chart.ProtectedLabel: "true"})
	s.Must(err)
	h := hold{
		namespace: ns,
		role:      &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}},
		dependent: harness.Finalized(cluster.Widget.New(ns.Name, "orders"), operatorFinalizer),
	}
	s.Create(h.role, h.dependent)
	s.Delete(ns)
	s.Eventually(func() []corev1.NamespaceCondition {
		s.Refresh(ns)
		return ns.Status.Conditions
	}).Should(ContainElement(HaveField("Message", ContainSubstring("is held"))))
	return h
}

func (s *site) finishHold(h hold) {
	s.T.Helper()
	s.Refresh(h.role)
	s.RemoveFinalizer(h.dependent, operatorFinalizer)
	s.Gone(h.namespace)
}

// family is an owner and its bound child, under a policy for this test's namespaces.
type family struct {
	owner client.Object
	child *corev1.Secret
}

func (s *site) newFamily() family {
	s.T.Helper()
	owner := cluster.Widget.New(s.Namespace().Name, "owner")
	s.Create(owner)
	child := harness.Marked(harness.Secret(owner.GetNamespace(), "child"), s.Mark(owner))
	s.Create(child)
	s.Bound(owner, child)
	return family{owner, child}
}

func (s *site) cascades(f family) {
	s.T.Helper()
	s.Delete(f.owner)
	s.Gone(f.child, f.owner)
}

// streamWrites creates children of owner until stop is called. It fails the test if a write fails, or if its answer doesn't
// show that the webhook was reached: by a stamp, or on a busy machine by the warning that the stamp comes later.
func (s *site) streamWrites(owner client.Object) (stop func()) {
	ctx, cancel := context.WithCancel(s.Ctx)
	mark, done, written := s.Mark(owner), make(chan error, 1), 0
	var stampedLater []client.Object
	go func() {
		for {
			child := harness.Marked(harness.Secret(owner.GetNamespace(), ""), mark)
			child.GenerateName = "stream-"
			creating, warnings := cluster.CaptureWarnings(s.Ctx)
			if err := s.Client.Create(creating, child); err != nil {
				done <- err
				return
			}
			written++
			if strings.Contains(strings.Join(warnings.List(), "\n"), "not stamped yet") {
				stampedLater = append(stampedLater, child)
			} else if child.Labels[v1alpha1.LabelOwnerPrefix+string(owner.GetUID())] == "" {
				done <- fmt.Errorf("write %d, at %s, was not stamped; its warnings are %q", written, time.Now().Format(time.TimeOnly), warnings.List())
				return
			}
			select {
			case <-ctx.Done():
				done <- nil
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func() {
		s.T.Helper()
		cancel()
		s.Must(<-done)
		s.Bound(owner, stampedLater...)
		s.T.Logf("%d writes, of which %d were stamped later", written, len(stampedLater))
	}
}
