package noharm

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// copier keeps a copy of a child in another namespace, with all the labels, annotations and finalizers that it finds on it.
func copier(s *stage) {
	s.actors = append(s.actors, func(ctx context.Context) error {
		source, err := s.Metadata(ctx, s.secret)
		if err != nil {
			return err
		}
		replica := &corev1.Secret{ObjectMeta: s.inHome("copy")}
		_, err = controllerutil.CreateOrUpdate(ctx, s.Client, replica, func() error {
			replica.Labels, replica.Annotations, replica.Finalizers = source.Labels, source.Annotations, source.Finalizers
			return nil
		})
		return err
	})
}

// rewriter replaces a whole child with its own version, which has no stamps, in every pass.
func rewriter(s *stage) {
	child := s.child(&corev1.Secret{ObjectMeta: s.inAway("rewritten")})
	s.actors = append(s.actors, func(ctx context.Context) error { return s.Client.Update(ctx, fresh(child)) })
}

// recreator puts a child back for as long as it can read the owner.
func recreator(s *stage) {
	child := s.marked(&corev1.Secret{ObjectMeta: s.inAway("recreated")})
	s.actors = append(s.actors, func(ctx context.Context) error {
		if _, err := s.Metadata(ctx, s.widget); err != nil {
			return err
		}
		return s.Client.Create(ctx, fresh(child))
	})
}

// replacer makes a new child in every pass for as long as it can read the owner, and only then
// removes the one before. So there is always a young child with a finalizer.
func replacer(s *stage) {
	generation := func(n int) client.Object {
		return finalized(s.marked(&corev1.Secret{ObjectMeta: s.inAway(fmt.Sprint("rotated-", n))}))
	}
	made, removed := 0, 0
	s.actors = append(s.actors, func(ctx context.Context) error {
		stale := made
		if _, err := s.Metadata(ctx, s.widget); err == nil {
			// A refusal means that the namespace is going, and the older children must go all the same.
			_ = s.Client.Create(ctx, generation(made))
			made++
		}
		for ; removed < stale; removed++ {
			old := generation(removed)
			if err := errors.Join(client.IgnoreNotFound(s.Client.Delete(ctx, old)), s.RemoveFinalizer(ctx, old, operatorFinalizer)); err != nil {
				return err
			}
		}
		return nil
	})
}
