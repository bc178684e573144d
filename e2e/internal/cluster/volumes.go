package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// HostPathClass is the StorageClass of the controller manager's own provisioner, which
// makes a real folder for each volume and removes it under reclaim policy Delete.
const HostPathClass = "host-path"

// InstallHostPathClass creates that StorageClass, unless it exists. Only a local plane has its provisioner.
func (c *Cluster) InstallHostPathClass(ctx context.Context) error {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: HostPathClass}, Provisioner: "kubernetes.io/host-path"}
	return client.IgnoreAlreadyExists(c.Client.Create(ctx, class))
}

// HostPathClaim returns a claim of that class.
func HostPathClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(HostPathClass),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}
}
