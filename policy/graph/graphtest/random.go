package graphtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Random returns a world in which owners, namespaces, CRDs, claims and volumes are chained in any order.
func Random(random *rand.Rand) *World {
	const children = "children: {kinds: [{kind: Secret}, {kind: Namespace}, {kind: PersistentVolumeClaim}, {group: example.com, kind: Database}]}"
	w := New(
		"{owner: {group: example.com, kind: Database, namespaceSelector: {}}, "+children+"}",
		"{owner: {group: example.com, kind: Tenant}, "+children+"}")
	w.Namespace("home")
	pick := func(count int, kinds ...schema.GroupKind) (picked []*object.Object) {
		from := w.where(func(o *object.Object) bool { return len(kinds) == 0 || slices.Contains(kinds, o.Kind) })
		for _, i := range random.Perm(len(from))[:min(count, len(from))] {
			picked = append(picked, from[i])
		}
		return picked
	}
	kinds := []schema.GroupKind{object.KindNamespace, object.KindSecret, object.KindConfigMap, object.KindClaim, Database, Topic, Tenant}
	for i := range 4 + random.IntN(16) {
		kind, name := kinds[random.IntN(len(kinds))], fmt.Sprint("o", i)
		if w.Kinds[kind].Namespaced {
			name = pick(1, object.KindNamespace)[0].Name + "/" + name
		}
		edits := []Edit{OwnedBy(pick(random.IntN(3))...)}
		if owners := pick(random.IntN(3), Database, Tenant); len(owners) > 0 {
			edits = append(edits, ChildOf(owners...))
		}
		if random.IntN(10) == 0 {
			edits = append(edits, Annotated(v1alpha1.AnnotationKeep, "true"))
		}
		if o := w.Add(kind, name, edits...); kind == object.KindClaim {
			w.Volume(o, []string{"Delete", "Delete", "Retain"}[random.IntN(3)])
		}
	}
	return w
}
