package noharm

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

const operatorFinalizer = "example.com/cleanup"

func finalized(obj client.Object) client.Object {
	obj.SetFinalizers([]string{operatorFinalizer})
	return obj
}

// finalize adds an operator, with the rights of as, that clears its finalizer from obj once that is being deleted and done says so.
func (s *stage) finalize(as *cluster.Cluster, obj client.Object, done func(context.Context) bool) {
	s.actors = append(s.actors, func(ctx context.Context) error {
		live, err := as.Metadata(ctx, obj)
		if err != nil || live.DeletionTimestamp == nil || !done(ctx) {
			return err
		}
		return as.RemoveFinalizer(ctx, fresh(obj), operatorFinalizer)
	})
}

func afterPasses(passes int) func(context.Context) bool {
	return func(context.Context) bool {
		passes--
		return passes <= 0
	}
}

// tenantOperator is locked out without Belay, unless it is quick enough.
func tenantOperator(s *stage) {
	database, account := finalized(cluster.Database.New(s.home.Name, "orders")), client.ObjectKey{Namespace: s.home.Name, Name: "operator"}
	s.create(database)
	s.setUp = append(s.setUp, func(ctx context.Context) error {
		as, err := s.AsServiceAccount(ctx, account)
		if err != nil {
			return err
		}
		s.finalize(as, database, afterPasses(3))
		_, _, err = s.Bind(ctx, account, account.Namespace, account.Name, cluster.Rule(cluster.Database.Group, cluster.Database.Resource(), "get", "update"))
		return err
	})
}

// operatorThatGivesUp must create an object before it lets its resource go, which a terminating
// namespace refuses. It tries for as long as the tenant's account exists, so holding that account keeps it trying.
func operatorThatGivesUp(reports bool) func(*stage) {
	name := "silent"
	if reports {
		name = "reporting"
	}
	return func(s *stage) {
		database, account := cluster.Database.New(s.home.Name, name), &corev1.ServiceAccount{ObjectMeta: s.inHome(name)}
		s.create(account, finalized(database))
		s.finalize(s.Cluster, database, func(ctx context.Context) bool {
			if s.CheckGone(ctx, account) == nil {
				return true
			}
			refusal := s.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: s.inHome(name + "-hook")})
			if refusal != nil && reports {
				// If this write fails, the next pass makes it.
				_ = s.reportFailure(ctx, database.DeepCopy(), refusal)
			}
			return refusal == nil
		})
	}
}

// reportFailure writes a Ready condition with the error's words, unless the object has a status already.
func (s *stage) reportFailure(ctx context.Context, obj *unstructured.Unstructured, failure error) error {
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil || obj.Object["status"] != nil {
		return err
	}
	obj.Object["status"] = map[string]any{"conditions": []any{map[string]any{
		"type": "Ready", "status": string(metav1.ConditionFalse), "reason": "UninstallFailed",
		"message": failure.Error(), "lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}}}
	return s.Client.Update(ctx, obj)
}
