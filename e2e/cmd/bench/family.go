package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// workers is Belay's default concurrency.
const workers = 16

// Owners are cluster-scoped, since the collector follows no other into many namespaces.
var (
	gadgets = cluster.Gadget.GVK().GroupVersion().WithResource(cluster.Gadget.Resource())
	secrets = corev1.SchemeGroupVersion.WithResource("secrets")
)

func ownership() *v1alpha1.OwnershipPolicy {
	return &v1alpha1.OwnershipPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "gadget-secrets"},
		Spec: v1alpha1.OwnershipPolicySpec{
			Children: v1alpha1.Children{Kinds: []v1alpha1.Kind{{Kind: "Secret"}}},
			Owner:    v1alpha1.Owner{Group: cluster.Gadget.Group, Kind: cluster.Gadget.Kind},
		},
	}
}

func (b *bench) setChildFinalizer(p *v1alpha1.OwnershipPolicy, mode v1alpha1.ChildFinalizer) step {
	return func(ctx context.Context) error {
		if err := b.Change(ctx, p, func() { p.Spec.ChildFinalizer = mode }); err != nil {
			return err
		}
		return b.AwaitReady(ctx, p)
	}
}

func secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{"token": make([]byte, 256)}}
}

func child(namespace, name, owner string) *corev1.Secret {
	s := secret(namespace, name)
	s.Annotations = map[string]string{v1alpha1.AnnotationOwner: markOf(owner)}
	return s
}

// family is some owners, each with as many children.
type family struct {
	owners   []string
	children []metav1.ObjectMeta
}

func (b *bench) createOwners(ctx context.Context, count int) ([]metav1.OwnerReference, error) {
	prefix, owners := cluster.UniqueName("owner"), make([]metav1.OwnerReference, count)
	return owners, inParallel(ctx, count, func(ctx context.Context, i int) error {
		owner := cluster.Gadget.New("", fmt.Sprintf("%s-%d", prefix, i))
		err := b.Client.Create(ctx, owner)
		owners[i] = metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()}
		return err
	})
}

// createFamily makes marked children that Belay must bind or, with native, children for the collector.
func (b *bench) createFamily(ctx context.Context, owners, each int, native bool) (*family, error) {
	references, err := b.createOwners(ctx, owners)
	if err != nil {
		return nil, err
	}
	f := &family{children: make([]metav1.ObjectMeta, owners*each)}
	if err := inParallel(ctx, len(f.children), func(ctx context.Context, i int) error {
		owner := references[i/each]
		s := child(b.homes[i%len(b.homes)], fmt.Sprintf("%s-%d", owner.Name, i%each), owner.Name)
		if native {
			s.Annotations, s.OwnerReferences = nil, []metav1.OwnerReference{owner}
		}
		if err := b.Client.Create(ctx, s); err != nil {
			return err
		}
		if !native && s.Labels[v1alpha1.LabelOwnerPrefix+string(owner.UID)] == "" {
			return fmt.Errorf("child %s was not bound", s.Name)
		}
		f.children[i] = s.ObjectMeta
		return nil
	}); err != nil {
		return nil, err
	}
	for _, owner := range references {
		f.owners = append(f.owners, owner.Name)
	}
	if native {
		return f, b.quiet(ctx)
	}
	return f, b.awaitOwning(ctx, f.owners)
}

// awaitOwning waits until the Gadgets have Belay's finalizer, and all is quiet.
func (b *bench) awaitOwning(ctx context.Context, owners []string) error {
	if err := inParallel(ctx, len(owners), func(ctx context.Context, i int) error {
		return cluster.Await(ctx, func(ctx context.Context) error {
			owner, err := b.meta.Resource(gadgets).Get(ctx, owners[i], metav1.GetOptions{})
			if err == nil && !slices.Contains(owner.Finalizers, v1alpha1.FinalizerCascade) {
				return fmt.Errorf("owner %s has no finalizer", owner.Name)
			}
			return err
		})
	}); err != nil {
		return err
	}
	return b.quiet(ctx)
}

// deleteAll deletes cluster-scoped objects, and returns the seconds until a watch has seen the last one go.
func (b *bench) deleteAll(ctx context.Context, resource schema.GroupVersionResource, names []string) (float64, error) {
	return b.untilGone(ctx, resource, names, func() error {
		return inParallel(ctx, len(names), func(ctx context.Context, i int) error {
			return b.meta.Resource(resource).Delete(ctx, names[i], metav1.DeleteOptions{})
		})
	})
}

// untilGone returns the seconds from the start of cause until the named objects have gone.
func (b *bench) untilGone(ctx context.Context, resource schema.GroupVersionResource, names []string, cause func() error) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	left := map[string]bool{}
	for _, name := range names {
		left[name] = true
	}
	w, err := b.meta.Resource(resource).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return 0, err
	}
	defer w.Stop()
	// The watch begins with the objects as they are, which is no part of the time.
	await := func(kind watch.EventType) error {
		seen := map[string]bool{}
		for event := range w.ResultChan() {
			if o, ok := event.Object.(*metav1.PartialObjectMetadata); ok && event.Type == kind && left[o.Name] {
				if seen[o.Name] = true; len(seen) == len(left) {
					return nil
				}
			}
		}
		return fmt.Errorf("the watch on %s ended with %d of %d %s", resource.Resource, len(seen), len(left), kind)
	}
	if err := await(watch.Added); err != nil {
		return 0, err
	}
	began, caused := time.Now(), make(chan error, 1)
	go func() {
		err := cause()
		if caused <- err; err != nil {
			cancel()
		}
	}()
	err = await(watch.Deleted)
	took := time.Since(began)
	if causeErr := <-caused; causeErr != nil {
		return 0, causeErr
	}
	return took.Seconds(), err
}

// noSecrets checks that a cascade has left nothing.
func (b *bench) noSecrets(ctx context.Context) error {
	list, err := b.meta.Resource(secrets).List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil && len(list.Items) > 0 {
		return fmt.Errorf("the Secret %s/%s is left", list.Items[0].Namespace, list.Items[0].Name)
	}
	return err
}

// inParallel does each of count jobs once, on a fixed number of workers.
func inParallel(ctx context.Context, count int, job func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range workers {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				if err := job(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
