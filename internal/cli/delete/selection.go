package delete

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policyfile"
)

// Selection is the live objects that a user has named.
type Selection struct {
	targets, kept []*kube.Object
	notes         []string
}

// SelectOne reads one object. That it doesn't exist is no error, so that a run can be repeated.
func SelectOne(ctx context.Context, c *kube.Reader, kind kube.Kind, namespace, name string) (Selection, error) {
	o, err := c.Get(ctx, kind, namespace, name)
	if kube.Absent(err) {
		return Selection{notes: []string{kube.Ref{Kind: kind.Kind, Namespace: namespace, Name: name}.String() + " doesn't exist"}}, nil
	}
	return Selection{targets: []*kube.Object{o}}, err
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
		case chosen && kind.Namespaced && ref.Namespace != namespace && o.Annotations[leftover.HelmReleaseNamespace] != namespace:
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
	}
	return s, nil
}
