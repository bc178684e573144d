package uninstall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// MayRefuse says whether some ProtectionPolicy is in force.
func MayRefuse(set *policy.Set) bool {
	return slices.ContainsFunc(set.Protection.Policies, func(p *protection.Policy) bool { return !p.Audit() && len(p.Errors) == 0 })
}

// refusalLasts is ample for Helm to send all its deletes. A review doesn't tell Helm from
// kubectl, so for that long the same user can't delete the release's objects in another way.
func refusalLasts(release *helm.Release) time.Duration {
	return 30*time.Second + time.Duration(len(release.Objects))*200*time.Millisecond
}

// refusals asks protection about each of Helm's deletes, as the webhook will when it is made.
// What neither a read nor memory can tell is left to the webhook.
func (g *Gate) refusals(ctx context.Context, plan *teardown.Plan, governing teardown.Uninstall) []protection.Refusal {
	view := g.Inventory.Forecast(ctx)
	if len(plan.Targets) == 0 || !MayRefuse(view.Set) {
		return nil
	}
	requests := []protection.Request{
		// What has several owners goes only with all of them.
		{Object: plan.Targets[0], With: plan.Targets[1:], Ordered: true, Now: governing.Began},
	}
	for _, target := range plan.Targets {
		requests = append(requests, protection.Request{Object: target, Now: governing.Began})
	}
	found := make([][]protection.Refusal, len(requests))
	var checks errgroup.Group
	checks.SetLimit(concurrentReads)
	for i, request := range requests {
		checks.Go(func() error {
			view := g.Inventory.Forecast(ctx)
			refusals, err := view.CheckDelete(request)
			if err != nil && len(refusals) == 0 {
				refusals, _ = view.ForecastDelete(request)
			}
			found[i] = slices.DeleteFunc(refusals, func(r protection.Refusal) bool {
				// A hold in a terminating namespace ends by itself, and the webhook waits for an operator's departing objects.
				return r.Audit || !r.Until.IsZero() || r.Wait != nil || endsInTime(view, r, plan, governing)
			})
			return nil
		})
	}
	// No check returns an error.
	_ = checks.Wait()
	return slices.Concat(found...)
}

// endsInTime says that all that a refusal is for will have gone by the time that Helm makes the delete.
func endsInTime(view *inventory.View, r protection.Refusal, plan *teardown.Plan, governing teardown.Uninstall) bool {
	dependents := r.Dependents
	if r.InUse {
		dependents = objectsOf(view, r.Object)
	}
	if len(dependents) == 0 || r.Blind != nil {
		return false
	}
	gone := map[types.UID]bool{}
	for _, d := range governing.Judge(plan, r.Target, governing.Began).Dependents {
		gone[d.Object.UID] = true
	}
	for _, target := range plan.Targets {
		if len(target.Finalizers) == 0 && helm.DeletesBefore(target.Kind, r.Target.Kind) {
			gone[target.UID] = true
		}
	}
	return !slices.ContainsFunc(dependents, func(o *object.Object) bool { return !gone[o.UID] })
}

// objectsOf lists a CRD's objects. It lists none if it can't.
func objectsOf(view *inventory.View, definition *object.Object) []*object.Object {
	kind, served := object.DefinedBy(view.Set.Kinds(), definition.Ref)
	if !served {
		return nil
	}
	objects, err := view.Graph(time.Now()).World.List(kind, "")
	if err != nil {
		return nil
	}
	return objects
}

// explainRefusals gives the warnings of a refused uninstall. Helm prints those, but not the errors of its deletes.
func explainRefusals(view *inventory.View, release *helm.Release, plan *teardown.Plan, refusals []protection.Refusal, update Update) []string {
	first := refusals[0]
	subject := first.Target.String()
	if first.Object.UID != first.Target.UID {
		along := "an object that you may not see"
		if update.Visible(first.Object) {
			along = first.Object.String()
		}
		subject = fmt.Sprintf("deleting %s would take %s, which", subject, along)
	}
	why := fmt.Sprintf("the uninstall of Helm release %s is refused: %s is protected by ProtectionPolicy %s, as %s%s",
		release.Name, subject, first.Policy, first.Reason(update.Visible), protection.Aside(first.Message))
	targets := refusedTargets(refusals)
	if len(targets) > 1 {
		why += fmt.Sprintf("; %d of its deletes would be refused", len(targets))
	}
	who := "first run"
	if slices.ContainsFunc(refusals, func(r protection.Refusal) bool { return len(r.Overrides.Excluding(update.User)) > 0 }) {
		who = "ask someone who may override the policy to run"
	}
	warnings := []string{why, fmt.Sprintf("to uninstall it all the same, %s: %s", who, override(view.Set.Kinds(), toLabel(refusals, update.Visible)))}
	if slices.ContainsFunc(plan.Targets, isWebhookConfiguration) {
		warnings = append(warnings, fmt.Sprintf("Kubernetes lets nothing refuse the delete of a webhook configuration; "+
			"to bring the release's back: helm rollback %s %d -n %s", release.Name.Name, release.Revision, release.Name.Namespace))
	}
	return warnings
}

