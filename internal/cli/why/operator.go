package why

import (
	"context"
	"fmt"
	"strings"

	"belay.dev/belay/internal/kube"
)

// Operator is the controller behind a finalizer, as the user names it.
type Operator struct{ kube.Ref }

var operatorKinds = map[string]string{
	"deployment": "Deployment", "deploy": "Deployment", "statefulset": "StatefulSet", "sts": "StatefulSet",
	"daemonset": "DaemonSet", "ds": "DaemonSet", "serviceaccount": "ServiceAccount", "sa": "ServiceAccount",
}

// ParseOperator reads [KIND/]NAMESPACE/NAME, where the kind is Deployment by
// default, or a ServiceAccount's user name.
func ParseOperator(text string) (*Operator, error) {
	parts := strings.Split(text, "/")
	if rest, ok := strings.CutPrefix(text, accountPrefix); ok {
		parts = append([]string{"sa"}, strings.Split(rest, ":")...)
	} else if len(parts) == 2 && operatorKinds[strings.ToLower(parts[0])] == "" {
		parts = append([]string{"deploy"}, parts...)
	}
	if len(parts) != 3 || operatorKinds[strings.ToLower(parts[0])] == "" || parts[1] == "" || parts[2] == "" {
		return nil, fmt.Errorf("--operator %q: want deployment/NAMESPACE/NAME, or the same for a statefulset, daemonset or serviceaccount", text)
	}
	return &Operator{kube.Ref{Kind: operatorKinds[strings.ToLower(parts[0])], Namespace: parts[1], Name: parts[2]}}, nil
}

// controllerOf finds who should remove a finalizer, and what stops them.
func (q *inquiry) controllerOf(ctx context.Context, o *kube.Object, finalizer string) *Finding {
	if q.Operator != nil {
		return q.namedController(ctx, o)
	}
	clues := cluesOf(o, finalizer)
	best, known := q.likeliest(ctx, o, clues)
	if !known {
		return q.noController(ctx, o, clues)
	}
	f := guess(causeOperator, "its controller is %s (%s)", best.ref, strings.Join(best.evidence, "; "))
	f.Objects = []kube.Ref{best.ref}
	return f.because(q.examine(ctx, o, best.workload, best.account)...)
}

func (q *inquiry) namedController(ctx context.Context, o *kube.Object) *Finding {
	named := q.Operator.Ref
	f := confirmed(causeOperator, "its controller is %s (from --operator)", named)
	f.Objects = []kube.Ref{named}
	blind := len(q.client.BlindSpots())
	for _, w := range q.workloadsIn(ctx, named.Namespace) {
		if w.Kind == named.Kind && w.Name == named.Name || named.Kind == "ServiceAccount" && w.account().name == named.Name {
			return f.because(q.examine(ctx, o, &w, w.account())...)
		}
	}
	switch {
	case named.Kind == "ServiceAccount":
		return f.because(q.examine(ctx, o, nil, account{named.Namespace, named.Name})...)
	case len(q.client.BlindSpots()) > blind:
		return f.because(guess(causeUnknown, "%s can't be read", named))
	}
	return f.because(confirmed(causeOperatorGone, "%s doesn't exist", named).fix(q.reinstall(ctx, o)))
}

// examine takes a nil workload for a controller that is known only by its account.
func (q *inquiry) examine(ctx context.Context, o *kube.Object, w *workload, a account) []*Finding {
	findings := found(q.lockedOut(ctx, o, a))
	if w != nil {
		findings = append(findings, found(q.workloadDown(*w))...)
	}
	switch {
	case len(findings) > 0:
		return findings
	case w == nil:
		return found(guess(causeOperatorGone, "no workload is seen to run as %s: it is gone, or runs outside the cluster", a).
			because(q.lastWarning(ctx, o)).fix(q.reinstall(ctx, o)))
	}
	return found(guess(causeOperatorFailing, "it runs and is not seen to lack rights, so its clean-up is slow or failing").
		because(q.lastWarning(ctx, o)).
		fix(Fix{Risk: RiskSafe, Summary: "Read the log of " + w.String() + ".", Commands: []string{q.logs(*w)}}))
}

func (q *inquiry) noController(ctx context.Context, o *kube.Object, c clues) *Finding {
	origin := "no field manager owns the finalizer"
	if c.manager != "" {
		origin = fmt.Sprintf("field manager %q set the finalizer", c.manager)
	}
	f := guess(causeOperatorGone, "its controller is gone: %s, and no workload looks like its controller", origin)
	if len(q.client.BlindSpots()) > 0 {
		f = guess(causeUnknown, "its controller is unknown: %s, and no workload that could be read looks like its controller", origin)
	}
	return f.because(q.lastWarning(ctx, o)).fix(q.reinstall(ctx, o), Fix{
		Risk: RiskSafe, Summary: "If the controller does exist, ask again with --operator deployment/NAMESPACE/NAME.",
	})
}

func (q *inquiry) reinstall(ctx context.Context, o *kube.Object) Fix {
	fix := Fix{Risk: RiskSafe, Summary: "Install the controller again, and leave it until its " + o.Kind.Plural + " have gone."}
	if q.terminatingNamespace(ctx, o.Namespace) != nil {
		fix.Summary += " Use another namespace: " + o.Namespace + " accepts nothing new."
	}
	if crd, err := q.client.Find(ctx, definitionOf(o.Kind)); err == nil {
		if release := crd.Annotations["meta.helm.sh/release-name"]; release != "" {
			fix.Summary += fmt.Sprintf(" Its CRD came from Helm release %q.", release)
		}
	}
	return fix
}
