package diagnose

import (
	"context"
	"time"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/uninstall"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

// helmTimeout is how long Helm waits by default for a hook, or for the objects to go.
const helmTimeout = 5 * time.Minute

// UnfinishedUninstall explains a release whose latest record says uninstalling. It is a guess for as long as Helm may still be running.
func (x *Examiner) UnfinishedUninstall(ctx context.Context, record helm.Record) *Finding {
	release := helm.Name{Namespace: record.Namespace, Name: record.Release}
	f := guess(causeHelmRelease, "the uninstall of Helm release %s was interrupted or has failed, unless Helm is still running", release).naming(kube.RefTo(record.Ref))
	status := confirmed(causeHelmRelease, "its last revision, %d, is marked uninstalling", record.Revision).aside()
	f.because(status)
	// A record that can't be read still names its release.
	content, _ := helm.Read(ctx, x.cluster.API, record)
	if content != nil && !content.UninstallBegan.IsZero() {
		status.Summary += ", since " + x.age(content.UninstallBegan) + " ago"
		now := x.cluster.Now()
		if now.After(content.UninstallBegan.Add(helmTimeout)) && now.After(uninstall.Deadline(record).Add(helmTimeout)) {
			f.Confirmed, f.Summary = true, "the uninstall of Helm release "+release.String()+" has not finished"
		}
	}
	if remains := x.remainsOf(ctx, content); len(remains) > 0 {
		f.because(confirmed(causeHelmRelease, "%s still there", subject(remains, "is", "are")).aside())
	}
	return f.fix(x.finishUninstall(ctx, record, content))
}

// finishUninstall takes the record's content, or nil if that can't be read.
func (x *Examiner) finishUninstall(ctx context.Context, record helm.Record, content *helm.Release) Fix {
	fix := Fix{Risk: RiskTradeoff, Summary: "Run the uninstall again.", Cost: "All that is left of the release goes."}
	// Helm's own command would look for the objects in the record's namespace.
	if content != nil && content.Name.Namespace != record.Namespace {
		fix.Summary = "Have the controller that installed the release, such as Flux, uninstall it again."
		return fix
	}
	if _, reachable := x.Shell().HelmFlags(); !reachable {
		return fix
	}
	if record.Kind == object.KindConfigMap {
		fix.Summary = "Run the uninstall again, with HELM_DRIVER=configmap set."
	}
	// Helm might take the operator before it has finalized these.
	if len(filter(x.remainsOf(ctx, content), (*kube.Object).Finalized)) > 0 {
		fix.Commands = x.Commands(change.RunBelay("delete", "--release", record.Release, "-n", record.Namespace))
	}
	fix.Commands = append(fix.Commands, x.Commands(change.Manual{Program: change.Helm, Args: []string{"uninstall", record.Release, "-n", record.Namespace}})...)
	return fix
}

// remainsOf lists the objects that exist of those that a release's uninstall deletes. A nil release has none.
func (x *Examiner) remainsOf(ctx context.Context, release *helm.Release) (remains []*kube.Object) {
	if release == nil {
		return nil
	}
	for _, ref := range release.Deletes(x.cluster.Served()) {
		if o := x.lookUp(ctx, kube.RefTo(ref)); o != nil {
			remains = append(remains, o)
		}
	}
	return remains
}
