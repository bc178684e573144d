package diagnose

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
)

// namespace explains the three things that keep one: its contents, the other
// finalizers in its spec, and those in its metadata, which no condition mentions.
func (x *Examiner) namespace(ctx context.Context, o *kube.Object) []*Finding {
	ns, err := kube.Whole[corev1.Namespace](ctx, x.cluster, o.Ref())
	if kube.Absent(err) {
		return found(confirmed(CauseInProgress, "it has just gone"))
	} else if err != nil {
		x.cluster.Note(o.String(), err)
		return nil
	}
	var findings []*Finding
	emptied := !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
	if !emptied {
		findings = x.content(ctx, o, ns)
	}
	for _, finalizer := range ns.Spec.Finalizers {
		if finalizer != corev1.FinalizerKubernetes {
			controller := x.Controller(ctx, o, string(finalizer))
			f := confirmed(causeNamespaceFinalizer, "finalizer %s is in the Namespace's spec", finalizer).because(controller.Finding)
			if controller.State != ControllerOutside {
				f.fix(x.forceSpecFinalizer(ns, finalizer))
			}
			findings = append(findings, f)
		}
	}
	if len(o.Finalizers) > 0 {
		f := confirmed(causeNamespaceFinalizer, "the Namespace has a finalizer in its own metadata")
		if emptied {
			f.Summary = "all content is gone, but " + f.Summary
		}
		findings = append(findings, f.about(o).because(x.finalizers(ctx, []*kube.Object{o})...))
	}
	return findings
}

func (x *Examiner) content(ctx context.Context, o *kube.Object, ns *corev1.Namespace) []*Finding {
	contents := x.contentsOf(ctx, ns.Name)
	findings := append(x.unavailableAPIs(ctx), x.unlistable(ctx, contents.failures)...)

	pods, rest := partition(contents.objects, func(o *kube.Object) bool { return o.Kind.GroupKind == podKind })
	pods, _ = partition(pods, (*kube.Object).Terminating)
	terminating, untouched := partition(rest, (*kube.Object).Terminating)
	if len(pods) > 0 && len(untouched) > 0 {
		findings = append(findings, confirmed(causePodsFirst, "Pods go first: %s not been deleted while %s",
			count(len(untouched), "other object has", "other objects have"), count(len(pods), "Pod remains", "Pods remain")).
			because(x.explainEach(ctx, pods)...))
	} else {
		terminating = append(pods, terminating...)
	}
	findings = append(findings, x.explainEach(ctx, terminating)...)
	// What had to be read in an older version, the namespace controller can't delete.
	unconverted, _ := partition(untouched, func(o *kube.Object) bool { return o.Version != o.Kind.Versions[0] })
	for _, inside := range firstOfEachKind(unconverted) {
		findings = append(findings, found(x.brokenVersion(ctx, inside))...)
	}
	findings = append(findings, x.refusals(ctx, o, ns)...)

	// The conditions are second-hand and may be a minute old, but they see past the user's rights.
	if len(contents.failures) > 0 || len(findings) == 0 {
		for _, c := range ns.Status.Conditions {
			if c.Status == corev1.ConditionTrue && c.Type != corev1.NamespaceDeletionContentFailure {
				findings = append(findings, confirmed(causeCondition, "the namespace controller last reported: %s", c.Message).aside())
			}
		}
	}
	hidden := len(contents.failures) > 0 && len(terminating)+len(pods) == 0
	if len(findings) == 0 || hidden {
		findings = append(findings, found(x.controllerManager(o))...)
	}
	return findings
}

// refusals explains the deletes that the namespace controller was refused. Only its conditions tell of them.
func (x *Examiner) refusals(ctx context.Context, o *kube.Object, ns *corev1.Namespace) []*Finding {
	var message string
	for _, c := range ns.Status.Conditions {
		if c.Type == corev1.NamespaceDeletionContentFailure && c.Status == corev1.ConditionTrue {
			message = c.Message
		}
	}
	findings := found(x.belayHold(ctx, o, message))
	var recognised []string
	for _, match := range webhookError.FindAllStringSubmatch(message, -1) {
		name := match[2]
		if slices.Contains(recognised, name) {
			continue
		}
		recognised = append(recognised, name)
		switch {
		case len(findings) > 0 && belayWebhook(name):
		case match[1] == webhookUnreachable:
			findings = append(findings, x.deadWebhook(ctx, name, "the namespace controller's deletes", ""))
		default:
			findings = append(findings, x.denial(ctx, name, confirmed(causeAdmissionDenied, "the namespace controller was refused: %s", message)))
		}
	}
	if message != "" && len(recognised) == 0 {
		findings = append(findings, confirmed(causeCondition, "the namespace controller last reported: %s", message))
	}
	return findings
}

func (x *Examiner) forceSpecFinalizer(ns *corev1.Namespace, finalizer corev1.FinalizerName) Fix {
	return Fix{
		Risk: RiskForce, Summary: "Remove finalizer " + string(finalizer) + " from the spec of Namespace/" + ns.Name + " by force.",
		Cost:     "This leaks whatever its controller would have cleaned up.",
		Commands: x.Commands(change.RemoveSpecFinalizer{Namespace: ns, Finalizer: finalizer}),
	}
}
