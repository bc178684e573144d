package why

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// belayHold is nil unless Belay holds the namespace. The refusal is the namespace controller's last.
func (x *Examiner) belayHold(ctx context.Context, o *kube.Object, refusal string) *Finding {
	if !graph.Installed(x.cluster) || o.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased {
		return nil
	}
	release := x.release(ctx, o)
	t, err := x.teardown(ctx, o)
	if !t.Holding() {
		if match := webhookError.FindStringSubmatch(refusal); err != nil && match != nil && belayWebhook(match[2]) {
			return confirmed(causeBelayHold, "the namespace controller was last refused by Belay: %s", refusal).because(x.belayDown(ctx)).fix(release)
		}
		return nil
	}
	contents := x.contentsOf(ctx, o.Name)
	survey, held := policy.Survey{Blind: graph.Blind(x.cluster, contents.failures)}, 0
	for _, inside := range contents.objects {
		if survey.Objects = append(survey.Objects, &inside.Object); t.Holds(survey.Objects[len(survey.Objects)-1]) {
			held++
		}
	}
	policies := make([]string, len(t.Policies))
	for i, p := range t.Policies {
		policies[i] = p.Name
	}
	f := confirmed(causeBelayHold, "Belay holds %s (TeardownPolicy %s)", display.Count(held, "object", "objects"), strings.Join(policies, ", "))
	down := x.belayDown(ctx)
	switch verdict := t.Judge(survey, time.Now()); {
	case down != nil && !slices.ContainsFunc(t.Policies, func(p *policy.TeardownPolicy) bool { return p.Spec.FailurePolicy != admissionregistrationv1.Ignore }):
		return nil
	case !verdict.Release:
		f.Summary += fmt.Sprintf(" until %s at the latest: %s", clock(verdict.Deadline), verdict.Wait)
		f.secondary = down == nil
	case len(contents.failures) > 0:
		f.Summary += " until " + clock(t.Deadline()) + " at the latest"
	default:
		f.Summary += ", though their release is due"
		if !verdict.TimedOut {
			release.Risk, release.Cost = RiskSafe, ""
		}
		if down == nil {
			f.because(x.unexplained(o, "Belay is behind, or can't list a kind; the policy's status says which"))
		}
	}
	return f.because(down).fix(release)
}

// teardown needs only the policies, so it spares the cost of listing their children.
func (x *Examiner) teardown(ctx context.Context, namespace *kube.Object) (policy.Teardown, error) {
	in, err := graph.Policies(ctx, x.cluster)
	return policy.Compile(policy.Input{Teardown: in.Teardown, Namespace: in.Namespace}).Teardown(&namespace.Object), err
}

// release lifts a namespace's hold. Where admission refuses plain updates, the label is set through the status.
func (x *Examiner) release(ctx context.Context, o *kube.Object) Fix {
	command := x.Kubectl("label", "namespace", o.Name, "--overwrite", v1alpha1.LabelTeardown+"="+v1alpha1.TeardownReleased)
	if x.refusedRemoval(ctx, o, "").seen {
		command = x.Kubectl("patch", "namespace", o.Name, "--subresource=status", "--type=merge", "-p",
			fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, v1alpha1.LabelTeardown, v1alpha1.TeardownReleased))
	}
	return Fix{
		Risk: RiskTradeoff, Summary: "Release " + o.String() + " now. This works with Belay down too.",
		Cost: "What is held goes at once, so a finalizer that needs it may never clear.", Commands: []string{command},
	}
}
