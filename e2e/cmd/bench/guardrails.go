package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

// atRest measures what the guardrails cost the crowd while nothing happens.
func (b *bench) atRest(ctx context.Context, r *report) error {
	if err := inOrder(ctx, b.createCrowd, b.guardCrowd); err != nil {
		return err
	}
	var start startCost
	var with, without series
	err := inOrder(ctx,
		func(ctx context.Context) error { return b.repeat(ctx, b.restart(&start, "guardrails")) },
		b.requestsInAMinute(&with), b.off, b.requestsInAMinute(&without),
	)
	r.figure("Memory", start.memory.anonymous, "MiB", atMost(64))
	r.figure("  at its peak", start.memory.peak, "MiB", target{})
	r.figure("CPU to start", start.cpu, "s", target{})
	r.difference("Requests a minute, beyond those without Belay", with, without, "requests", atMost(60))
	return err
}

// growth compares a start beside the crowd with one beside ten times its objects.
func (b *bench) growth(ctx context.Context, r *report) error {
	var small, large startCost
	restarts := func(into *startCost, name string) step {
		return func(ctx context.Context) error { return b.repeat(ctx, b.restart(into, name)) }
	}
	err := inOrder(ctx, b.createCrowd, b.guardCrowd, restarts(&small, "crowd"), b.off,
		func(ctx context.Context) error {
			return b.addToCrowd(ctx, b.size(crowdObjects), 10*b.size(crowdObjects))
		},
		b.quiet, b.belay.Start, restarts(&large, "large-crowd"),
	)
	r.figure("Memory with 500,000 objects", large.memory.anonymous, "MiB", target{})
	r.ratio("  against 50,000", large.memory.anonymous, small.memory.anonymous, atMost(10))
	r.figure("CPU to start", large.cpu, "s", target{})
	r.ratio("  against 50,000", large.cpu, small.cpu, atMost(10))
	return err
}

// guardCrowd starts Belay with the policies of the chart under guardrails.mode=Enforce.
func (b *bench) guardCrowd(ctx context.Context) error {
	return inOrder(ctx, func(ctx context.Context) error { return b.start(ctx) }, b.awaitGuarding)
}

