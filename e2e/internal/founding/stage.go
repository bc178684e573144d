package founding

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/policy/v1alpha1"
)

const runLabel = "example.com/run"

// stage keeps the first error and skips every later step, so that a scenario reads as its steps alone.
type stage struct {
	Run
	ctx  context.Context
	id   string
	err  error
	undo []func() error
}

func (s *stage) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func (s *stage) say(format string, args ...any) {
	if s.err == nil {
		s.Narrator.Did(fmt.Sprintf(format, args...))
	}
}

func (s *stage) name(stem string) string { return stem + "-" + s.Suffix }

func (s *stage) labels() map[string]string { return map[string]string{runLabel: s.id} }

func (s *stage) deleteLater(objs ...client.Object) {
	for _, obj := range objs {
		s.undo = append(s.undo, func() error { return client.IgnoreNotFound(s.Cluster.Client.Delete(s.ctx, obj)) })
	}
}

func (s *stage) create(obj client.Object) {
	s.do(func() error {
		if obj.GetNamespace() == "" {
			s.deleteLater(obj)
		}
		return s.Cluster.Client.Create(s.ctx, obj)
	})
}

// namespace creates a namespace on which each of the further labels is "true".
func (s *stage) namespace(stem string, flags ...string) *corev1.Namespace {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name(stem), Labels: s.labels()}}
	for _, flag := range flags {
		ns.Labels[flag] = "true"
	}
	s.create(ns)
	return ns
}

// database creates a Database and waits for its operator's finalizer.
func (s *stage) database(namespace, name string) client.Object {
	db := cluster.Database.New(namespace, name)
	s.create(db)
	s.do(func() error {
		s.undo = append(s.undo, func() error { return s.Cluster.RemoveFinalizer(s.ctx, db, operators.Finalizer) })
		return nil
	})
	s.await(db, "the operator's finalizer", hasFinalizer(operators.Finalizer))
	return db
}

func (s *stage) delete(obj client.Object, options ...client.DeleteOption) {
	s.do(func() error { return s.Cluster.Client.Delete(s.ctx, obj, options...) })
}

// policy applies a policy, in which $RUN stands for the label of this run's namespaces and $NAME for its name.
func (s *stage) policy(stem, manifest string) {
	if !s.WithBelay {
		return
	}
	s.do(func() error {
		manifest = strings.NewReplacer("$NAME", s.name(stem), "$RUN", runLabel+": "+s.id).Replace(strings.TrimSpace(manifest))
		objs, err := cluster.Decode([]byte(manifest))
		if err != nil {
			return err
		}
		s.Narrator.Applied(manifest)
		s.undo = append(s.undo, func() error { return s.Cluster.RemovePolicy(s.ctx, objs[0]) })
		return s.Cluster.ApplyPolicy(s.ctx, objs[0])
	})
}

// operator runs an operator under a new ServiceAccount in home, with rules in the namespace where, or everywhere if that is empty.
func (s *stage) operator(operator operators.Operator, home, where string, rules ...rbacv1.PolicyRule) (loop *operators.Loop) {
	s.do(func() error {
		account := client.ObjectKey{Namespace: home, Name: "operator"}
		as, err := s.Cluster.AsServiceAccount(s.ctx, account)
		if err != nil {
			return err
		}
		name := "operator"
		if where == "" {
			name = home
		}
		role, binding, err := s.Cluster.Bind(s.ctx, account, where, name, rules...)
		if err != nil {
			return err
		}
		s.deleteLater(role, binding)
		loop = operators.Run(s.ctx, as.Client, operator)
		return nil
	})
	return loop
}

// stop ends an operator that operator returned.
func stop(loop *operators.Loop) {
	if loop != nil {
		loop.Stop()
	}
}

func (s *stage) await(obj client.Object, what string, has func(metav1.Object) bool) {
	s.do(func() error {
		return cluster.Await(s.ctx, func(ctx context.Context) error {
			live, err := s.Cluster.Metadata(ctx, obj)
			if err == nil && !has(live) {
				return fmt.Errorf("%s %s lacks %s", live.Kind, live.Name, what)
			}
			return err
		})
	})
}

// awaitOwner waits, in a run with Belay, until Belay has taken owner on.
func (s *stage) awaitOwner(owner client.Object) {
	if s.WithBelay {
		s.await(owner, "Belay's finalizer", hasFinalizer(v1alpha1.FinalizerCascade))
	}
}
