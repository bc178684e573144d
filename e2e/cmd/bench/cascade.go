package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy/v1alpha1"
)

const homes, thousand = 100, 1000

// byBelay times a cascade from the owners' deletion until they have gone, which is after their children.
func (b *bench) byBelay(c *cost, owners, each int) step {
	return func(ctx context.Context) error {
		f, err := b.createFamily(ctx, owners, each, false)
		if err != nil {
			return err
		}
		return b.profiled(ctx, fmt.Sprintf("cascade-%dx%d-%d-finalizers", owners, each, len(f.children[0].Finalizers)), func() error {
			return b.chargeRemoval(ctx, c, func() (float64, error) { return b.deleteAll(ctx, gadgets, f.owners) })
		})
	}
}

// byHand has Belay stamp a family, takes Belay away, and times the family's removal.
func (b *bench) byHand(c *cost, owners, each int, remove func(context.Context, *family) error) step {
	return func(ctx context.Context) error {
		f, err := b.createFamily(ctx, owners, each, false)
		if err != nil {
			return err
		}
		return inOrder(ctx, b.off, b.quiet, func(ctx context.Context) error {
			return b.chargeRemoval(ctx, c, func() (float64, error) { return timed(func() error { return remove(ctx, f) }) })
		}, b.on)
	}
}

// byBareClient makes the writes that a cascade can't do without: the user's deletes, the children's, and one for each owner's finalizer.
func (b *bench) byBareClient(ctx context.Context, f *family) error {
	if err := inParallel(ctx, len(f.owners), func(ctx context.Context, i int) error {
		return b.meta.Resource(gadgets).Delete(ctx, f.owners[i], metav1.DeleteOptions{})
	}); err != nil {
		return err
	}
	if err := b.byName(ctx, f); err != nil {
		return err
	}
	return inParallel(ctx, len(f.owners), func(ctx context.Context, i int) error {
		_, err := b.bare.Resource(gadgets).Patch(ctx, f.owners[i], types.MergePatchType, noFinalizers, metav1.PatchOptions{})
		return client.IgnoreNotFound(err)
	})
}

var noFinalizers = []byte(`{"metadata":{"finalizers":null}}`)

// byName makes Belay's writes with Belay's credentials, and knows the children beforehand.
func (b *bench) byName(ctx context.Context, f *family) error {
	return inParallel(ctx, len(f.children), func(ctx context.Context, i int) error {
		child := f.children[i]
		in := b.bare.Resource(secrets).Namespace(child.Namespace)
		if len(child.Finalizers) > 0 {
			patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":%q,"finalizers":[]}}`, child.UID, child.ResourceVersion)
			patched, err := in.Patch(ctx, child.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "belay"})
			if err != nil {
				return err
			}
			child.ResourceVersion = patched.ResourceVersion
		}
		return in.Delete(ctx, child.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: &child.UID, ResourceVersion: &child.ResourceVersion},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	})
}

// byCollection is what Belay doesn't do: one delete for each namespace, by label and with no precondition.
func (b *bench) byCollection(ctx context.Context, _ *family) error {
	return inParallel(ctx, len(b.homes), func(ctx context.Context, i int) error {
		return b.meta.Resource(secrets).Namespace(b.homes[i]).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: v1alpha1.LabelManaged})
	})
}

// byCollector times the garbage collector. Its owner goes first, so the end has to be polled for.
func (b *bench) byCollector(c *cost) step {
	return func(ctx context.Context) error {
		f, err := b.createFamily(ctx, 1, b.size(thousand), true)
		if err != nil {
			return err
		}
		return b.chargeRemoval(ctx, c, func() (float64, error) {
			began := time.Now()
			err := b.meta.Resource(gadgets).Delete(ctx, f.owners[0], metav1.DeleteOptions{})
			for err == nil && b.noSecrets(ctx) != nil {
				if err = pause(ctx, max(20*time.Millisecond, time.Since(began)/200)); time.Since(began) > 5*time.Minute {
					err = errors.New("the collector doesn't finish")
				}
			}
			return time.Since(began).Seconds(), err
		})
	}
}

func (b *bench) collector(ctx context.Context, r *report) (err error) {
	if b.homes, err = b.createNamespaces(ctx, "home", b.size(homes)); err != nil {
		return err
	}
	var c cost
	err = b.repeat(ctx, b.byCollector(&c))
	b.collected = c.time
	r.figure("1,000 children in 100 namespaces", c.time, "s", target{})
	return err
}

func (b *bench) cascade(ctx context.Context, r *report) error {
	p := ownership()
	if err := b.setUp(ctx, b.size(homes), p); err != nil {
		return err
	}
	var belay, bare, belayNone, bareNone, collection, collector cost
	err := b.repeat(ctx,
		b.setChildFinalizer(p, v1alpha1.ChildFinalizerObserve), b.byBelay(&belay, 1, b.size(thousand)), b.byHand(&bare, 1, b.size(thousand), b.byBareClient),
		b.setChildFinalizer(p, v1alpha1.ChildFinalizerNone), b.byBelay(&belayNone, 1, b.size(thousand)), b.byHand(&bareNone, 1, b.size(thousand), b.byBareClient),
		b.byHand(&collection, 1, b.size(thousand), b.byCollection),
		b.off, b.byCollector(&collector), b.on,
	)
	r.cost("Belay", belay)
	r.cost("Bare client: patch and delete", bare)
	r.ratio("Belay / bare client", belay.time, bare.time, atMost(1.15))
	r.ratio("  in the API server's CPU", belay.apiServer, bare.apiServer, atMost(1.15))
	r.ratio("Default collector / Belay", b.collected, belay.time, atLeast(15))
	r.figure("Belay, childFinalizer: None", belayNone.time, "s", target{})
	r.figure("Bare client: delete", bareNone.time, "s", target{})
	r.figure("Collector at 2,000 requests a second", collector.time, "s", target{})
	r.ratio("Belay, None / that collector", belayNone.time, collector.time, under(1))
	r.figure("Collection deletes, with no precondition", collection.time, "s", target{})
	r.ratio("Collection deletes / Belay, None", collection.time, belayNone.time, target{})
	return err
}
