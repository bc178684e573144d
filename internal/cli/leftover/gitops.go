package leftover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// ofGitOps finds an object whose Argo CD Application or Flux Kustomization has gone. Either may
// manage this cluster from another, so that is a guess, and none at all where its kind isn't served.
func (f *Finder) ofGitOps(ctx context.Context, o *kube.Object) *Leftover {
	source, found := f.goneApplication(ctx, o)
	if !found {
		source, found = f.goneKustomization(ctx, o)
	}
	if !found {
		return nil
	}
	return &Leftover{
		Cause: GitOpsGone, Source: kube.RefTo(source), Summary: kube.RefTo(source).String() + " has gone",
		Evidence: []string{"the objects' tracking marks name it", fmt.Sprintf("this cluster has no such %s; one in another cluster can't be seen", source.Kind.Kind)},
		Cost:     "Whatever still runs stops, and a claim, a Namespace or a CRD takes its data along.",
	}
}

func (f *Finder) goneApplication(ctx context.Context, o *kube.Object) (object.Ref, bool) {
	tracking := graph.TrackingOf(&o.Object)
	leftOnPurpose := graph.ArgoSpares(&o.Object) || graph.ArgoNeverPrunes(&o.Object)
	if !appliedByArgo(o, tracking) || leftOnPurpose || !f.serves(graph.KindApplication) {
		return object.Ref{}, false
	}
	applications := f.indexOf(ctx, graph.KindApplication, "")
	if applications.err != nil {
		f.note(graph.KindApplication, applications.err)
		return object.Ref{}, false
	}
	for name := range applications.names {
		if tracking.Names(name.Namespace, name.Name) {
			return object.Ref{}, false
		}
	}
	source := object.Ref{Kind: graph.KindApplication, Name: tracking.Application}
	if namespace, name, placed := strings.Cut(tracking.Application, "_"); placed {
		source.Namespace, source.Name = namespace, name
	}
	return source, o.Created.Before(applications.began)
}

// appliedByArgo doesn't go by a label unless Argo CD set it, since controllers copy labels to what they create.
func appliedByArgo(o *kube.Object, tracking graph.Tracking) bool {
	if tracking.Label == "" {
		return tracking.Application != "" && !tracking.Copied
	}
	return slices.ContainsFunc(managersOf(o, "metadata", "labels", tracking.Label), func(manager string) bool { return strings.HasPrefix(manager, "argocd") })
}

func (f *Finder) goneKustomization(ctx context.Context, o *kube.Object) (object.Ref, bool) {
	nameKey := graph.KindKustomization.Group + "/name"
	source := graph.FluxManager(graph.KindKustomization, &o.Object)
	if source.Name == "" || source.Namespace == "" || graph.FluxSpares(&o.Object) || !f.serves(graph.KindKustomization) {
		return source, false
	}
	return source, slices.Contains(managersOf(o, "metadata", "labels", nameKey), "kustomize-controller") && f.gone(ctx, source)
}