func isWebhookConfiguration(o *object.Object) bool {
	return o.Kind.Group == admissionv1.GroupName && strings.HasSuffix(o.Kind.Kind, "WebhookConfiguration")
}

func refusedTargets(refusals []protection.Refusal) []object.Ref {
	var targets []object.Ref
	for _, r := range refusals {
		if !slices.Contains(targets, r.Target.Ref) {
			targets = append(targets, r.Target.Ref)
		}
	}
	return targets
}

// toLabel lists what an override has to label. A target is named in place of objects that the user may not see.
func toLabel(refusals []protection.Refusal, visible func(*object.Object) bool) []object.Ref {
	var refs []object.Ref
	for _, r := range refusals {
		for _, o := range r.ToLabel() {
			if o.UID != r.Target.UID && !visible(o) {
				o = r.Target
			}
			if !slices.Contains(refs, o.Ref) {
				refs = append(refs, o.Ref)
			}
		}
	}
	return refs
}

// override gives the one command line that lets all the refused deletes pass.
func override(kinds object.Kinds, targets []object.Ref) string {
	byNamespace := map[string][]string{}
	for _, ref := range targets {
		name := object.Resource(kinds, ref.Kind).String()
		// A long warning is cut short, and kubectl knows the built-in kinds without their group.
		if ref.Kind.Group == object.RBACGroup || !strings.Contains(ref.Kind.Group, ".") {
			name = strings.ToLower(ref.Kind.Kind)
		}
		byNamespace[ref.Namespace] = append(byNamespace[ref.Namespace], safetext.Command(name+"/"+ref.Name))
	}
	var commands []string
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		args := append([]string{"kubectl", "label"}, byNamespace[namespace]...)
		if namespace != "" {
			args = append(args, "-n", namespace)
		}
		commands = append(commands, strings.Join(append(args, "--overwrite", v1alpha1.LabelAllowDelete+"=true"), " "))
	}
	return strings.Join(commands, " && ")
}

func (g *Gate) recordRefusals(view *inventory.View, release *helm.Release, refusals []protection.Refusal, user string) {
	for _, p := range view.Set.Protection.Policies {
		i := slices.IndexFunc(refusals, func(r protection.Refusal) bool { return r.Policy == p.Name })
		if i < 0 {
			continue
		}
		metrics.ProtectionRefusals.WithLabelValues(p.Name, "refused").Inc()
		g.Events.OnPolicy(policykind.Protection, p, release.Name.String(), report.DeleteRefused,
			fmt.Sprintf("the uninstall of Helm release %s by %s, for the sake of %s", release.Name, user, refusals[i].Target.Ref))
	}
}

func refusalOf(record helm.Record, n note) Answer {
	return Answer{Refusal: fmt.Sprintf("a ProtectionPolicy has refused your uninstall of Helm release %s/%s, as its warning says, so you can delete nothing of it until %s",
		n.Namespace, record.Release, n.RefusedUntil.UTC().Format("15:04:05 UTC"))}
}

// CreateHook refuses the pre-delete hook of an uninstall that was refused. Such a hook often deletes the release's data.
func (g *Gate) CreateHook(ctx context.Context, hook *object.Object, user User) (Answer, error) {
	// Nothing on a hook names its release. Flux stores that in another namespace, which takes the slower search.
	for _, namespace := range []string{hook.Namespace, ""} {
		records, err := helm.List(ctx, g.Inventory.API(), namespace, helm.OwnedByHelm)
		if err != nil {
			return Answer{}, err
		}
		for _, record := range records {
			n, signed := g.noteOn(record)
			if !signed || !n.refuses(user.Username, time.Now()) {
				continue
			}
			release, err := g.read(ctx, record, n)
			if err != nil {
				return Answer{}, err
			}
			if hasHook(release, hook) {
				return refusalOf(record, n), nil
			}
		}
	}
	return Answer{}, nil
}

func hasHook(release *helm.Release, o *object.Object) bool {
	return slices.ContainsFunc(release.HooksAt(helm.PreDelete), func(hook helm.Hook) bool {
		ref, _ := hook.In(release.Name.Namespace, object.Kinds{o.Kind: {Namespaced: true}})
		generated := hook.Name == "" && o.GenerateName != ""
		named := ref.Name == o.Name || generated
		return named && ref.Kind == o.Kind && ref.Namespace == o.Namespace
	})
}
