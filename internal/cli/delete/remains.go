package delete

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Remnant is an object that the deletion leaves behind.
type Remnant struct {
	Object kube.Ref  `json:"object"`
	UID    types.UID `json:"uid"`
	Reason string    `json:"reason"`
}

// remnants forecasts what will be left: what the plan keeps, and what loses its purpose.
func remnants(ctx context.Context, c *kube.Reader, forecast *plan.Forecast) (left []Remnant) {
	goes := func(ref object.Ref) bool {
		t, _ := forecast.Deletion.Named(ref)
		return t != nil
	}
	add := func(ref object.Ref, uid types.UID, reason string) {
		if !goes(ref) && !slices.ContainsFunc(left, func(r Remnant) bool { return r.UID == uid }) {
			left = append(left, Remnant{kube.RefTo(ref), uid, reason})
		}
	}
	takes := func(kind schema.GroupKind) bool {
		return slices.ContainsFunc(forecast.Deletion.All(), func(t *graph.Taken) bool { return t.Kind == kind })
	}

	for _, step := range forecast.Steps {
		if step.Stays != nil {
			add(step.Stays.Ref, step.Stays.UID, step.Reason)
		}
	}
	if takes(object.KindNamespace) {
		for _, o := range forecast.World.Everything(ctx) {
			// A controller may copy Helm's annotations to what an object owns.
			release, installed := helm.ReleaseOf(o)
			if installed && len(o.OwnerReferences) == 0 && goes(object.NamespaceRef(release.Namespace)) {
				add(o.Ref, o.UID, fmt.Sprintf("Helm release %s installed it, and only that release's record goes with the namespace", release))
			}
		}
	}
	if takes(object.KindServiceAccount) {
		for _, kind := range []schema.GroupKind{object.KindClusterRoleBinding, object.KindRoleBinding} {
			for _, b := range listBindings(ctx, c, kind) {
				if i := slices.IndexFunc(b.accounts(), goes); i >= 0 {
					add(object.Ref{Kind: kind, Namespace: b.Metadata.Namespace, Name: b.Metadata.Name}, b.Metadata.UID,
						fmt.Sprintf("it gives its rights to any new %s", kube.RefTo(b.accounts()[i])))
				}
			}
		}
	}
	return left
}

type binding struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Subjects []rbacv1.Subject  `json:"subjects"`
}

func listBindings(ctx context.Context, c *kube.Reader, kind schema.GroupKind) []binding {
	served, _ := c.Kind(kind)
	bindings, err := kube.ListJSON[binding](ctx, c, served, "")
	if err != nil {
		c.Note(served.Resource(), err)
	}
	return bindings
}

func (b binding) accounts() (accounts []object.Ref) {
	for _, subject := range b.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			accounts = append(accounts, object.Ref{Kind: object.KindServiceAccount, Namespace: cmp.Or(subject.Namespace, b.Metadata.Namespace), Name: subject.Name})
		}
	}
	return accounts
}
