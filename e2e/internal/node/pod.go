package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/process"
)

// Pod is a Pod on the node.
type Pod struct {
	// Object is the Pod as it was admitted.
	Object *corev1.Pod

	node  *Node
	image image
	dir   string
	// addresses has the loopback address of each container port, by the port's name.
	addresses     map[string]string
	process       atomic.Pointer[process.Process]
	ready, killed atomic.Bool
}

// Address returns where the container port of that name listens.
func (p *Pod) Address(port string) string { return p.addresses[port] }

// Ready reports whether Services route to the Pod.
func (p *Pod) Ready() bool { return p.ready.Load() }

// Log returns what the container has printed.
func (p *Pod) Log() (string, error) {
	log, err := os.ReadFile(p.dir + ".log")
	return string(log), err
}

// Kill ends the container with SIGKILL.
func (p *Pod) Kill() {
	p.killed.Store(true)
	p.ready.Store(false)
	p.process.Load().Kill()
}

func (p *Pod) run(ctx context.Context) error {
	api := p.node.admin.Client
	// Only a Pod that is bound to a node is deleted gracefully.
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: p.Object.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: Name}}
	if err := api.SubResource("binding").Create(ctx, p.Object, binding); err != nil {
		return client.IgnoreNotFound(err)
	}
	container, err := p.start(ctx)
	if err != nil {
		return errors.Join(err, p.report(ctx, corev1.PodFailed, false))
	}
	defer container.Kill()
	p.process.Store(container)

	err = p.supervise(ctx, container)
	p.ready.Store(false)
	phase := corev1.PodSucceeded
	if err != nil {
		phase = corev1.PodFailed
	}
	if p.killed.Load() {
		err = nil
	}
	return errors.Join(err, p.report(ctx, phase, false), p.confirmDeletion(ctx))
}

// supervise follows the container to its end, and returns nil if that was clean.
func (p *Pod) supervise(ctx context.Context, container *process.Process) error {
	if err := p.report(ctx, corev1.PodRunning, false); err != nil {
		return err
	}
	spec := p.Object.Spec.Containers[0]
	for pause(ctx) && container.Running() {
		var live corev1.Pod
		err := p.node.admin.Client.Get(ctx, client.ObjectKeyFromObject(p.Object), &live)
		if apierrors.IsNotFound(err) || live.DeletionTimestamp != nil {
			p.ready.Store(false)
			return container.Stop(time.Duration(*p.Object.Spec.TerminationGracePeriodSeconds) * time.Second)
		}
		if !p.node.StaleVolumes.Load() {
			if err := p.writeVolumes(ctx); err != nil {
				return err
			}
		}
		// A liveness probe that fails counts as unready, so that a wrong one is noticed.
		if ready := p.probe(ctx, spec.ReadinessProbe) && p.probe(ctx, spec.LivenessProbe); p.ready.Swap(ready) != ready {
			if err := p.report(ctx, corev1.PodRunning, ready); err != nil {
				return err
			}
		}
	}
	return container.Err()
}

func (p *Pod) probe(ctx context.Context, probe *corev1.Probe) bool {
	if probe == nil {
		return true
	}
	// The probe's own timeout would fail on an overloaded machine.
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.Address(probe.HTTPGet.Port.String())+probe.HTTPGet.Path, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (p *Pod) report(ctx context.Context, phase corev1.PodPhase, ready bool) error {
	condition := corev1.ConditionFalse
	if ready {
		condition = corev1.ConditionTrue
	}
	patch := fmt.Appendf(nil, `{"status":{"phase":%q,"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`,
		phase, condition, time.Now().UTC().Format(time.RFC3339))
	return client.IgnoreNotFound(p.node.admin.Client.Status().Patch(ctx, p.Object.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

// confirmDeletion removes the ended Pod if it is being deleted. One that is deleted later goes at once.
func (p *Pod) confirmDeletion(ctx context.Context) error {
	var live corev1.Pod
	if err := p.node.admin.Client.Get(ctx, client.ObjectKeyFromObject(p.Object), &live); err != nil || live.DeletionTimestamp == nil {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(p.node.admin.Client.Delete(ctx, &live, client.GracePeriodSeconds(0)))
}
