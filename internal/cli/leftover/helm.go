package leftover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

func (f *Finder) ofRelease(ctx context.Context, o *kube.Object, r release) *Leftover {
	state := f.stateOf(ctx, r)
	// Another tool may have rendered the annotations, or have taken the object over.
	if state.State < ReleaseUnrecorded || applied(o) {
		return nil
	}
	l := &Leftover{
		Cause: HelmReleaseGone, Confirmed: state.State == ReleaseGone, Source: kube.Ref{Namespace: r.Namespace}, Summary: fmt.Sprintf("Helm release %s has gone", r.Name),
		Evidence: []string{"the annotations " + helm.AnnotationRelease + " and " + helm.AnnotationNamespace + " name it", state.Evidence},
		Cost:     "Whatever of the release still runs stops, and a claim, a Namespace or a CRD takes its data along.",
	}
	if state.State == ReleaseUnrecorded {
		l.Summary = fmt.Sprintf("Helm release %s has no record in the cluster", r.Name)
	}
	if !setByHelm(o, helm.AnnotationRelease) {
		l.Confirmed, l.Evidence = false, append(l.Evidence, "but they were not set by a program called helm")
	}
	if r.flux.Name != "" {
		l.Cure = readymade.Named("flux.yaml")
	}
	return l
}

func setByHelm(o *kube.Object, annotation string) bool {
	return slices.ContainsFunc(managersOf(o, "metadata", "annotations", annotation), func(manager string) bool {
		return strings.Contains(strings.ToLower(manager), "helm")
	})
}

// ofHook finds what a hook of a release that has gone created. Helm never uninstalls a hook, and doesn't
// write its release on it. So only a record that was kept, or the labels that charts set by convention, tie the two.
func (f *Finder) ofHook(ctx context.Context, o *kube.Object) *Leftover {
	if !setByHelm(o, helm.AnnotationHook) || applied(o) {
		return nil
	}
	records := f.recordsOf(ctx, "", "")
	if records.err != nil && o.Namespace != "" {
		records = f.recordsOf(ctx, o.Namespace, "")
	}
	if records.err != nil {
		f.note(object.KindSecret, records.err)
		return nil
	}
	l := &Leftover{Cause: HelmReleaseGone, Source: kube.Ref{Namespace: o.Namespace}, Cost: "A hook may hold what a later install reuses, such as a generated password or a claim."}
	labelled := cmp.Or(o.Labels["app.kubernetes.io/instance"], o.Labels["release"])
	for _, record := range latestInEachNamespace(records.history) {
		content := f.contentOf(ctx, record)
		listed := content != nil && f.hasHook(content, o)
		if record.Status == helm.Uninstalled && listed {
			l.Confirmed, l.Source.Namespace, l.Summary = true, content.Name.Namespace, fmt.Sprintf("Helm release %s has gone", content.Name)
			l.Evidence = []string{"its last revision, which is marked uninstalled, lists these hooks"}
		}
		if record.Status != helm.Uninstalled && (listed || mayHaveMade(record, content, labelled, o)) {
			return nil
		}
	}
	if l.Confirmed {
		return l
	}
	if labelled != "" && f.hasWorkload(ctx, helm.Name{Namespace: o.Namespace, Name: labelled}) {
		return nil
	}
	l.Summary = "the Helm release that ran these hooks has no record in the cluster"
	if labelled != "" {
		l.Summary = fmt.Sprintf("Helm release %s, which ran these hooks, has no record in the cluster", labelled)
	}
	l.Evidence = []string{"Helm created them as hooks, which an uninstall leaves", "no installed release lists them, or has their name"}
	return l
}

func (f *Finder) hasHook(release *helm.Release, o *kube.Object) bool {
	return slices.ContainsFunc(release.Hooks, func(hook helm.Hook) bool {
		placed := !o.Kind.Namespaced || cmp.Or(hook.Namespace, release.Name.Namespace) == o.Namespace
		return hook.Kind == o.Kind.GroupKind && hook.Name == o.Name && placed
	})
}

// mayHaveMade says that a hook which an installed release doesn't list may be from one of its earlier revisions.
// Content is nil if the record can't be read.
func mayHaveMade(record helm.Record, content *helm.Release, labelled string, hook *kube.Object) bool {
	namespace := record.Namespace
	if content != nil {
		namespace = content.Name.Namespace
	}
	nearby := hook.Namespace == "" || hook.Namespace == namespace
	// Some charts add the namespace, or their own name, to the release's in that label.
	named := labelled == "" || strings.Contains(labelled, record.Release)
	return nearby && named
}

// HelmRelease names the release that installed an object as NAMESPACE/NAME. It is empty if none did.
func HelmRelease(o *object.Object) string {
	name, installed := helm.ReleaseOf(o)
	if !installed {
		return ""
	}
	return name.String()
}
