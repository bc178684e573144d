package registration

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// RetainedRole names the ClusterRole in which Belay keeps the rights that removing its stamps takes.
//
// A policy and the role that was granted for it are usually deleted together, in no
// particular order, and Belay's finalizers would be left on objects that it may no longer
// patch. So it copies those rights into this role before it stamps a kind, and takes them out
// when the stamps have gone. Kubernetes lets it write only rights that it already has.
// The right to delete is never copied. Without the role, nothing is retained.
const RetainedRole = "belay-retained"

// retained is what the role was last made to hold.
type retained struct {
	known  bool
	rights []object.Right
	// straysSeen has when each resource that no policy names was last found to carry Belay's finalizers.
	straysSeen map[schema.GroupResource]time.Time
}

// retain brings the role in step with the kinds that are stamped, or are about to be.
func (c *controller) retain(ctx context.Context, r *run, stored []v1alpha1.OwnershipPolicy) error {
	if !c.retained.known {
		// A role that is missing, or that Belay may not read, retains nothing.
		role, err := c.roles.Get(ctx, RetainedRole, metav1.GetOptions{})
		if err == nil {
			c.retained.rights = asRights(role.Rules)
		} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return fmt.Errorf("reading the retained rights: %w", err)
		}
	}
	wanted := unstampRights(r.view.Set, stored)
	var granted []object.Right
	for _, right := range inOrder(slices.Concat(wanted, c.strayRights(ctx, r, wanted))) {
		allowed, err := c.rights.has(ctx, right)
		if err != nil {
			return err
		}
		if allowed {
			granted = append(granted, right)
		}
	}
	if c.retained.known && slices.Equal(granted, c.retained.rights) {
		return nil
	}
	role, err := c.roles.Get(ctx, RetainedRole, metav1.GetOptions{})
	if rules := asRules(granted); err == nil && !equality.Semantic.DeepEqual(role.Rules, rules) {
		role.Rules = rules
		_, err = c.roles.Update(ctx, role, metav1.UpdateOptions{FieldManager: write.FieldManager})
	}
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		// Either the admin has left the role out, or one of the rights has just been taken away.
		// In the second case the next run finds fewer rights, and tries again with those.
		logr.FromContextOrDiscard(ctx).Info("The rights to remove stamps are not retained", "cause", err.Error())
		c.refused.Store(true)
		r.comeBack(shortestPoll)
	case err != nil:
		return fmt.Errorf("retaining the rights to remove stamps: %w", err)
	}
	c.retained.known, c.retained.rights = true, granted
	return nil
}

// unstampRights lists, in order, what it takes to find and remove the policies' stamps, and to give volumes back.
func unstampRights(set *policy.Set, stored []v1alpha1.OwnershipPolicy) []object.Right {
	var kinds []schema.GroupKind
	for _, p := range stored {
		for _, kind := range p.Status.StampedKinds {
			kinds = append(kinds, kind.GroupKind())
		}
	}
	for _, p := range set.Ownership.Policies {
		if !p.Audit() && len(p.Errors) == 0 {
			kinds = append(kinds, p.Kinds()...)
		}
	}
	rights := giveBackRights(set)
	for _, kind := range kinds {
		// The status doesn't say whether a kind was stamped as a child, which takes the most rights.
		for _, right := range set.Ownership.Rights(&ownership.Policy{ChildKinds: []schema.GroupKind{kind}}, kind) {
			switch right.Verb {
			case "delete":
			case "patch":
				for _, verb := range []string{"get", "list", "watch", "patch", "update"} {
					rights = append(rights, object.Right{Resource: right.Resource, Verb: verb})
				}
			default:
				rights = append(rights, right)
			}
		}
	}
	return inOrder(rights)
}

// inOrder sorts rights, and drops repeats.
func inOrder(rights []object.Right) []object.Right {
	slices.SortFunc(rights, func(a, b object.Right) int {
		return cmp.Or(cmp.Compare(a.Resource.Group, b.Resource.Group), cmp.Compare(a.Resource.Resource, b.Resource.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return slices.Compact(rights)
}

// asRules makes one rule for each resource of the sorted rights.
func asRules(rights []object.Right) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for i, right := range rights {
		if i == 0 || right.Resource != rights[i-1].Resource {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{right.Resource.Group}, Resources: []string{right.Resource.Resource}})
		}
		rule := &rules[len(rules)-1]
		rule.Verbs = append(rule.Verbs, right.Verb)
	}
	return rules
}
