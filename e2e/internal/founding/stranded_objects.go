package founding

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/policy/v1alpha1"
)

var strandedObjects = Scenario{
	Letter: "H", Name: "StrandedObjects", Title: "An operator that is deleted before its objects",
	Story: `Someone deletes an operator that seems unused, while a Database still carries its
finalizer. The policy, which guardrails.mode=Enforce installs, names no operator.`,
	play: func(s *stage) {
		s.policy("guardrails", `
apiVersion: belay.dev/v1alpha1
kind: ProtectionPolicy
metadata: {name: $NAME}
spec:
  operators:
    namespaceSelector: {matchLabels: {$RUN}}`)
		ns, backedUp := s.namespace("shop"), make(chan struct{})
		close(backedUp)
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}}
		var loop *operators.Loop
		defer func() { stop(loop) }()
		s.say("The operator is installed, and puts its finalizer on the Database orders.")
		s.do(func() (err error) {
			loop, err = s.installOperator(ns.Name, operators.Backup{Namespace: ns.Name, Done: backedUp})
			return err
		})
		db := s.database(ns.Name, "orders")
		if s.WithBelay {
			// Belay takes a moment to learn of the finalizer.
			s.do(func() error { return cluster.Await(s.ctx, s.wouldBeRefused(deployment)) })
		}

		s.say("kubectl delete deployment operator")
		s.see("the answer", s.answerToDelete(deployment), outcome{without: "deleted", with: "403 Forbidden"})
		s.see("the operator's Pods", s.pods(ns.Name), outcome{without: none, with: "1"})
		if !s.WithBelay {
			// A pass that began while the Pod ran would have ended with it.
			stop(loop)
		}

		s.say("kubectl delete database orders")
		s.delete(db)
		s.seeLasting("Database orders", s.state(db), outcome{without: terminating, with: gone})

		s.say("kubectl delete deployment operator --ignore-not-found")
		s.see("the answer", s.answerToDelete(deployment), always("deleted"))
	},
}

// installOperator applies an operator's manifests, and runs it as its own account for as long as it has that Pod.
func (s *stage) installOperator(namespace string, operator operators.Operator) (*operators.Loop, error) {
	parts, err := cluster.Decode([]byte(helm.Operator(cluster.Database)))
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		part.SetNamespace(namespace)
		if err := s.Cluster.Client.Create(s.ctx, part); err != nil {
			return nil, err
		}
	}
	// Kubebuilder gives every operator this right. It singles this one out even if a busy machine keeps Belay from observing its write.
	account, finalizers := client.ObjectKey{Namespace: namespace, Name: "operator"}, cluster.Database.Resource()+"/finalizers"
	if _, _, err := s.Cluster.Bind(s.ctx, account, namespace, "finalizers", cluster.Rule(cluster.Database.Group, finalizers, "update")); err != nil {
		return nil, err
	}
	as, err := s.Cluster.AsServiceAccount(s.ctx, account)
	if err != nil {
		return nil, err
	}
	return operators.Run(s.ctx, as.Client, operators.Hosted{Namespace: namespace, Operator: operator}), nil
}

func (s *stage) wouldBeRefused(obj client.Object) func(context.Context) error {
	return func(ctx context.Context) error {
		err := s.Cluster.Client.Delete(ctx, obj, client.DryRunAll)
		if apierrors.IsForbidden(err) {
			return nil
		}
		policy := &v1alpha1.ProtectionPolicy{}
		if err := cmp.Or(err, s.Cluster.Client.Get(ctx, client.ObjectKey{Name: s.name("guardrails")}, policy)); err != nil {
			return err
		}
		return fmt.Errorf("the delete of %s would pass, and the policy has found the operators %+v", obj.GetName(), policy.Status.Operators)
	}
}

func (s *stage) answerToDelete(obj client.Object) probe {
	return func(ctx context.Context) (string, error) {
		if err := client.IgnoreNotFound(s.Cluster.Client.Delete(ctx, obj)); err != nil {
			return describe(err), nil
		}
		return "deleted", nil
	}
}

// pods counts the Pods in a namespace that are not being deleted.
func (s *stage) pods(namespace string) probe {
	return func(ctx context.Context) (string, error) {
		var pods corev1.PodList
		err := s.Cluster.Client.List(ctx, &pods, client.InNamespace(namespace))
		running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		if len(running) == 0 {
			return none, err
		}
		return strconv.Itoa(len(running)), err
	}
}
