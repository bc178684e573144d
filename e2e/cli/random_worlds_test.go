package cli

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

var (
	worldsSeed  = flag.Uint64("worlds.seed", 1, "seed of the random worlds")
	worldsCount = flag.Int("worlds.count", 9, "number of random worlds")
)

func TestWhatGoesInARandomWorldIsWhatTheGraphSaid(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	children := []v1alpha1.Kind{harness.Secrets, harness.Widgets, {Kind: "Namespace"}, {Kind: "PersistentVolumeClaim"}}
	policies := []client.Object{e.Ownership(harness.Widgets, children...), e.Ownership(cluster.Gadget.PolicyKind(), children...)}
	worlds := make([]*randomWorld, *worldsCount)
	for i := range worlds {
		w := &randomWorld{Env: e, index: i, random: rand.New(rand.NewPCG(*worldsSeed, uint64(i))), kind: e.NewKind(fmt.Sprintf("World%dSource", i), false)}
		e.Install(w.kind)
		worlds[i] = w
		// The objects of a CRD that goes along with something else could go first by another way, which would change what becomes of their children.
		w.kindOwnsChildren = i%2 == 0
		if w.kindOwnsChildren {
			policies = append(policies, e.Ownership(w.kind.PolicyKind(), children...))
		}
	}
	e.Apply(policies...)
	for _, w := range worlds {
		w.build()
	}
	for _, w := range worlds {
		w.settle()
	}

	var going, staying []client.Object
	var reasons []string
	for _, w := range worlds {
		target := w.roots[w.index%len(w.roots)]
		plan := report[struct{ Steps []reasonedStep }](e, "plan", e.Mark(target))
		for _, obj := range w.objects {
			i := slices.IndexFunc(plan.Steps, func(s reasonedStep) bool { return s.Object.Name == obj.GetName() })
			if i >= 0 && plan.Steps[i].goes() {
				going, reasons = append(going, obj), append(reasons, plan.Steps[i].Reason)
			} else {
				staying = append(staying, obj)
			}
		}
		t.Logf("world %d, the delete of %s: %+v", w.index, e.Mark(target), plan.Steps)
		e.Delete(target)
	}

	e.Gone(going...)
	e.Stays(staying...)
	for _, obj := range slices.Concat(going, staying) {
		if volume, ok := obj.(*corev1.PersistentVolume); ok && slices.Contains(going, obj) {
			e.Expect(volume.Spec.HostPath.Path).NotTo(BeAnExistingFile())
		} else if ok {
			e.Expect(volume.Spec.HostPath.Path).To(BeADirectory())
		}
	}
	t.Logf("%d objects went and %d stayed", len(going), len(staying))
	for _, way := range []string{"its namespace", "its CRD", "its owner", "collects it", "its disk"} {
		e.Expect(reasons).To(ContainElement(ContainSubstring(way)), "the worlds are too few or too small")
	}
}

type reasonedStep struct {
	step
	Reason string
}

// randomWorld is objects that are chained at random, in namespaces and with a CRD of their own. No two have the same name.
type randomWorld struct {
	*harness.Env
	index            int
	random           *rand.Rand
	kind             cluster.CustomKind
	kindOwnsChildren bool

	// roots are the first objects, which most others are below.
	roots, objects []client.Object
	// owners has the Belay owners of each child.
	owners map[client.Object][]client.Object
}

func (w *randomWorld) build() {
	w.owners = map[client.Object][]client.Object{}
	gadget, definition := cluster.Gadget.New("", w.Name(fmt.Sprint("w", w.index))), w.kind.CRD()
	w.Create(gadget)
	w.Change(definition, func() {
		if !w.kindOwnsChildren {
			w.OwnedBy(definition, gadget)
		}
	})
	w.roots = []client.Object{definition, gadget, w.Namespace()}
	w.objects = slices.Clone(w.roots)
	for i := range 16 {
		w.add(fmt.Sprintf("w%d-o%d", w.index, i))
	}
	// An owner may also be younger than what it owns, which makes cycles.
	for _, obj := range w.pick(2, func(obj client.Object) bool { return obj.GetNamespace() != "" }) {
		owners := w.pick(1, func(owner client.Object) bool { return owner != obj && mayOwn(owner, obj) })
		w.Change(obj, func() { w.OwnedBy(obj, owners...) })
	}
}

