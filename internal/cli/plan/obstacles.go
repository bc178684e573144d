package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Causes that only a forecast has, beside those of package why.
const (
	causeFinalizer      why.Cause = "Finalizer"
	causeOperatorGoes   why.Cause = "OperatorGoesFirst"
	causeAccessGoes     why.Cause = "AccessGoesFirst"
	causeVolumeInUse    why.Cause = "VolumeInUse"
	causeAPIServiceGoes why.Cause = "APIServerGoesFirst"
)

// refusals finds what would refuse the delete request itself.
func (a *assessment) refusals(ctx context.Context) []*why.Finding {
	var findings []*why.Finding
	for _, target := range a.request.Targets {
		if a.request.Ordered || target.Terminating() {
			continue
		}
		asked := *target
		asked.Orphaning = a.request.Orphan
		if f := a.examiner.Refusal(ctx, &asked); f != nil {
			findings = append(findings, f)
		}
	}
	return findings
}

// deadServers finds the webhooks and APIs that will fail the controllers which carry the deletion out.
func (a *assessment) deadServers(ctx context.Context, refused bool) []*why.Finding {
	var findings []*why.Finding
	add := func(more ...*why.Finding) {
		for _, f := range more {
			if !slices.ContainsFunc(findings, func(known *why.Finding) bool { return known.Summary == f.Summary }) {
				findings = append(findings, f)
			}
		}
	}
	// A webhook selects by kind, namespace and labels, so one object stands for all that share those.
	asked, kinds, namespaces := map[string]bool{}, map[string]bool{}, false
	for _, step := range a.deletes {
		o := a.graph.Detailed(ctx, step.Deleted)
		key := fmt.Sprintf("%q %q %q %t", o.Kind.Resource(), o.Namespace, labels.Set(o.Labels), len(o.Finalizers) > 0)
		if o.Kind.GroupKind == policy.KindNamespace {
			namespaces = true
			for _, blind := range a.graph.Survey(ctx, o.Name).Blind {
				if kind, served := a.client.Kind(blind.Kind); served {
					kinds[kind.Resource()] = true
				}
			}
		}
		if kinds[o.Kind.Resource()] = true; asked[key] {
			continue
		}
		asked[key] = true
		// The delete of a target has been looked at already.
		if !o.Terminating() && (step.Cause != nil || a.request.Ordered) {
			add(a.examiner.DeadWebhooksFor(ctx, o, admissionregistrationv1.Delete)...)
		}
		if len(o.Finalizers) > 0 && !refused {
			add(a.examiner.DeadWebhooksFor(ctx, o, admissionregistrationv1.Update)...)
		}
	}
	if !namespaces {
		return findings
	}
	// The namespace controller must discover every API, and list every kind in the namespace.
	for _, f := range a.examiner.DeadServers(ctx) {
		switch server := f.Objects[0]; server.Kind {
		case "APIService":
			add(f)
		case policy.KindDefinition.Kind:
			if kinds[server.Name] {
				add(f)
			}
		}
	}
	return findings
}

// unfinalized finds the finalizers that nobody will remove.
func (a *assessment) unfinalized(ctx context.Context) []*why.Finding {
	var census finalizers.Census
	for _, step := range a.deletes {
		census.Add(a.graph.Detailed(ctx, step.Deleted))
	}
	var findings []*why.Finding
	for _, g := range census.Groups() {
		c := a.examiner.Controller(ctx, g.Sample, g.Finalizer)
		a.Operators = append(append(a.Operators, c.Workload), c.Candidates...)
		var cause *why.Finding
		switch c.State {
		case why.ControllerGone, why.ControllerDown:
			cause = c.Finding
		case why.ControllerRunning:
			cause = a.outlived(g, c)
		}
		if cause != nil {
			f := finding(causeFinalizer, true, g.Objects, "%s will wait for finalizer %s", display.Names(g.Objects, shownNames), g.Finalizer)
			f.Because = []*why.Finding{cause}
			findings = append(findings, f)
		}
	}
	return findings
}

