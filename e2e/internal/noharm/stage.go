package noharm

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/seeded"
	"belay.dev/belay/policy/v1alpha1"
)

// action is a request, or one pass of an operator or a tool.
type action func(context.Context) error

// stage is one story on one control plane. Its traits fill it in before anything is created.
type stage struct {
	*world
	story *story
	// home has the owners, and away most of the children.
	home, away *corev1.Namespace
	// widget is the owner that every story has, and secret one of its children.
	widget, secret   client.Object
	owners, children []client.Object

	// setUp runs once, in order. Then each of actors makes a pass every second.
	setUp, actors []action
	// before are the requests that precede the story's deletion.
	before []action
	// takesUsersObject says that one of those deletes a CRD that still has an object, of a kind that the census doesn't count.
	takesUsersObject bool

	mu sync.Mutex
	// unsent is the answer to the request that has not been accepted yet.
	unsent error
	// guarded is the first refusal by the guardrails.
	guarded error
	// played says that every request has been accepted.
	played atomic.Bool
}

func newStage(w *world, story *story) *stage {
	namespace := func(suffix string) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: story.name + "-" + suffix, Labels: story.namespaceLabels()}}
	}
	s := &stage{world: w, story: story, home: namespace("home"), away: namespace("away")}
	s.create(s.home, s.away)
	s.widget = s.owner(cluster.Widget.New(s.home.Name, "owner"))
	s.secret = s.child(&corev1.Secret{ObjectMeta: s.inAway("plain")})
	s.child(&corev1.ConfigMap{ObjectMeta: s.inHome("plain")})
	s.child(&corev1.ServiceAccount{ObjectMeta: s.inAway("plain")})
	s.create(&rbacv1.Role{ObjectMeta: s.inHome("plain")})
	for _, t := range story.traits {
		t.build(s)
	}
	return s
}

func (s *stage) inHome(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.home.Name, Name: name}
}

func (s *stage) inAway(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.away.Name, Name: name}
}

// create has the objects created during the set-up. They are never written to, so actors can share them.
func (s *stage) create(objs ...client.Object) {
	for _, obj := range objs {
		s.setUp = append(s.setUp, func(ctx context.Context) error { return s.Client.Create(ctx, fresh(obj)) })
	}
}

// await has the set-up wait until a controller has made the object.
func (s *stage) await(obj client.Object) {
	s.setUp = append(s.setUp, func(ctx context.Context) error {
		return cluster.Await(ctx, func(ctx context.Context) error { return s.Client.Get(ctx, client.ObjectKeyFromObject(obj), fresh(obj)) })
	})
}

func (s *stage) owner(obj client.Object) client.Object {
	s.owners = append(s.owners, obj)
	s.create(obj)
	return obj
}

// child adds a child of the widget.
func (s *stage) child(obj client.Object) client.Object {
	s.children = append(s.children, s.marked(obj))
	s.create(obj)
	return obj
}

func (s *stage) marked(obj client.Object) client.Object {
	obj.SetAnnotations(map[string]string{v1alpha1.AnnotationOwner: "Widget.example.com/" + s.home.Name + "/owner"})
	return obj
}

func fresh(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }

// build runs the set-up. With Belay it waits until every owner has Belay's finalizer, or the story would prove nothing.
func (s *stage) build(ctx context.Context) error {
	for _, step := range s.setUp {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if !s.hasBelay {
		return nil
	}
	return cluster.Await(ctx, func(ctx context.Context) error {
		for _, owner := range s.owners {
			live, err := s.Metadata(ctx, owner)
			if err != nil {
				return err
			}
			if !slices.Contains(live.Finalizers, v1alpha1.FinalizerCascade) {
				return fmt.Errorf("%s %s has no finalizer of Belay's", live.Kind, live.Name)
			}
		}
		return nil
	})
}

// start runs the actors and sends the story's requests, until ctx ends.
func (s *stage) start(ctx context.Context, background *sync.WaitGroup) {
	for _, actor := range s.actors {
		background.Go(func() {
			for seeded.Pause(ctx, time.Second) {
				// Like any controller, an actor tries again in its next pass.
				_ = actor(ctx)
			}
		})
	}
	background.Go(func() {
		seeded.Pause(ctx, s.story.at)
		for _, request := range slices.Concat(s.before, s.story.deletion.requests(s)) {
			for s.send(ctx, request) != nil && seeded.Pause(ctx, time.Second) {
			}
		}
		s.played.Store(true)
	})
}

func (s *stage) send(ctx context.Context, request action) error {
	err := request(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsent = err
	if s.guarded == nil && byGuardrails(err) {
		s.guarded = err
	}
	return err
}

// refusal returns the answer that keeps the story from going on, if there is one.
func (s *stage) refusal() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unsent
}

// guardrailsRefusal returns the first refusal by the guardrails, if there was one.
func (s *stage) guardrailsRefusal() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.guarded
}
