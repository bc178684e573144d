package why

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/kube"
)

// helmRelease is what the labels of a release's newest storage Secret say of it.
type helmRelease struct {
	identity
	// status is Helm's word, and empty if there is no storage Secret.
	status   string
	revision int
	// known is false if the Secrets can't be listed.
	known bool
}

func (r helmRelease) String() string { return "Helm release " + r.Namespace + "/" + r.Name }

func (r helmRelease) uninstalled() bool {
	return r.known && (r.status == "" || r.status == "uninstalled" || r.status == "uninstalling")
}

// helmOrigin names the Helm release that o's missing controller came from, and is nil if none is known.
// That is the one that installed the CRD, or else o's own if that has been uninstalled.
func (x *Examiner) helmOrigin(ctx context.Context, o *kube.Object) *Finding {
	crd, _ := x.cluster.Find(ctx, definitionOf(o.Kind))
	release, found := x.releaseOf(ctx, crd)
	f := confirmed(causeHelmRelease, "its CRD came from %s", release)
	if !found || !release.uninstalled() {
		if own, found := x.releaseOf(ctx, o); found && own.uninstalled() {
			release, crd = own, o
			f = guess(causeHelmRelease, "its controller may have come with it in %s", release)
		} else if release.Name == "" {
			return nil
		}
	}
	if chart := crd.Labels["helm.sh/chart"]; chart != "" {
		f.Summary += " (chart " + chart + ")"
	}
	switch {
	case release.uninstalled():
		f.Summary += ", which has been uninstalled"
	case release.known:
		f.Summary += ", whose status is " + release.status
	}
	// An uninstall with --keep-history can be rolled back, but not into a namespace that accepts nothing new.
	if flags, ok := x.helmFlags(); ok && release.status == "uninstalled" && !x.lookUp(ctx, namespaceRef(release.Namespace)).Terminating() {
		helm := func(args ...string) []string {
			return []string{safetext.Command(slices.Concat([]string{"helm"}, args, []string{"-n", release.Namespace}, flags)...)}
		}
		f.fix(Fix{
			Risk: RiskSafe, Summary: "Bring " + release.String() + " back from its history, until the deletion has finished.",
			Commands: helm("rollback", release.Name, strconv.Itoa(release.revision)), Afterwards: helm("uninstall", release.Name, "--keep-history"),
		})
	}
	return f.aside()
}

// releaseOf reads only the metadata of the release's Secrets. It takes nil for an object that could not be read.
func (x *Examiner) releaseOf(ctx context.Context, o *kube.Object) (r helmRelease, found bool) {
	if o == nil {
		return r, false
	}
	r.identity = identity{o.Annotations["meta.helm.sh/release-namespace"], o.Annotations["meta.helm.sh/release-name"]}
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": r.Name})
	if r.Name == "" || strings.HasPrefix(r.Name, "-") || err != nil {
		return helmRelease{}, false
	}
	secrets, _ := x.cluster.Kind(schema.GroupKind{Kind: "Secret"})
	stored, failures := x.cluster.List(ctx, kube.Query{Namespace: r.Namespace, Kinds: []kube.Kind{secrets}, Labels: selector.String(), Optional: true})
	r.known = len(failures) == 0
	for _, secret := range stored {
		if revision, _ := strconv.Atoi(secret.Labels["version"]); revision > r.revision {
			r.Namespace, r.revision, r.status = secret.Namespace, revision, secret.Labels["status"]
		}
	}
	return r, true
}

// helmFlags translates the flags that chose the cluster. It fails if Helm lacks one,
// since the command might then reach another cluster.
func (x *Examiner) helmFlags() (flags []string, ok bool) {
	spelling := map[string]string{"--kubeconfig": "--kubeconfig", "--context": "--kube-context", "--server": "--kube-apiserver"}
	for _, flag := range x.ClusterFlags {
		name, value, _ := strings.Cut(flag, "=")
		if spelling[name] == "" {
			return nil, false
		}
		flags = append(flags, spelling[name]+"="+value)
	}
	return flags, true
}
