package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// belayHold is nil unless Belay holds the namespace. The refusal is the namespace controller's last.
func (x *Examiner) belayHold(ctx context.Context, o *kube.Object, refusal string) *Finding {
	if !world.Installed(x.cluster) || o.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased {
		return nil
	}
	release := x.release(ctx, o)
	t, err := x.teardown(ctx, o)
	if !t.Holding() || len(t.Policies) == 0 {
		if match := webhookError.FindStringSubmatch(refusal); err != nil && match != nil && belayWebhook(match[2]) {
			return confirmed(causeBelayHold, "the namespace controller was last refused by Belay: %s", refusal).because(x.belayDown(ctx)).fix(release)
		}
		return nil
	}
	contents := x.contentsOf(ctx, o.Name)
	verdict := x.judgeHold(ctx, t, contents)
	policies := verdict.Policies()
	if len(policies) == 0 {
		for _, p := range t.Policies {
			policies = append(policies, "TeardownPolicy "+p.Name)
		}
	}
	held := len(verdict.Held)
	if verdict.Release {
		held = len(filter(contents.objects, func(inside *kube.Object) bool { return t.Lists(&inside.Object) }))
	}
	f := confirmed(causeBelayHold, "Belay holds %s (%s)", count(held, "object", "objects"), strings.Join(policies, ", "))
	down := x.belayDown(ctx)
	switch {
	case down != nil && !slices.ContainsFunc(t.Policies, func(p *teardown.Policy) bool { return p.Spec.FailurePolicy != admissionregistrationv1.Ignore }):
		return nil
	case !verdict.Release:
		f.Summary += fmt.Sprintf(" until %s at the latest: %s", clock(verdict.Deadline), verdict.Wait)
		for _, cycle := range verdict.Cycles {
			f.Summary += "; " + cycle.String()
		}
		f.secondary = down == nil
	case len(contents.failures) > 0:
		f.Summary += " until " + clock(t.Deadline()) + " at the latest"
	default:
		f.Summary += ", though their release is due"
		if !verdict.TimedOut {
			release.Risk, release.Cost, release.Assumes = RiskSafe, "", ""
		}
		if down == nil {
			f.because(x.unexplained(o, "Belay is behind, or can't list a kind; the policy's status says which"))
		}
	}
	return f.because(down).fix(release)
}

// judgeHold loads the world only for a hold that depends on what the dependents need.
func (x *Examiner) judgeHold(ctx context.Context, t teardown.Teardown, contents listing) teardown.Verdict {
	survey := teardown.Survey{Blind: world.Blind(x.cluster, contents.failures)}
	for _, inside := range contents.objects {
		survey.Objects = append(survey.Objects, &inside.Object)
	}
	if t.MayHoldPods() && x.loadWorld(ctx) != nil {
		return x.loadWorld(ctx).ForecastHold(t.Namespace, survey, x.graph(ctx).Operators, x.cluster.Now())
	}
	return t.Judge(survey, x.cluster.Now())
}

// teardown needs only the policies, so it spares the cost of listing their children.
func (x *Examiner) teardown(ctx context.Context, namespace *kube.Object) (teardown.Teardown, error) {
	in, err := world.Policies(ctx, x.cluster)
	return policy.Compile(policy.Input{Teardown: in.Teardown, Protection: in.Protection, Namespace: in.Namespace}).Teardown.ForNamespace(&namespace.Object), err
}

// release lifts a namespace's hold. Where admission refuses plain updates, the label is set through the status.
func (x *Examiner) release(ctx context.Context, o *kube.Object) Fix {
	var operation change.Operation = change.Label{Target: change.On(o), Key: v1alpha1.LabelTeardown, Value: v1alpha1.TeardownReleased}
	if x.refusedRemoval(ctx, o, "").seen {
		operation = change.Patch{
			Target: change.On(o), Subresource: "status", Merge: true,
			Body: fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, v1alpha1.LabelTeardown, v1alpha1.TeardownReleased),
		}
	}
	return Fix{
		Risk: RiskTradeoff, Summary: "Release " + o.String() + " now. This works with Belay down too.",
		Cost: "What is held goes at once, so a finalizer that needs it may never clear.", Assumes: "no finalizer needs what is held", Commands: x.Commands(operation),
	}
}
