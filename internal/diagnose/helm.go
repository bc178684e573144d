package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

// helmOrigin names the Helm release that o's missing controller came from, and is nil if none is known.
func (x *Examiner) helmOrigin(ctx context.Context, o *kube.Object) *Finding {
	if f := x.inHelmHistory(ctx, o); f != nil {
		return f.aside()
	}
	var ofDefinition leftover.Release
	crd, _ := x.cluster.Find(ctx, definitionOf(o.Kind))
	if crd != nil {
		ofDefinition, _ = x.leftovers.ReleaseOf(ctx, crd)
	}
	own, _ := x.leftovers.ReleaseOf(ctx, o)
	switch {
	case !uninstalled(ofDefinition) && uninstalled(own):
		return guess(causeHelmRelease, "its controller may have come with it in %s", describeRelease(own, o)).aside()
	case ofDefinition.Name != helm.Name{}:
		return confirmed(causeHelmRelease, "its CRD came from %s", describeRelease(ofDefinition, crd)).aside()
	}
	return nil
}

func uninstalled(r leftover.Release) bool {
	return r.State >= leftover.ReleaseUnrecorded || r.Latest.Status == helm.Uninstalling
}

// describeRelease takes the chart's name from one of the release's objects.
func describeRelease(r leftover.Release, installed *kube.Object) string {
	text := "Helm release " + r.String()
	if chart := installed.Labels["helm.sh/chart"]; chart != "" {
		text += " (chart " + chart + ")"
	}
	switch {
	case r.State == leftover.ReleaseGone:
		return text + ", which has been uninstalled"
	case r.State == leftover.ReleaseUnrecorded:
		return text + ", which has no record in the cluster"
	case r.Latest.Status != "":
		return text + ", whose status is " + string(r.Latest.Status)
	}
	return text
}

// inHelmHistory finds the controller in a release that was uninstalled with --keep-history, and offers to bring it back.
func (x *Examiner) inHelmHistory(ctx context.Context, o *kube.Object) *Finding {
	var best *Finding
	var release leftover.Uninstalled
	for _, r := range x.leftovers.UninstalledReleases(ctx) {
		if !reaches(r.Content, o.Namespace) {
			continue
		}
		f := x.hadController(ctx, r, o)
		// With a copy of the operator for each tenant, the object's own is the one.
		if f != nil && (best == nil || r.Content.Name.Namespace == o.Namespace) {
			best, release = f, r
		}
	}
	if best == nil {
		return nil
	}
	// A rollback needs a namespace that accepts new objects. A release that Flux stored elsewhere is Flux's to install.
	home := x.lookUp(ctx, namespaceRef(release.Content.Name.Namespace))
	_, reachable := x.Shell().HelmFlags()
	if !reachable || home == nil || home.Terminating() || release.Record.Namespace != home.Name {
		return best
	}
	return best.fix(Fix{
		Risk: RiskSafe, Summary: "Bring Helm release " + release.Content.Name.String() + " back from its history, until the deletion has finished.",
		Commands: x.Commands(change.HelmRollback{Record: release.Record}), Afterwards: x.Commands(change.HelmUninstall{Record: release.Record}),
	})
}

// reaches is false for another tenant's copy of an operator: a release that grants rights, and only in other namespaces than this.
func reaches(release *helm.Release, namespace string) bool {
	bindings := filter(release.Objects, func(o helm.Object) bool {
		return o.Kind == object.KindRoleBinding || o.Kind == object.KindClusterRoleBinding
	})
	return len(bindings) == 0 || slices.ContainsFunc(bindings, func(binding helm.Object) bool {
		return binding.Kind == object.KindClusterRoleBinding || cmp.Or(binding.Namespace, release.Name.Namespace) == namespace
	})
}

var workloadKinds = []schema.GroupKind{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}

// hadController is nil unless the release has a workload, and that is named as o's controller or may update o's kind.
func (x *Examiner) hadController(ctx context.Context, r leftover.Uninstalled, o *kube.Object) *Finding {
	workloads := filter(r.Content.Objects, func(w helm.Object) bool { return slices.Contains(workloadKinds, w.Kind) && !w.Kept })
	const format = "Helm release %s, which has been uninstalled, had %s"
	for _, w := range workloads {
		ref, _ := w.In(r.Content.Name.Namespace, x.cluster.Served())
		if x.Operator != nil && x.Operator.Kind == w.Kind.Kind && x.Operator.Namespace == ref.Namespace && x.Operator.Name == ref.Name {
			return confirmed(causeHelmRelease, format, r.Content.Name, kube.RefTo(ref))
		}
		for _, finalizer := range o.FinalizersBy(object.ByOperator) {
			manager := operator.FieldManager(o.ManagedFields, finalizer)
			if x.Operator == nil && namesProgram(w.Name, manager) {
				return guess(causeHelmRelease, format+", which is named like the program that set the finalizer", r.Content.Name, kube.RefTo(ref))
			}
		}
	}
	if len(workloads) == 0 || !operator.Custom(o.Kind.GroupKind) {
		return nil
	}
	// What a record says only adds to an explanation, so being unable to read it is no blind spot.
	content, _ := helm.ReadContent(ctx, x.cluster.API, r.Record)
	updates := slices.ContainsFunc(helm.RoleRules(r.Record.Kind, content), func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.APIGroups, o.Kind.Group) && covers(rule.Resources, o.Kind.Plural) && (covers(rule.Verbs, "update") || covers(rule.Verbs, "patch"))
	})
	if !updates {
		return nil
	}
	return guess(causeHelmRelease, format, r.Content.Name, "a workload, and a role that may update "+o.Kind.Resource())
}

// namesProgram says whether a workload's name has that of a field manager in it, and that isn't one that every operator shares.
func namesProgram(workload, manager string) bool {
	common := []string{"", "manager", "controller", "controller-manager", "operator", "main", "helm"}
	return !slices.Contains(common, manager) && strings.Contains("-"+workload+"-", "-"+manager+"-")
}

// SafeToUninstall is nil if uninstalling a release that was rolled back takes only what the rollback made, and strands nothing.
func (x *Examiner) SafeToUninstall(ctx context.Context, rolledBack helm.Record) error {
	history, err := helm.ReadHistory(ctx, x.cluster.API, rolledBack.Namespace, rolledBack.Release)
	if err != nil {
		return err
	}
	latest, _ := history.Latest()
	if latest.Revision != rolledBack.Revision+1 {
		return errors.New("someone else has changed the release")
	}
	release, err := helm.Read(ctx, x.cluster.API, latest)
	if err != nil {
		return err
	}
	for _, ref := range release.Deletes(x.cluster.Served()) {
		o, err := x.cluster.Find(ctx, kube.RefTo(ref))
		switch {
		case kube.Absent(err):
		case err != nil:
			return err
		case o.Finalized():
			return fmt.Errorf("uninstalling the release would strand %s; `belay delete --release` removes that first", o)
		// Helm stores a revision before it creates the objects.
		case o.Created.Before(latest.Created) && !o.Terminating():
			return fmt.Errorf("uninstalling the release would delete %s, which was there before the rollback", o)
		}
	}
	return nil
}
