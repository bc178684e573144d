package founding

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
)

var lockedOutOperator = Scenario{
	Letter: "D", Name: "LockedOutOperator", Title: "A namespace that locks its operator out",
	Story: `An operator reaches a namespace through a Role and RoleBinding inside it, and
needs a few seconds to clear its finalizer. Deleting the namespace takes the
rights away first.`,
	play: func(s *stage) {
		s.policy("hold-rbac", `
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: $NAME}
spec:
  namespaceSelector: {matchLabels: {$RUN}}`)

		home, ns := s.namespace("backup-operator"), s.namespace("billing")
		backedUp := make(chan struct{})
		loop := s.operator(operators.Backup{Namespace: ns.Name, Done: backedUp}, home.Name, ns.Name,
			cluster.Rule("example.com", "databases", "list", "update"))
		defer stop(loop)
		s.say("The Database invoices is created. Its operator adds a finalizer.")
		db := s.database(ns.Name, "invoices")

		s.say("kubectl delete namespace %s", ns.Name)
		s.delete(ns)
		s.see("Database invoices", s.state(db), always(terminating))
		s.say("The operator starts a last backup.")
		// The backup outlasts the namespace controller's first pass, however slow the machine.
		s.do(func() error { return cluster.Await(s.ctx, s.firstPassOver(ns)) })
		rbac := metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}
		s.see("the operator's Role", s.state(&rbacv1.Role{ObjectMeta: rbac}), outcome{without: gone, with: present})
		s.seeLasting("the operator's RoleBinding", s.state(&rbacv1.RoleBinding{ObjectMeta: rbac}), outcome{without: gone, with: present})
		if s.WithBelay {
			s.see("the namespace says it waits for", s.blames(ns, "invoices"), always("invoices"))
		} else {
			s.see("the operator's error", complaint(loop), outcome{without: "403 Forbidden"})
		}

		s.say("The backup is done, and the operator goes to clear its finalizer.")
		close(backedUp)
		s.seeLasting("Database invoices", s.state(db), outcome{without: terminating, with: gone})
		s.see("the namespace", s.state(ns), outcome{without: terminating, with: gone})
	},
}

// firstPassOver relies on the namespace controller writing conditions at the end of a pass.
func (s *stage) firstPassOver(ns *corev1.Namespace) func(context.Context) error {
	return func(ctx context.Context) error {
		err := s.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(ns), ns)
		if err == nil && len(ns.Status.Conditions) == 0 {
			return fmt.Errorf("the namespace controller has not been through %s", ns.Name)
		}
		return err
	}
}

func (s *stage) blames(ns *corev1.Namespace, dependent string) probe {
	return func(ctx context.Context) (string, error) {
		err := s.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(ns), ns)
		if slices.ContainsFunc(ns.Status.Conditions, func(c corev1.NamespaceCondition) bool { return strings.Contains(c.Message, dependent) }) {
			return dependent, err
		}
		return none, err
	}
}