// awaitGuarding waits until the delete of each of the crowd's operators is refused.
func (b *bench) awaitGuarding(ctx context.Context) error {
	for i := range b.size(crowdOperators) {
		if err := b.awaitRefusal(ctx, deployment(operatorsHome, operatorName(i))); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) awaitRefusal(ctx context.Context, protected client.Object) error {
	return cluster.Await(ctx, func(ctx context.Context) error {
		if err := b.Client.Delete(ctx, protected, client.DryRunAll); !apierrors.IsForbidden(err) {
			return errors.Join(fmt.Errorf("%s is not protected", protected.GetName()), err)
		}
		return nil
	})
}

// startCost has the CPU seconds that each start took, and the memory after it.
type startCost struct {
	cpu    series
	memory footprint
}

func (b *bench) restart(into *startCost, name string) step {
	return func(ctx context.Context) error {
		if err := inOrder(ctx, b.belay.Stop, b.belay.Start, b.awaitGuarding, b.readMemory(&into.memory, name)); err != nil {
			return err
		}
		used, err := cpuTime(b.pid())
		into.cpu.add(used.Seconds())
		return err
	}
}

// requestsInAMinute counts everybody's, watches and Leases aside.
func (b *bench) requestsInAMinute(into *series) step {
	return func(ctx context.Context) error {
		var c cost
		err := b.charge(ctx, &c, func() (float64, error) { return 0, pause(ctx, time.Minute) })
		*into = append(*into, c.requests...)
		return err
	}
}

// everyday is a request that the guardrails have no reason to refuse.
type everyday struct {
	name string
	// object is created first, if the request is not its create.
	object  func(name string) client.Object
	request func(context.Context, client.Object) error
	// slowdown and calls are the targets for its time, and for the webhook calls that it causes.
	slowdown, calls target

	with, without latencies
	called        series
}

// everydayRequests times ordinary writes and deletes in the crowd, with the guardrails and with no Belay.
func (b *bench) everydayRequests(ctx context.Context, r *report) error {
	if err := inOrder(ctx, b.createCrowd, b.guardCrowd); err != nil {
		return err
	}
	home := b.homes[0]
	update := func(ctx context.Context, o client.Object) error {
		o.SetLabels(map[string]string{"changed": "true"})
		return b.Client.Update(ctx, o)
	}
	remove := func(ctx context.Context, o client.Object) error { return b.Client.Delete(ctx, o) }
	aSecret := func(name string) client.Object { return secret(home, name) }
	aResource := func(name string) client.Object { return extraKind(0).New(home, name) }
	aPod := func(name string) client.Object {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name}, Spec: cluster.ScheduledPod()}
	}
	aBinding := func(name string) client.Object {
		return &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
		}
	}
	requests := []everyday{
		{name: "Create of a Secret", object: aSecret, slowdown: atMost(1.1), calls: atMost(0)},
		{name: "Update of a Secret", object: aSecret, request: update, slowdown: atMost(1.1), calls: atMost(0)},
		{name: "Update of a custom resource", object: aResource, request: update, slowdown: atMost(1.1), calls: atMost(0)},
		{name: "Delete of a Pod", object: aPod, request: remove, calls: atMost(0)},
		{name: "Delete of a Deployment", object: func(name string) client.Object { return deployment(home, name) }, request: remove, slowdown: atMost(1.5)},
		{name: "Delete of a Secret", object: aSecret, request: remove, slowdown: atMost(1.5)},
		{name: "Delete of a Secret beside the operators", object: func(name string) client.Object { return secret(operatorsHome, name) }, request: remove, slowdown: atMost(1.5)},
		{name: "Delete of a RoleBinding", object: aBinding, request: remove, slowdown: atMost(1.5)},
	}
	var with, without []step
	for i := range requests {
		e := &requests[i]
		with = append(with, b.timeRequests(e, &e.with, &e.called))
		without = append(without, b.timeRequests(e, &e.without, new(series)))
	}
	all := func(steps []step) step { return func(ctx context.Context) error { return inOrder(ctx, steps...) } }
	err := b.repeat(ctx, all(with), b.off, all(without), b.belay.Start, b.awaitGuarding)
	for _, e := range requests {
		r.figure(e.name+", p50", e.with.p50, "ms", target{})
		r.ratio("  with / without", e.with.p50, e.without.p50, e.slowdown)
		r.figure("  webhook calls for each", e.called, "calls", e.calls)
	}
	return err
}

// timeRequests makes them one after another, each on an object of its own.
func (b *bench) timeRequests(e *everyday, into *latencies, calls *series) step {
	return func(ctx context.Context) error {
		if err := b.quiet(ctx); err != nil {
			return err
		}
		before, err := b.webhookCalls(ctx)
		if err != nil {
			return err
		}
		took := make(series, b.size(200))
		if err := b.profiled(ctx, fmt.Sprint(e.name, " belay ", b.belay.Replicas[0].Running()), func() (err error) {
			for i := 0; i < len(took) && err == nil; i++ {
				took[i], err = b.timeRequest(ctx, e)
			}
			return err
		}); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		after, err := b.webhookCalls(ctx)
		into.add(took)
		calls.add((after - before) / float64(len(took)))
		return err
	}
}

// timeRequest returns milliseconds.
func (b *bench) timeRequest(ctx context.Context, e *everyday) (float64, error) {
	o, began := e.object(cluster.UniqueName(cluster.UniqueName("everyday"))), time.Now()
	err := b.Client.Create(ctx, o)
	if err == nil && e.request != nil {
		began = time.Now()
		err = e.request(ctx, o)
	}
	return milliseconds(time.Since(began)), err
}
