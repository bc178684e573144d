package diagnose

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// policies returns Belay's policies. It spares the cost of listing their objects.
func (x *Examiner) policies(ctx context.Context) policy.Input {
	return x.stored.get(func() policy.Input {
		// A failure is noted as a blind spot.
		in, _ := world.Policies(ctx, x.cluster)
		return in
	})
}

// Use has the examiner go by a graph that is already loaded, and may have proposed policies in it.
func (x *Examiner) Use(g *world.World) {
	x.world.get(func() *world.World { return g })
	x.stored.get(func() policy.Input { return g.Input })
}

// reported says what holds up the cascades of some owners under the named OwnershipPolicies: a cascadeLimit, or a write that fails.
func (x *Examiner) reported(ctx context.Context, names []string, owners ...object.Mark) (findings []*Finding) {
	for _, p := range x.policies(ctx).Ownership {
		for _, owner := range owners {
			if pausesCascades(&p) && (slices.Contains(names, p.Name) || x.limitsChain(ctx, p.Name, owner)) {
				findings = append(findings, x.pausedCascade(ctx, &p, owner))
			}
		}
		if degraded := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionDegraded); slices.Contains(names, p.Name) && degraded != nil && degraded.Status == metav1.ConditionTrue {
			findings = append(findings, confirmed(causeBelayDegraded, "OwnershipPolicy %s reports: %s", p.Name, degraded.Message))
		}
	}
	return findings
}

func (x *Examiner) policyTarget(p *v1alpha1.OwnershipPolicy) change.Target {
	kind, _ := x.cluster.Kind(policykind.Ownership.GroupKind())
	return change.On(kube.NewObject(kind, v1alpha1.GroupVersion.Version, &p.ObjectMeta))
}

// heldAsNeeded quotes the ProtectionPolicies that hold objects in a terminating namespace.
func (x *Examiner) heldAsNeeded(ctx context.Context, namespace *kube.Object) (findings []*Finding) {
	for _, p := range x.policies(ctx).Protection {
		held := filter(p.Status.Protected, func(o v1alpha1.ProtectedObject) bool { return o.Namespace == namespace.Name && o.Deadline != nil })
		if len(held) > 0 && p.Spec.Mode != v1alpha1.ModeAudit {
			findings = append(findings, confirmed(CauseProtected, "ProtectionPolicy %s holds %s until %s at the latest, such as %s/%s: %s",
				p.Name, count(len(held), "object", "objects"), clock(held[0].Deadline.Time), held[0].Kind.Kind, held[0].Name, held[0].Reason).
				fix(Fix{Risk: RiskSafe, Summary: "Delete what needs it, and wait until that has gone."}, x.release(ctx, namespace)))
		}
	}
	return findings
}

// belayForbidden is nil unless Belay is seen to lack the right to take its own finalizer off o.
func (x *Examiner) belayForbidden(ctx context.Context, o *kube.Object) *Finding {
	namespace := x.policies(ctx).Namespace
	if namespace == "" || x.lookUp(ctx, account{namespace, belayName}.ref()) == nil || !slices.Contains(x.accessOf(ctx, account{namespace, belayName}, o).denied, "patch") {
		return nil
	}
	role := "belay-unstamp-" + o.Kind.Resource()
	return confirmed(causeBelayForbidden, "Belay may not patch %s, so it can't take its finalizer off", o.Kind.Resource()).fix(Fix{
		Risk: RiskSafe, Summary: "Let Belay patch " + o.Kind.Resource() + ". It then removes its finalizers by itself.",
		Commands: x.Commands(
			change.CreateRole{Name: role, Verbs: []string{"get", "list", "watch", "patch", "update"}, Resource: o.Address().Resource.GroupResource()},
			change.Label{Target: change.BuiltIn(kube.RefTo(object.Ref{Kind: object.KindClusterRole, Name: role}), ""), Key: "belay.dev/aggregate-to-belay", Value: "true"},
		),
		Afterwards: x.Commands(change.Revoke{Name: role}),
	})
}
