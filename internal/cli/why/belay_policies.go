package why

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

var approvalToken = regexp.MustCompile(regexp.QuoteMeta(v1alpha1.AnnotationApprovePrune) + `=(\w+)`)

// policies returns Belay's policies. It spares the cost of listing their objects.
func (x *Examiner) policies(ctx context.Context) policy.Input {
	return x.stored.get(func() policy.Input {
		// A failure is noted as a blind spot.
		in, _ := graph.Policies(ctx, x.cluster)
		return in
	})
}

// Use has the examiner go by a graph that is already loaded, and may have proposed policies in it.
func (x *Examiner) Use(g *graph.Graph) {
	x.graph.get(func() *graph.Graph { return g })
	x.stored.get(func() policy.Input { return g.Input })
}

// reported quotes what the named OwnershipPolicies say of a cascade that is paused, or of a write that fails.
func (x *Examiner) reported(ctx context.Context, names []string) (findings []*Finding) {
	for _, p := range x.policies(ctx).Ownership {
		paused := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionPaused)
		// A limit further down a chain pauses the cascade too.
		if paused != nil && paused.Reason == "CascadeLimit" && (slices.Contains(names, p.Name) || len(findings) == 0 && len(names) > 0) {
			f := confirmed(causeBelayPaused, "OwnershipPolicy %s reports: %s", p.Name, paused.Message)
			if match := approvalToken.FindStringSubmatch(paused.Message); match != nil {
				f.fix(Fix{
					Risk: RiskTradeoff, Summary: "If the deletion is meant, approve it. `belay plan` lists what goes.", Cost: "The children are deleted.",
					Commands: []string{x.Kubectl("annotate", "ownershippolicy/"+p.Name, "--overwrite", match[0])},
				})
			}
			f.Confirmed = slices.Contains(names, p.Name)
			findings = append(findings, f)
		}
		if degraded := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionDegraded); slices.Contains(names, p.Name) && degraded != nil && degraded.Status == metav1.ConditionTrue {
			findings = append(findings, confirmed(causeBelayDegraded, "OwnershipPolicy %s reports: %s", p.Name, degraded.Message))
		}
	}
	return findings
}

// awaitsBelay is nil unless a live child's owner has been deleted, and the child is still to follow.
func (x *Examiner) awaitsBelay(ctx context.Context, o *kube.Object) *Finding {
	if !policy.HasOwnStamps(&o.Object) || x.loadGraph(ctx) == nil {
		return nil
	}
	g := x.loadGraph(ctx)
	switch d, _ := g.Set.Decide(&o.Object, g.View, policy.Circumstances{Now: time.Now()}); {
	case len(d.Deferred) > 0 && !d.Due.IsZero():
		return confirmed(causeBelayScheduled, "its owner has gone, and Belay deletes it at %s unless that owner is put back", clock(d.Due))
	case d.Action == policy.Delete:
		return confirmed(causeBelayCascade, "%s, and Belay has yet to delete it", d.Reason).because(x.reported(ctx, d.Policies)...)
	}
	return nil
}

// protected is nil unless a ProtectionPolicy would refuse o's deletion.
func (x *Examiner) protected(ctx context.Context, o *kube.Object) *Finding {
	if len(x.policies(ctx).Protection) == 0 || x.loadGraph(ctx) == nil {
		return nil
	}
	g := x.loadGraph(ctx)
	r, refused := g.Refusal(&o.Object)
	if !refused {
		return nil
	}
	subject := "it"
	if r.Object.UID != o.UID {
		subject = fmt.Sprintf("%s, which would go with it", kube.RefTo(r.Object.Ref))
	}
	f := confirmed(CauseProtected, "ProtectionPolicy %s protects %s: %s", r.Policy, subject, r.Reason(func(*policy.Object) bool { return true })).naming(kube.RefTo(r.Object.Ref))
	if len(r.Dependents) > 0 {
		f.fix(Fix{Risk: RiskSafe, Summary: "Delete what needs it first, and wait until that has gone."})
	}
	return f.fix(Fix{
		Risk: RiskTradeoff, Summary: "Lift the protection of " + o.String() + ". This works with Belay down too.",
		Cost: "What the policy protects can then be deleted, whoever still needs it.", Commands: []string{x.Kubectl(g.Set.AllowDelete(&o.Object)...)},
	})
}

// heldAsNeeded quotes the ProtectionPolicies that hold objects in a terminating namespace.
func (x *Examiner) heldAsNeeded(ctx context.Context, namespace *kube.Object) (findings []*Finding) {
	for _, p := range x.policies(ctx).Protection {
		held := filter(p.Status.Protected, func(o v1alpha1.ProtectedObject) bool { return o.Namespace == namespace.Name && o.Deadline != nil })
		if len(held) > 0 && p.Spec.Mode != v1alpha1.ModeAudit {
			findings = append(findings, confirmed(CauseProtected, "ProtectionPolicy %s holds %s until %s at the latest, such as %s/%s: %s",
				p.Name, display.Count(len(held), "object", "objects"), clock(held[0].Deadline.Time), held[0].Kind.Kind, held[0].Name, held[0].Reason).
				fix(Fix{Risk: RiskSafe, Summary: "Delete what needs it, and wait until that has gone."}, x.release(ctx, namespace)))
		}
	}
	return findings
}

// deferred is nil unless a Helm uninstall's delete of o has been put off.
func (x *Examiner) deferred(ctx context.Context, o *kube.Object) *Finding {
	if o.Annotations[deferral.AnnotationRelease] == "" {
		return nil
	}
	r := deferral.Of(graph.Deferred(ctx, x.cluster), o.UID)
	if r == nil {
		return nil
	}
	f := confirmed(causeBelayDeferred, "Helm release %s/%s is uninstalled, and Belay has deferred this delete: %s", r.Spec.Release.Namespace, r.Spec.Release.Name, r.Status.Message)
	if r.Status.Deadline != nil {
		f.Summary += "; until " + clock(r.Status.Deadline.Time) + " at the latest"
	}
	var going []policy.Step
	for _, dependent := range filter(deferral.Survey(ctx, x.cluster.API, &r.Spec).Objects, (*policy.Object).Terminating) {
		going = append(going, policy.Step{Child: dependent})
	}
	return f.because(x.explainEach(ctx, x.awaitedObjects(ctx, going))...).because(x.belayDown(ctx)).fix(Fix{
		Risk: RiskTradeoff, Summary: "Have Belay make the release's deferred deletes now.",
		Cost: "The operator goes, so a finalizer that needs it may never clear.", Commands: []string{x.Kubectl(deferral.Override(r)...)},
	})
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
		Commands: []string{
			x.Kubectl("create", "clusterrole", role, "--verb=get,list,watch,patch,update", "--resource="+o.Kind.Resource()),
			x.Kubectl("label", "clusterrole", role, "belay.dev/aggregate-to-belay=true"),
		},
		Afterwards: []string{x.Kubectl("delete", "clusterrole", role)},
	})
}
