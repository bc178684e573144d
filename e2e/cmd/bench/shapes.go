package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// shapes compares Belay's CPU at two sizes, for the families whose cost could grow faster than their work.
func (b *bench) shapes(ctx context.Context, r *report) error {
	p := ownership()
	p.Spec.Children.Kinds = append(p.Spec.Children.Kinds, cluster.Gadget.PolicyKind())
	if err := b.setUp(ctx, 1, p); err != nil {
		return err
	}
	var plans [2]series
	for _, shape := range []struct {
		name string
		size int
		run  func(c *cost, size int, plan *series) step
	}{
		{"owners of one child", 100, b.sharedChild},
		{"children whose finalizers clear one by one", 100, b.slowChildren},
		{"links of a chain", 50, b.chain},
	} {
		var small, large cost
		err := b.repeat(ctx, shape.run(&small, b.size(shape.size), &plans[0]), shape.run(&large, b.size(10*shape.size), &plans[1]))
		r.cost(fmt.Sprint(shape.size, " ", shape.name), small)
		r.cost(fmt.Sprint(10*shape.size, " ", shape.name), large)
		r.ratio("Belay's CPU, for ten times the size", large.belay, small.belay, atMost(12))
		if err != nil {
			return err
		}
	}
	r.figure("CPU of belay plan, chain of 50", plans[0], "s", target{})
	r.figure("CPU of belay plan, chain of 500", plans[1], "s", target{})
	r.ratio("For ten times the size", plans[1], plans[0], atMost(12))
	return nil
}

func markOf(gadget string) string { return cluster.Gadget.GVK().GroupKind().String() + "/" + gadget }

func (b *bench) sharedChild(c *cost, size int, _ *series) step {
	return func(ctx context.Context) error {
		references, err := b.createOwners(ctx, size)
		if err != nil {
			return err
		}
		var owners, marks []string
		for _, owner := range references {
			owners, marks = append(owners, owner.Name), append(marks, markOf(owner.Name))
		}
		shared := secret(b.homes[0], "shared")
		shared.Annotations = map[string]string{v1alpha1.AnnotationOwner: strings.Join(marks, ",")}
		if err := b.Client.Create(ctx, shared); err != nil {
			return err
		}
		if err := b.awaitOwning(ctx, owners); err != nil {
			return err
		}
		return b.profiled(ctx, fmt.Sprint("shared-", size), func() error {
			return b.chargeRemoval(ctx, c, func() (float64, error) { return b.deleteAll(ctx, gadgets, owners) })
		})
	}
}

func (b *bench) slowChildren(c *cost, size int, _ *series) step {
	return func(ctx context.Context) error {
		owners, err := b.createOwners(ctx, 1)
		if err != nil {
			return err
		}
		owner, children := []string{owners[0].Name}, make([]*corev1.Secret, size)
		if err := inParallel(ctx, size, func(ctx context.Context, i int) error {
			children[i] = child(b.homes[0], fmt.Sprint("slow-", i), owner[0])
			children[i].Finalizers = []string{"example.com/slow"}
			return b.Client.Create(ctx, children[i])
		}); err != nil {
			return err
		}
		if err := b.awaitOwning(ctx, owner); err != nil {
			return err
		}
		finalize := func() error {
			err := inOrder(ctx, func(ctx context.Context) error {
				return b.meta.Resource(gadgets).Delete(ctx, owner[0], metav1.DeleteOptions{})
			}, b.quiet)
			for i := 0; err == nil && i < size; i++ {
				_, err = b.meta.Resource(secrets).Namespace(b.homes[0]).Patch(ctx, children[i].Name, types.MergePatchType, noFinalizers, metav1.PatchOptions{})
			}
			return err
		}
		return b.profiled(ctx, fmt.Sprint("slow-", size), func() error {
			return b.chargeRemoval(ctx, c, func() (float64, error) { return b.untilGone(ctx, gadgets, owner, finalize) })
		})
	}
}

func (b *bench) chain(c *cost, size int, plan *series) step {
	return func(ctx context.Context) error {
		prefix, links := cluster.UniqueName("link"), make([]string, size)
		for i := range links {
			links[i] = fmt.Sprintf("%s-%d", prefix, i)
			link := cluster.Gadget.New("", links[i])
			if i > 0 {
				link.SetAnnotations(map[string]string{v1alpha1.AnnotationOwner: markOf(links[i-1])})
			}
			if err := b.Client.Create(ctx, link); err != nil {
				return err
			}
		}
		if err := b.awaitOwning(ctx, links[:size-1]); err != nil {
			return err
		}
		planned, err := b.cli(ctx, "plan", markOf(links[0]))
		if err != nil {
			return err
		}
		plan.add((planned.ProcessState.UserTime() + planned.ProcessState.SystemTime()).Seconds())
		return b.profiled(ctx, fmt.Sprint("chain-", size), func() error {
			return b.charge(ctx, c, func() (float64, error) {
				return b.untilGone(ctx, gadgets, links, func() error { return b.meta.Resource(gadgets).Delete(ctx, links[0], metav1.DeleteOptions{}) })
			})
		})
	}
}

// cli runs a command of Belay's to its end.
func (b *bench) cli(ctx context.Context, args ...string) (*exec.Cmd, error) {
	belay, err := programs.Belay(ctx)
	if err != nil {
		return nil, err
	}
	return b.command(ctx, belay, args...)
}
