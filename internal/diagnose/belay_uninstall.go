package diagnose

import (
	"context"
	"fmt"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/uninstall"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/v1alpha1"
)

// uninstalling is nil unless the uninstall of a live object's Helm release has begun, and not ended.
// It goes by the policies' status and by Helm's record, since the user may be allowed to read only one of them.
func (x *Examiner) uninstalling(ctx context.Context, o *kube.Object) *Finding {
	release, installed := helm.ReleaseOf(&o.Object)
	if !installed {
		return nil
	}
	record, begun := x.uninstallingRecord(ctx, o)
	wait := x.reportedWait(ctx, release)
	if !begun {
		return wait
	}
	dependents := x.terminatingIn(ctx, record)
	if wait == nil && len(dependents) > 0 {
		wait = x.notedWait(release, record)
	}
	if wait != nil {
		return wait.because(x.explainEach(ctx, dependents)...).fix(x.endWait(record))
	}
	f := confirmed(causeHelmRelease, "the uninstall of Helm release %s has begun, and not finished. Unless Helm is still running, it was interrupted or has failed", release)
	// A record that can't be read still names its release.
	content, _ := helm.Read(ctx, x.cluster.API, record)
	return f.fix(x.finishUninstall(ctx, record, content))
}

// awaitedByHelm is nil unless a terminating object is in a Helm release whose uninstall may be waiting.
func (x *Examiner) awaitedByHelm(ctx context.Context, o *kube.Object) *Finding {
	release, _ := helm.ReleaseOf(&o.Object)
	record, begun := x.uninstallingRecord(ctx, o)
	if !begun {
		return nil
	}
	wait := x.notedWait(release, record)
	if wait == nil {
		return nil
	}
	return wait.fix(x.endWait(record)).aside()
}

func (x *Examiner) reportedWait(ctx context.Context, release helm.Name) *Finding {
	if !world.Installed(x.cluster) {
		return nil
	}
	// Policies that can't be read report no wait.
	in, _ := world.Policies(ctx, x.cluster)
	for _, p := range in.Teardown {
		for _, held := range p.Status.Held {
			if held.Name == release.Namespace && held.HelmRelease == release.Name {
				f := confirmed(causeBelayHold, helmWaits, release, clock(held.Deadline.Time))
				f.Summary += fmt.Sprintf(" (TeardownPolicy %s): %s", p.Name, held.Awaiting)
				return f
			}
		}
	}
	return nil
}

const helmWaits = "Helm release %s is being uninstalled. Unless it was interrupted, Helm waits for the release's dependents, until %s at the latest"

func (x *Examiner) notedWait(release helm.Name, record helm.Record) *Finding {
	deadline := uninstall.Deadline(record)
	if !x.cluster.Now().Before(deadline) {
		return nil
	}
	return confirmed(causeBelayHold, helmWaits, release, clock(deadline))
}

func (x *Examiner) endWait(record helm.Record) Fix {
	return Fix{
		Risk: RiskTradeoff, Summary: "Let Helm go on now.", Cost: "The operator goes, so a finalizer that needs it may never clear.",
		Commands: x.Commands(change.Label{Target: change.BuiltIn(kube.RefTo(record.Ref), record.UID), Key: v1alpha1.LabelTeardown, Value: v1alpha1.TeardownReleased}),
	}
}

// uninstallingRecord is false also if the records can't be read.
func (x *Examiner) uninstallingRecord(ctx context.Context, o *kube.Object) (helm.Record, bool) {
	release, _ := helm.ReleaseOf(&o.Object)
	namespaces, _ := helm.StorageNamespaces(ctx, x.cluster.API, x.cluster.Served(), &o.Object)
	for _, namespace := range namespaces {
		history, _ := helm.ReadHistory(ctx, x.cluster.API, namespace, release.Name)
		if record, stored := history.Latest(); stored {
			return record, record.Status == helm.Uninstalling
		}
	}
	return helm.Record{}, false
}

func (x *Examiner) terminatingIn(ctx context.Context, record helm.Record) []*kube.Object {
	content, _ := helm.Read(ctx, x.cluster.API, record)
	return filter(x.remainsOf(ctx, content), (*kube.Object).Terminating)
}
