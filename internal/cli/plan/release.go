package plan

import (
	"context"
	"fmt"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/object"
)

// Release is a Helm release, as far as its uninstall goes.
type Release struct {
	// Namespace is the one that stores its records.
	Namespace, Name string
	// PreDeleteHooks run before Helm deletes anything, and may stop it.
	PreDeleteHooks []kube.Ref

	stored *helm.Release
}

// ReadRelease reads the revision that an uninstall would remove. It returns nil if none is installed.
func ReadRelease(ctx context.Context, c *kube.Reader, namespace, name string) (*Release, error) {
	history, err := helm.ReadHistory(ctx, c.API, namespace, name)
	latest, found := history.Latest()
	if err != nil || !found || latest.Status == helm.Uninstalled {
		return nil, err
	}
	stored, err := helm.Read(ctx, c.API, latest)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kube.RefTo(latest.Ref), err)
	}
	r := &Release{Namespace: namespace, Name: name, stored: stored}
	for _, hook := range stored.HooksAt(helm.PreDelete) {
		r.PreDeleteHooks = append(r.PreDeleteHooks, kube.Ref{Group: hook.Kind.Group, Kind: hook.Kind.Kind, Name: hook.Name})
	}
	return r, nil
}

// Objects reads what an uninstall would delete by name.
func (r *Release) Objects(ctx context.Context, c *kube.Reader) (objects []*kube.Object, _ error) {
	for _, ref := range r.stored.Deletes(c.Served()) {
		o, err := c.Find(ctx, kube.RefTo(ref))
		if kube.Absent(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s of Helm release %s: %w", kube.RefTo(ref), r.Name, err)
		}
		// Anyone who may write a Secret can write a record, so it counts only for objects that name the release in turn.
		if owner, _ := helm.ReleaseOf(&o.Object); owner == r.stored.Name {
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// ordered says whether a TeardownPolicy makes the uninstall wait for the release's dependents.
func (r *Release) ordered(w *world.World) bool {
	namespace := w.Cached(object.Mark{Ref: object.NamespaceRef(r.stored.Name.Namespace)})
	return namespace != nil && len(w.Set.Teardown.Uninstall(namespace, r.stored.UninstallBegan).Policies) > 0
}
