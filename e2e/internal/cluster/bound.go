package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Volume reads a PersistentVolume.
func (c *Cluster) Volume(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	volume := &corev1.PersistentVolume{}
	return volume, c.Client.Get(ctx, client.ObjectKey{Name: name}, volume)
}

// AwaitVolume reads a claim again until it is bound, and returns its volume.
func (c *Cluster) AwaitVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	err := Await(ctx, func(ctx context.Context) error {
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(claim), claim)
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("claim %s is %s", claim.Name, claim.Status.Phase)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.Volume(ctx, claim.Spec.VolumeName)
}
