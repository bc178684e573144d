package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// volumes measures what kept disks cost Belay, under the shipped recover-volumes.yaml.
func (b *bench) volumes(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, b.size(homes)); err != nil {
		return err
	}
	count := b.size(10 * thousand)
	var none, kept footprint
	var with, without series
	restarts := func(into *footprint, name string) step {
		return func(ctx context.Context) error {
			return b.repeat(ctx, b.belay.Stop, b.belay.Start, b.readMemory(into, name))
		}
	}
	err := inOrder(ctx,
		func(ctx context.Context) error { return b.applyShipped(ctx, "recover-volumes") }, restarts(&none, "no-volumes"),
		func(ctx context.Context) error { return inParallel(ctx, count, b.createBoundVolume) }, b.awaitVolumes(count, 0),
		// The policy counts a volume as bound before it has been set to Retain, and is not ready in between.
		func(ctx context.Context) error {
			return b.AwaitReady(ctx, &v1alpha1.RecoveryPolicy{ObjectMeta: metav1.ObjectMeta{Name: "volumes"}})
		},
		b.deleteClaims, b.awaitVolumes(0, count), restarts(&kept, "kept-volumes"),
		b.quiet, b.requestsInAMinute(&with), b.off, b.requestsInAMinute(&without),
	)
	var each series
	for _, mib := range kept.anonymous {
		each.add((mib - none.anonymous.median()) * 1024 / float64(count))
	}
	r.figure("Memory with no volume", none.anonymous, "MiB", target{})
	r.figure("Memory with 10,000 kept volumes", kept.anonymous, "MiB", target{})
	r.figure("  for each volume", each, "KiB", atMost(2))
	r.difference("Requests a minute, beyond those without Belay", with, without, "requests", target{})
	return err
}

// createBoundVolume makes a claim, and a volume for it as a CSI provisioner would. There is no disk behind it.
func (b *bench) createBoundVolume(ctx context.Context, i int) error {
	name := fmt.Sprint("data-", i)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: b.homes[i%len(b.homes)], Name: name}, Spec: cluster.ClaimSpec()}
	claim.Spec.VolumeName = name
	if err := b.Client.Create(ctx, claim); err != nil {
		return err
	}
	const driver = "csi.example.com"
	return b.Client.Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": driver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: *claim.Spec.StorageClassName,
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: name, UID: claim.UID},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
		},
	})
}

func (b *bench) deleteClaims(ctx context.Context) error {
	return inParallel(ctx, len(b.homes), func(ctx context.Context, i int) error {
		return b.Client.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}, client.InNamespace(b.homes[i]))
	})
}

// awaitVolumes waits for the policy's counts, for as long as they keep changing.
func (b *bench) awaitVolumes(bound, kept int) step {
	type counts struct{ bound, kept int }
	return func(ctx context.Context) (err error) {
		for seen := (counts{-1, -1}); seen != (counts{bound, kept}) && err == nil; {
			err = cluster.Await(ctx, func(ctx context.Context) error {
				p := &v1alpha1.RecoveryPolicy{}
				if err := b.Client.Get(ctx, client.ObjectKey{Name: "volumes"}, p); err != nil {
					return err
				}
				now := counts{int(ptr.Deref(p.Status.BoundCount, 0)), int(ptr.Deref(p.Status.KeptCount, 0))}
				if now == seen {
					return fmt.Errorf("the policy counts %d bound and %d kept volumes, not %d and %d", now.bound, now.kept, bound, kept)
				}
				seen = now
				return nil
			})
		}
		return err
	}
}
