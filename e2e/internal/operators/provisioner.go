package operators

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

// TenantLabel is where the Provisioner notes the name of a child's Tenant.
const TenantLabel = "example.com/tenant"

// Provisioner gives each Tenant a Namespace, a ResourceQuota in it and another
// in a common namespace. Its flaws: it loses track of the quotas and creates them
// again on every pass, and it sets no ownerReferences.
type Provisioner struct {
	// Labels selects the Tenants, and is copied to their Namespaces.
	Labels client.MatchingLabels
	Common string
	// Created is called with the API server's answer to each quota's creation.
	Created func(*corev1.ResourceQuota)
}

// Pass creates each Tenant's children.
func (p Provisioner) Pass(ctx context.Context, c client.Client) error {
	return each(ctx, c, cluster.Tenant, p.Labels, func(tenant *unstructured.Unstructured) error {
		if tenant.GetDeletionTimestamp() != nil {
			return nil
		}
		name := tenant.GetName()
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{TenantLabel: name}}}
		maps.Copy(ns.Labels, p.Labels)
		if err := client.IgnoreAlreadyExists(c.Create(ctx, ns)); err != nil {
			return err
		}
		var errs []error
		for _, namespace := range []string{name, p.Common} {
			quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "quota", Labels: map[string]string{TenantLabel: name}}}
			err := c.Create(ctx, quota)
			if err == nil {
				p.Created(quota)
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}
