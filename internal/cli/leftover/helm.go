package leftover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Helm puts these annotations on what it installs. A chart that is only rendered has neither.
const (
	HelmReleaseName      = "meta.helm.sh/release-name"
	HelmReleaseNamespace = "meta.helm.sh/release-namespace"
)

const helmHook = "helm.sh/hook"

var (
	secretKind      = schema.GroupKind{Kind: "Secret"}
	fluxReleaseKind = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
)

// release is a Helm release, with the Flux HelmRelease that drives it, if any.
type release struct {
	namespace, name string
	flux            policy.Ref
}

func releaseOf(o *kube.Object) (release, bool) {
	r := release{namespace: o.Annotations[HelmReleaseNamespace], name: o.Annotations[HelmReleaseName]}
	// Both become part of a request.
	if r.name == "" || len(validation.IsValidLabelValue(r.name))+len(validation.IsDNS1123Label(r.namespace)) > 0 || copied(o) {
		return r, false
	}
	if name, namespace := o.Labels["helm.toolkit.fluxcd.io/name"], o.Labels["helm.toolkit.fluxcd.io/namespace"]; name != "" && namespace != "" {
		r.flux = policy.Ref{Kind: fluxReleaseKind, Namespace: namespace, Name: name}
	}
	return r, o.Labels["app.kubernetes.io/managed-by"] == "Helm"
}

// releaseEnd is the evidence that a release has gone.
type releaseEnd struct{ evidence string }

func (f *Finder) ofRelease(ctx context.Context, o *kube.Object, r release) *Leftover {
	end := f.releases.get(r, func() *releaseEnd { return f.endOf(ctx, r) })
	// Another tool may have rendered the annotations, or have taken the object over.
	if end == nil || applied(o) {
		return nil
	}
	l := &Leftover{
		Cause: HelmReleaseGone, Summary: fmt.Sprintf("Helm release %s/%s has gone", r.namespace, r.name),
		Evidence: []string{"the annotations " + HelmReleaseName + " and " + HelmReleaseNamespace + " name it", end.evidence},
		Cost:     "Whatever of the release still runs stops, and a claim, a Namespace or a CRD takes its data along.",
	}
	l.Confirmed = slices.ContainsFunc(managersOf(o, "metadata", "annotations", HelmReleaseName), func(manager string) bool {
		return strings.Contains(strings.ToLower(manager), "helm")
	})
	if !l.Confirmed {
		l.Evidence = append(l.Evidence, "but they were not set by a program called helm")
	}
	if r.flux.Name != "" {
		l.Cure = readymade.Named("flux.yaml")
	}
	return l
}

// endOf is nil for a release that exists, or may. It is asked only after one of the release's
// objects was seen, and Helm stores a release before it creates anything, so a new one is never missed.
func (f *Finder) endOf(ctx context.Context, r release) *releaseEnd {
	namespaces := []string{r.namespace}
	if r.flux.Name != "" {
		// Flux may store a release in any namespace, and by default does so beside the HelmRelease.
		if !f.gone(ctx, r.flux) {
			return nil
		}
		namespaces = slices.Compact(append(namespaces, r.flux.Namespace))
	}
	for _, namespace := range namespaces {
		for _, storage := range []schema.GroupKind{secretKind, {Kind: "ConfigMap"}} {
			switch status, err := f.lastStatus(ctx, storage, namespace, r.name); {
			case err != nil:
				f.note(storage, err)
				return nil
			case status == "uninstalled":
				return &releaseEnd{"its last revision is marked uninstalled"}
			case status != "":
				return nil
			}
		}
	}
	if found := f.lookUp(ctx, namespaceRef(r.namespace)); found.object == nil && found.err == nil {
		return &releaseEnd{"its namespace, where Helm stored it, doesn't exist"}
	}
	return &releaseEnd{"no Secret or ConfigMap in its namespace stores it"}
}

// lastStatus reads the labels of a release's stored revisions. It is empty if there is none.
func (f *Finder) lastStatus(ctx context.Context, storage schema.GroupKind, namespace, name string) (status string, err error) {
	kind, served := f.client.Kind(storage)
	if !served {
		return "", policy.ErrNotServed
	}
	last := -1
	options := metav1.ListOptions{LabelSelector: "owner=helm,name=" + name}
	_, err = f.client.API.Each(ctx, kind.At(kind.Versions[0]), namespace, options, func(m *metav1.ObjectMeta) {
		if revision, _ := strconv.Atoi(m.Labels["version"]); revision > last {
			last, status = revision, cmp.Or(m.Labels["status"], "unknown")
		}
	})
	return status, err
}

// HelmRelease names the release that installed an object as NAMESPACE/NAME. It is empty if none did.
func HelmRelease(o *policy.Object) string {
	if o.Annotations[HelmReleaseName] == "" {
		return ""
	}
	return o.Annotations[HelmReleaseNamespace] + "/" + o.Annotations[HelmReleaseName]
}
