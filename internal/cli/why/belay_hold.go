package why

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/family"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// belayHold is nil unless Belay holds the namespace. The refusal is the namespace controller's last.
func (q *inquiry) belayHold(ctx context.Context, o *kube.Object, refusal string) *Finding {
	if !family.Installed(q.client) || o.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased {
		return nil
	}
	release := Fix{
		Risk: RiskTradeoff, Summary: "Release " + o.String() + " now. This works with Belay down too.",
		Cost:     "What is held goes at once, so a finalizer that needs it may never clear.",
		Commands: []string{q.kubectl("label", "namespace", o.Name, "--overwrite", v1alpha1.LabelTeardown+"="+v1alpha1.TeardownReleased)},
	}
	t, err := q.teardown(ctx, o)
	if !t.Holding() {
		if match := webhookError.FindStringSubmatch(refusal); err != nil && match != nil && belayWebhook(match[2]) {
			return confirmed(causeBelayHold, "the namespace controller was last refused by Belay: %s", refusal).because(q.belayDown(ctx)).fix(release)
		}
		return nil
	}
	contents := q.contentsOf(ctx, o.Name)
	survey, held := policy.Survey{Blind: family.Blind(q.client, contents.failures)}, 0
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
	down := q.belayDown(ctx)
	switch verdict := t.Judge(survey, time.Now()); {
	case down != nil && !slices.ContainsFunc(t.Policies, func(p *policy.TeardownPolicy) bool { return p.Spec.FailurePolicy != admissionregistrationv1.Ignore }):
		return nil
	case !verdict.Release:
		f.Summary += fmt.Sprintf(" until %s at the latest: %s", clock(verdict.Deadline), verdict.Wait)
	case len(contents.failures) > 0:
		f.Summary += " until " + clock(t.Deadline()) + " at the latest"
	default:
		f.Summary += ", though their release is due"
		if !verdict.TimedOut {
			release.Risk, release.Cost = RiskSafe, ""
		}
		if down == nil {
			f.because(q.unexplained(o, "Belay is behind, or can't list a kind; the policy's status says which"))
		}
	}
	return f.because(down).fix(release)
}

// teardown needs only the policies, so it spares the cost of listing their children.
func (q *inquiry) teardown(ctx context.Context, namespace *kube.Object) (policy.Teardown, error) {
	in, err := family.Policies(ctx, q.client)
	return policy.Compile(policy.Input{Teardown: in.Teardown, Namespace: in.Namespace}).Teardown(&namespace.Object), err
}
