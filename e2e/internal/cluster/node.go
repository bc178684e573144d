package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AbsentNode is the node of Pods that no kubelet is to run. The test plays the kubelet's part.
const AbsentNode = "absent"

// Kubernetes takes a node for lost after 40 seconds of silence, at the earliest.
const heartbeatInterval = 5 * time.Second

// RegisterAbsentNode creates the Node AbsentNode, cordoned, and reports it ready until remove is called.
//
// A full controller manager deletes the Pods of a node that doesn't exist within a minute, and marks
// those of a silent one as not ready. A local plane runs neither controller, so it needs no Node.
func (c *Cluster) RegisterAbsentNode(ctx context.Context) (remove func() error, err error) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: AbsentNode}, Spec: corev1.NodeSpec{Unschedulable: true}}
	if err := client.IgnoreAlreadyExists(c.Client.Create(ctx, node)); err != nil {
		return nil, fmt.Errorf("registering the node %s: %w", AbsentNode, err)
	}
	beating, stop := context.WithCancel(ctx)
	var heart sync.WaitGroup
	heart.Go(func() {
		// The next heartbeat makes up for one that fails.
		wait.UntilWithContext(beating, func(ctx context.Context) { _ = c.reportReady(ctx, AbsentNode) }, heartbeatInterval)
	})
	return func() error {
		stop()
		heart.Wait()
		return client.IgnoreNotFound(c.Client.Delete(context.WithoutCancel(ctx), node))
	}, nil
}

func (c *Cluster) reportReady(ctx context.Context, name string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	patch := client.MergeFrom(node.DeepCopy())
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
	return c.Client.Status().Patch(ctx, node, patch)
}
