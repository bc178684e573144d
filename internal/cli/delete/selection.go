package delete

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policyfile"
	"belay.dev/belay/policy/object"
)

// Selection is the live objects that a user has named.
type Selection struct {
	targets, kept []*kube.Object
	// release is set if the targets are those of a Helm uninstall.
	release *plan.Release
	notes   []string
}

// Add reads one object. That it doesn't exist is no error, so that a run can be repeated.
func (s *Selection) Add(ctx context.Context, c *kube.Reader, kind kube.Kind, namespace, name string) error {
	o, err := c.Get(ctx, kind, namespace, name)
	switch {
	case kube.Absent(err):
		s.notes = append(s.notes, kube.Ref{Kind: kind.Kind, Namespace: namespace, Name: name}.String()+" doesn't exist")
		s.addUnfinished(ctx, c, kube.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name})
	case err != nil:
		return err
	case !slices.ContainsFunc(s.targets, func(other *kube.Object) bool { return other.UID == o.UID }):
		s.targets = append(s.targets, o)
	}
	return nil
}

// addUnfinished adds what is still being deleted below objects that have gone, so that a second run waits for it too.
func (s *Selection) addUnfinished(ctx context.Context, c *kube.Reader, gone ...kube.Ref) {
	namespace := gone[0].Namespace
	if slices.ContainsFunc(gone, func(ref kube.Ref) bool { return ref.Namespace != namespace }) {
		namespace = metav1.NamespaceAll
	}
	unfinished, _ := c.List(ctx, kube.Query{Namespace: namespace, Optional: true, Keep: func(o *kube.Object) bool {
		return o.Terminating() && slices.ContainsFunc(o.OwnerReferences, func(r metav1.OwnerReference) bool {
			kind := object.ReferenceKind(r)
			clusterScoped := kube.Ref{Group: kind.Group, Kind: kind.Kind, Name: r.Name}
			beside := clusterScoped
			beside.Namespace = o.Namespace
			return slices.Contains(gone, clusterScoped) || slices.Contains(gone, beside)
		})
	}})
	s.targets = append(s.targets, unfinished...)
}

// SelectLabelled reads the objects of some kinds that a label selector matches. The namespace is empty for all.
func SelectLabelled(ctx context.Context, c *kube.Reader, kinds []kube.Kind, namespace, selector string) (s Selection, _ error) {
	for _, kind := range kinds {
		query := kube.Query{Kinds: []kube.Kind{kind}, Labels: selector}
		if kind.Namespaced {
			query.Namespace = namespace
		}
		objects, failures := c.List(ctx, query)
		if len(failures) > 0 {
			return s, fmt.Errorf("listing %s: %w", kind.Resource(), failures[0].Err)
		}
		s.targets = append(s.targets, objects...)
	}
	return s, nil
}

// SelectRelease reads the objects of a Helm release. That it isn't installed is no error, so that a run can be repeated.
func SelectRelease(ctx context.Context, c *kube.Reader, namespace, name string) (Selection, error) {
	release, err := plan.ReadRelease(ctx, c, namespace, name)
	if err != nil {
		return Selection{}, err
	}
	if release == nil {
		return Selection{notes: []string{fmt.Sprintf("no Helm release %q is installed in namespace %q", name, namespace)}}, nil
	}
	if err := checkHooks(release); err != nil {
		return Selection{}, err
	}
	targets, err := release.Objects(ctx, c)
	return Selection{targets: targets, release: release}, err
}

// checkHooks fails for a release with a pre-delete hook. That may guard its data, and can't once the data has gone.
func checkHooks(release *plan.Release) error {
	if release == nil || len(release.PreDeleteHooks) == 0 {
		return nil
	}
	return fmt.Errorf("nothing was deleted, because Helm release %s/%s has the pre-delete hook %s, which must run before anything goes; use helm uninstall",
		release.Namespace, release.Name, display.Names(release.PreDeleteHooks, 3))
}

// checkReleases applies checkHooks to each release that installed one of the targets.
func (s *Selection) checkReleases(ctx context.Context, c *kube.Reader) error {
	checked := map[helm.Name]bool{}
	for _, o := range s.targets {
		name, installed := helm.ReleaseOf(&o.Object)
		if !installed || checked[name] {
			continue
		}
		checked[name] = true
		namespaces, err := helm.StorageNamespaces(ctx, c.API, c.Served(), &o.Object)
		for _, namespace := range namespaces {
			release, failed := plan.ReadRelease(ctx, c, namespace, name.Name)
			if stop := checkHooks(release); stop != nil {
				return stop
			}
			err = cmp.Or(err, failed)
		}
		if err != nil {
			c.Note("the hooks of Helm release "+name.String(), err)
		}
	}
	return nil
}

// Select reads the objects that manifests name. The namespace is the default for those that
// name none. If the user chose it, it is also a check on those that do, as in kubectl.
func Select(ctx context.Context, c *kube.Reader, manifests []policyfile.Manifest, namespace string, chosen bool) (Selection, error) {
	var (
		s       Selection
		missing []kube.Ref
		seen    = map[types.UID]bool{}
	)
	for _, m := range manifests {
		ref := kube.Ref{Group: m.Kind.Group, Kind: m.Kind.Kind, Name: m.Name}
		kind, served := c.Kind(m.Kind)
		if !served {
			if slices.ContainsFunc(c.Undiscovered(), func(gv schema.GroupVersion) bool { return gv.Group == m.Kind.Group }) {
				return s, fmt.Errorf("%s: the API of %s doesn't answer", m.Place, m.Kind)
			}
			// An earlier run may have deleted the CRD.
			if note := fmt.Sprintf("the cluster doesn't serve %s", m.Kind); !slices.Contains(s.notes, note) {
				s.notes = append(s.notes, note)
			}
			continue
		}
		if kind.Namespaced {
			ref.Namespace = cmp.Or(m.Namespace, namespace)
		}
		o, err := c.Get(ctx, kind, ref.Namespace, ref.Name)
		switch {
		case kube.Absent(err):
			missing = append(missing, ref)
		case err != nil:
			return s, fmt.Errorf("%s: %w", m.Place, err)
		// A Helm release may put objects in other namespaces than its own.
		case chosen && kind.Namespaced && ref.Namespace != namespace && o.Annotations[helm.AnnotationNamespace] != namespace:
			return s, fmt.Errorf("%s: %s is not in namespace %q; leave -n out to delete it", m.Place, ref, namespace)
		case seen[o.UID]:
		// A release's manifest lists what Helm's own uninstall would keep.
		case o.Kept():
			seen[o.UID], s.kept = true, append(s.kept, o)
		default:
			seen[o.UID], s.targets = true, append(s.targets, o)
		}
	}
	if len(missing) > 0 {
		s.notes = append(s.notes, "not found: "+display.Names(missing, 5))
		s.addUnfinished(ctx, c, missing...)
	}
	return s, s.checkReleases(ctx, c)
}
