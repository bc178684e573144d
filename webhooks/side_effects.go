package webhooks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// sideEffects warns of a delete that destroys data indirectly, or leaves a webhook or an APIService without its server. It never refuses.
func (h *handlers) sideEffects(ctx context.Context, view *inventory.View, req *request) (a answer, _ error) {
	target := req.view(req.OldObject)
	if target == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	// The answer tells of objects that the caller may have no right to read.
	if !h.genuine(req) || !guarded(view, target) {
		return answer{}, nil
	}
	subject, now := fmt.Sprintf("deleting %s %q", strings.ToLower(target.Kind.Kind), target.Name), time.Now()
	if mayTakeServer(target) {
		for _, registration := range view.LeftWithoutServer(target, req.propagation(), now) {
			if !h.goesInSameUninstall(ctx, target, registration) {
				a.warnings = append(a.warnings, serverWarning(subject, registration, h.maySee(ctx, view, req, registration)))
			}
		}
	}
	if target.Kind != object.KindService {
		destroyed, err := view.DestroyedVolumes(target, req.propagation(), now)
		a.warnings = append(a.warnings, volumeWarning(subject, destroyed, err != nil)...)
	}
	return a, nil
}

// guarded says whether a ProtectionPolicy with operators covers the place where an object is.
func guarded(view *inventory.View, o *object.Object) bool {
	namespace := o
	if o.Kind != object.KindNamespace {
		namespace = view.Cached(object.Mark{Ref: object.NamespaceRef(o.Namespace)})
	}
	return view.Set.Protection.WarnsOfSideEffects(namespace)
}

func mayTakeServer(o *object.Object) bool {
	return graph.MayPrune(o) || slices.Contains([]string{"Namespace", "Service", "Deployment", "StatefulSet", "DaemonSet"}, o.Kind.Kind)
}

// goesInSameUninstall says whether Helm is about to delete a registration too. It deletes workloads and Services first.
func (h *handlers) goesInSameUninstall(ctx context.Context, target, registration *object.Object) bool {
	release, installed := helm.ReleaseOf(target)
	if other, _ := helm.ReleaseOf(registration); !installed || other != release {
		return false
	}
	history, _ := helm.ReadHistory(ctx, h.inv.API(), release.Namespace, release.Name)
	latest, _ := history.Latest()
	return latest.Status == helm.Uninstalling
}

func serverWarning(subject string, registration *object.Object, visible bool) string {
	name := "a " + registration.Kind.Kind
	if visible {
		name = registration.Kind.Kind + "/" + registration.Name
	}
	effect := "every request that it covers will be refused"
	if registration.Kind == graph.KindAPIService {
		effect = "no namespace can finish its deletion"
	}
	return fmt.Sprintf("%s leaves %s without its server, so %s until that is deleted too", subject, name, effect)
}

// volumeWarning gives a count alone, since the caller may have no right to see the claims.
func volumeWarning(subject string, destroyed int, partial bool) []string {
	if destroyed == 0 {
		return nil
	}
	amount := count(destroyed, "volume", "volumes")
	if partial {
		amount = "at least " + amount
	}
	return []string{fmt.Sprintf("%s also deletes claims, which destroys the data on %s with reclaim policy Delete; belay plan lists what goes", subject, amount)}
}