func (w *randomWorld) add(name string) {
	namespace := w.pick(1, isNamespace)[0].GetName()
	choices := []client.Object{
		w.kind.New(namespace, name), w.kind.New(namespace, name), cluster.Widget.New(namespace, name), cluster.Gadget.New("", name),
		harness.Secret(namespace, name), cluster.HostPathClaim(namespace, name), cluster.HostPathClaim(namespace, name),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: w.Labels()}},
	}
	obj := choices[w.random.IntN(len(choices))]
	counts := []int{0, 1, 1, 1, 2}
	w.OwnedBy(obj, w.pick(counts[w.random.IntN(len(counts))], func(owner client.Object) bool { return mayOwn(owner, obj) })...)
	if kind := obj.GetObjectKind().GroupVersionKind(); kind != w.kind.GVK() && kind != cluster.Gadget.GVK() {
		w.mark(obj, w.pick(counts[w.random.IntN(len(counts))], func(owner client.Object) bool { return w.mayClaim(owner, obj) }))
	}
	w.Create(obj)
	w.objects = append(w.objects, obj)

	if claim, ok := obj.(*corev1.PersistentVolumeClaim); ok {
		volume := w.BoundVolume(claim)
		if w.random.IntN(4) == 0 {
			w.Change(volume, func() { volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
		}
		w.objects = append(w.objects, volume)
	}
}

func (w *randomWorld) mark(child client.Object, owners []client.Object) {
	if len(owners) == 0 {
		return
	}
	var marks []string
	for _, owner := range owners {
		marks = append(marks, w.Mark(owner))
	}
	w.owners[harness.Marked(child, strings.Join(marks, ","))] = owners
	if w.random.IntN(8) == 0 {
		harness.Annotated(child, v1alpha1.AnnotationKeep, "true")
	}
}

// settle waits until Belay has bound every child, and the garbage collector watches the world's kind.
// If a CRD goes before that, the collector never takes what its objects owned.
func (w *randomWorld) settle() {
	probe := w.kind.New(metav1.NamespaceDefault, "probe")
	w.Create(probe)
	w.Must(w.Client.Delete(w.Ctx, probe, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	w.Gone(probe)
	for child, owners := range w.owners {
		for _, owner := range owners {
			w.Bound(owner, child)
		}
	}
}

func (w *randomWorld) pick(count int, test func(client.Object) bool) (picked []client.Object) {
	for _, i := range w.random.Perm(len(w.objects)) {
		if len(picked) < count && test(w.objects[i]) {
			picked = append(picked, w.objects[i])
		}
	}
	return picked
}

func isNamespace(obj client.Object) bool {
	_, ok := obj.(*corev1.Namespace)
	return ok
}

// mayOwn leaves out references that the garbage collector takes for invalid.
func mayOwn(owner, obj client.Object) bool {
	return owner.GetNamespace() == "" || owner.GetNamespace() == obj.GetNamespace()
}

// mayClaim leaves out claims from outside a Namespace that is a child. Whether such a claim spares it depends on which owner goes first.
func (w *randomWorld) mayClaim(owner, child client.Object) bool {
	kind := owner.GetObjectKind().GroupVersionKind()
	isOwner := kind == cluster.Widget.GVK() || kind == cluster.Gadget.GVK() || kind == w.kind.GVK() && w.kindOwnsChildren
	inChildNamespace := slices.ContainsFunc(w.objects, func(obj client.Object) bool {
		return isNamespace(obj) && obj.GetName() == child.GetNamespace() && w.owners[obj] != nil
	})
	return isOwner && (!inChildNamespace || owner.GetNamespace() == child.GetNamespace())
}
