package registration

import (
	"context"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
)

// A kind that may still have Belay's finalizers without a policy is looked at this often, to see whether its rights can be given up.
const recheckStrays = 5 * time.Minute

// strayRights picks, among the rights that are retained and no longer wanted, those that Belay must keep all the same. A policy
// can go while its CRD serves no version. Its finalizers then stay on those objects, and have to come off when they are deleted.
func (c *controller) strayRights(ctx context.Context, r *run, wanted []object.Right) []object.Right {
	verdicts := map[schema.GroupResource]bool{}
	var kept []object.Right
	for _, right := range c.retained.rights {
		if slices.Contains(wanted, right) {
			continue
		}
		if _, known := verdicts[right.Resource]; !known {
			verdicts[right.Resource] = c.mayHaveStrays(ctx, r.view, right.Resource)
		}
		if verdicts[right.Resource] {
			kept = append(kept, right)
			r.comeBack(recheckStrays)
		}
	}
	for resource := range c.retained.straysSeen {
		if !verdicts[resource] {
			delete(c.retained.straysSeen, resource)
		}
	}
	return kept
}

// mayHaveStrays says whether custom resources that no policy names may still carry Belay's finalizers.
func (c *controller) mayHaveStrays(ctx context.Context, view *inventory.View, resource schema.GroupResource) bool {
	definition, err := view.Lookup(object.Mark{Ref: object.Ref{Kind: object.KindDefinition, Name: resource.String()}})
	if definition == nil {
		return err != nil
	}
	kind, served := object.DefinedBy(view.Set.Kinds(), definition.Ref)
	if !served {
		return true
	}
	// The cleanup controller takes the finalizers off a kind that is watched.
	return !view.Watches(kind) && c.hasStrays(ctx, view.Set.Kinds()[kind].Resource)
}

func (c *controller) hasStrays(ctx context.Context, resource schema.GroupVersionResource) bool {
	if seen, ok := c.retained.straysSeen[resource.GroupResource()]; ok && c.clock.Since(seen) < recheckStrays {
		return true
	}
	found := false
	_, err := c.inv.API().Each(ctx, resource, "", metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		found = found || slices.ContainsFunc(m.Finalizers, object.OwnFinalizer)
	})
	if !found && err == nil {
		return false
	}
	if c.retained.straysSeen == nil {
		c.retained.straysSeen = map[schema.GroupResource]time.Time{}
	}
	c.retained.straysSeen[resource.GroupResource()] = c.clock.Now()
	return true
}

// asRights undoes asRules.
func asRights(rules []rbacv1.PolicyRule) []object.Right {
	var rights []object.Right
	for _, rule := range rules {
		if len(rule.APIGroups) != 1 || len(rule.Resources) != 1 {
			continue
		}
		for _, verb := range rule.Verbs {
			rights = append(rights, object.Right{Resource: schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}, Verb: verb})
		}
	}
	return rights
}
