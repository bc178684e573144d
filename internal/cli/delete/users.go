package delete

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// usersOf picks the custom resources whose spec names a finalized one. Some finalizers only keep an object
// while it is in use, as a GatewayClass's does for its Gateways, and those clear only once the users have gone.
// It leaves out any that a finalized object names in turn, since that one's clean-up may read it.
func usersOf(ctx context.Context, c *kube.Reader, finalized, others []*policy.Object) []*policy.Object {
	// The group of a CRD always has a dot. A few built-in groups do too, which does no harm.
	builtIn := func(o *policy.Object) bool { return !strings.Contains(o.Kind.Group, ".") }
	finalized, others = slices.DeleteFunc(slices.Clone(finalized), builtIn), slices.DeleteFunc(slices.Clone(others), builtIn)
	if len(finalized) == 0 || len(others) == 0 {
		return nil
	}
	specs := readSpecs(ctx, c, slices.Concat(finalized, others))
	used, needed := map[types.NamespacedName]bool{}, map[string]bool{}
	for _, o := range finalized {
		spec, read := specs[o.UID]
		if !read {
			// It may need any of them.
			return nil
		}
		used[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}] = true
		eachString("", spec, func(_, text string) { needed[text] = true })
	}
	return slices.DeleteFunc(others, func(o *policy.Object) bool {
		uses := false
		eachString("", specs[o.UID], func(key, text string) {
			names := used[types.NamespacedName{Namespace: o.Namespace, Name: text}] || used[types.NamespacedName{Name: text}]
			uses = uses || names && (key == "name" || strings.HasSuffix(key, "Name") || strings.HasSuffix(key, "Ref"))
		})
		return !uses || needed[o.Name]
	})
}

// readSpecs lists each kind once in each namespace. A spec has any shape.
func readSpecs(ctx context.Context, c *kube.Reader, objects []*policy.Object) map[types.UID]any {
	type place struct {
		kind      schema.GroupKind
		namespace string
	}
	specs, listed := map[types.UID]any{}, map[place]bool{}
	for _, o := range objects {
		if listed[place{o.Kind, o.Namespace}] {
			continue
		}
		listed[place{o.Kind, o.Namespace}] = true
		kind, _ := c.Kind(o.Kind)
		items, err := kube.ListJSON[struct {
			Metadata struct{ UID types.UID }
			Spec     any
		}](ctx, c, kind, o.Namespace)
		if err != nil {
			c.Note(kind.Resource(), err)
		}
		for _, item := range items {
			specs[item.Metadata.UID] = item.Spec
		}
	}
	return specs
}

// eachString visits each string of a JSON value, with the key that it stands under.
func eachString(key string, value any, visit func(key, text string)) {
	switch value := value.(type) {
	case string:
		visit(key, value)
	case []any:
		for _, item := range value {
			eachString(key, item, visit)
		}
	case map[string]any:
		for key, item := range value {
			eachString(key, item, visit)
		}
	}
}