// outlived is nil unless this deletion takes a running controller, or its access, no later than its
// objects. That is a race, which a quick controller can win, so the finding is a guess.
func (a *assessment) outlived(g *finalizers.Group, c why.Controller) *why.Finding {
	if a.request.Ordered || policy.OwnFinalizer(g.Finalizer) {
		return nil
	}
	stage := 0
	for _, o := range g.Objects {
		stage = max(stage, a.going[o].Stage)
	}
	lost := func(step Step) bool { return step.Action == actionDelete && step.Stage <= stage }
	var f *why.Finding
	switch {
	case lost(a.going[c.Workload]) && !a.podHeld(c.Workload):
		f = finding(causeOperatorGoes, false, []kube.Ref{c.Workload}, "its controller %s is deleted too, and doesn't wait for it", c.Workload)
	case lost(a.going[c.Account]):
		f = finding(causeAccessGoes, false, []kube.Ref{c.Account}, "its controller runs as %s, which is deleted too", c.Account)
	case c.LocalAccess && a.bindingsLost(g.Sample.Namespace, lost):
		f = finding(causeAccessGoes, false, []kube.Ref{c.Account}, "%s may update it only by a RoleBinding in its namespace, which is deleted too", c.Account)
	default:
		return nil
	}
	if len(a.ownFixes) == 0 {
		target := a.request.Targets[0]
		name := strings.Join(slices.DeleteFunc([]string{target.Kind.Resource(), target.Namespace, target.Name}, func(s string) bool { return s == "" }), "/")
		a.ownFixes = append(a.ownFixes, why.Fix{
			Risk: why.RiskSafe, Summary: "Delete the finalized objects first, and their operators and access last.",
			Commands: []string{safetext.Command(slices.Concat(a.request.Options.Program, []string{"delete", name}, a.request.Options.ClusterFlags)...)},
		})
	}
	return f
}

// podHeld says that a policy keeps a Pod of the workload running after the workload has gone.
func (a *assessment) podHeld(workload kube.Ref) bool {
	return slices.ContainsFunc(a.deletes, func(step Step) bool {
		if step.Action != actionHold || step.Deleted.Kind != podKind {
			return false
		}
		// A Deployment owns its Pods through a ReplicaSet.
		return a.ownedBy(step.Deleted, workload, 2)
	})
}

func (a *assessment) ownedBy(o *policy.Object, owner kube.Ref, depth int) bool {
	for _, reference := range o.OwnerReferences {
		step := a.steps[reference.UID]
		if step.Object == owner || depth > 1 && step.Deleted != nil && a.ownedBy(step.Deleted, owner, depth-1) {
			return true
		}
	}
	return false
}

// bindingsLost says that the namespace is deleted, and that no policy holds its RoleBindings.
func (a *assessment) bindingsLost(namespace string, lost func(Step) bool) bool {
	return a.going[kube.Ref{Kind: policy.KindNamespace.Kind, Name: namespace}].Deleted != nil && !slices.ContainsFunc(a.deletes, func(step Step) bool {
		return step.Object.Namespace == namespace && step.Deleted.Kind == roleBindingKind && !lost(step)
	})
}

var (
	podKind         = schema.GroupKind{Kind: "Pod"}
	roleBindingKind = schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
)

// volumesInUse finds the claims that Kubernetes keeps for a Pod which stays.
func (a *assessment) volumesInUse(ctx context.Context) []*why.Finding {
	const inUse = "kubernetes.io/pvc-protection"
	var findings []*why.Finding
	for _, step := range a.deletes {
		if !step.Deleted.HasFinalizer(inUse) || step.Cause != nil && step.Cause.Kind == policy.KindNamespace {
			continue
		}
		var users []kube.Ref
		pods, _ := a.examiner.ClaimUsers(ctx, a.graph.Detailed(ctx, step.Deleted))
		for _, pod := range pods {
			if a.going[pod.Ref()].Deleted == nil {
				users = append(users, pod.Ref())
			}
		}
		if len(users) > 0 {
			findings = append(findings, finding(causeVolumeInUse, true, []kube.Ref{step.Object},
				"%s stays for as long as it is used by %s", step.Object, display.Names(users, shownNames)))
		}
	}
	return findings
}
