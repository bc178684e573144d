package service

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// Deployment is the Switch for a Belay that the chart installed.
type Deployment struct {
	admin    *cluster.Cluster
	object   *appsv1.Deployment
	replicas int32
}

// FindDeployment finds the Deployment belay in belay-system.
func FindDeployment(ctx context.Context, admin *cluster.Cluster) (*Deployment, error) {
	d := &Deployment{admin: admin, object: &appsv1.Deployment{}}
	if err := admin.Client.Get(ctx, client.ObjectKey{Namespace: cluster.BelayAccount.Namespace, Name: "belay"}, d.object); err != nil {
		return nil, fmt.Errorf("looking for Belay in %s: %w", cluster.BelayAccount.Namespace, err)
	}
	d.replicas = max(1, *d.object.Spec.Replicas)
	return d, nil
}

// Start scales the Deployment back to the size at which it was found, and waits until the API server reaches it.
func (d *Deployment) Start(ctx context.Context) error {
	if err := d.scale(ctx, d.replicas); err != nil {
		return err
	}
	return cluster.Await(ctx, func(ctx context.Context) error {
		if err := d.admin.Client.Get(ctx, client.ObjectKeyFromObject(d.object), d.object); err != nil {
			return err
		}
		if status := d.object.Status; status.ObservedGeneration < d.object.Generation || status.ReadyReplicas < d.replicas {
			return fmt.Errorf("%d of %d replicas are ready", status.ReadyReplicas, d.replicas)
		}
		// The Service routes to a Pod only a moment after that is ready. Without Belay's answer a policy is refused.
		return d.admin.Client.Create(ctx, &v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}}, client.DryRunAll)
	})
}

// Stop scales the Deployment to zero and waits until its Pods have gone.
func (d *Deployment) Stop(ctx context.Context) error { return d.scaleDown(ctx) }

// Kill is Stop with the shortest grace period after which the kubelet still confirms that a Pod has ended.
func (d *Deployment) Kill(ctx context.Context) error {
	return d.scaleDown(ctx, client.GracePeriodSeconds(1))
}

func (d *Deployment) scaleDown(ctx context.Context, hurry ...client.DeleteOption) error {
	if err := d.scale(ctx, 0); err != nil {
		return err
	}
	return cluster.Await(ctx, func(ctx context.Context) error {
		var pods corev1.PodList
		err := d.admin.Client.List(ctx, &pods, client.InNamespace(d.object.Namespace), client.MatchingLabels(d.object.Spec.Selector.MatchLabels))
		if err != nil || len(pods.Items) == 0 {
			return err
		}
		for i := 0; len(hurry) > 0 && i < len(pods.Items); i++ {
			if err := client.IgnoreNotFound(d.admin.Client.Delete(ctx, &pods.Items[i], hurry...)); err != nil {
				return err
			}
		}
		return fmt.Errorf("%d of Belay's Pods remain", len(pods.Items))
	})
}

func (d *Deployment) scale(ctx context.Context, replicas int32) error {
	return d.admin.Client.Patch(ctx, d.object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))
}
