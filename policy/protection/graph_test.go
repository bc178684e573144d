package protection

import (
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

func TestADeleteIsRefusedExactlyWhenItTakesSomethingProtected(t *testing.T) {
	const selector = "selector: {matchLabels: {" + v1alpha1.LabelProtect + ": 'true'}}"
	const spec = "{objects: [{kind: Secret, " + selector + "}, {kind: PersistentVolumeClaim, " + selector + "}, {kind: PersistentVolume, " + selector + "}, " +
		"{kind: Namespace, " + selector + "}, {group: example.com, kind: Database, " + selector + "}]}"
	protected := func(o *object.Object) bool { return o.Labels[v1alpha1.LabelProtect] == "true" }
	refused, passed := 0, 0
	for seed := range uint64(200) {
		g, random := NewWithT(t), rand.New(rand.NewPCG(seed, 2))
		w := world{gt.Random(random)}
		kinds := Compile(policyOf(t, spec)).NamedKinds()
		for _, o := range w.Objects {
			if slices.Contains(kinds, o.Kind) && random.IntN(5) == 0 {
				o.Labels[v1alpha1.LabelProtect] = "true"
			}
		}
		set := w.protect(t, spec)

		for _, target := range w.Objects {
			propagation := []metav1.DeletionPropagation{"", metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan}[random.IntN(3)]
			deletion := w.Graph().Delete(propagation, target)
			g.Expect(deletion.Explore(t.Context(), w)).To(Succeed())
			takesProtected := slices.ContainsFunc(deletion.All(), func(t *graph.Taken) bool { return protected(t.Object) })
			if volume, _ := w.Spec(target); target.Kind == object.KindVolume {
				takesProtected = takesProtected || protected(w.Cached(volume.Claim))
			}

			refusals, err := set.Check(Request{Object: target, Propagation: propagation, Now: gt.Now}, w)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(len(refusals) > 0).To(Equal(takesProtected), "seed %d, the delete of %s", seed, target.Ref)
			if !takesProtected {
				passed++
				continue
			}
			refused++
			// The API server must also ask Belay about that delete.
			g.Expect(set.Concerns(set.Policies[0])).To(ContainElement(And(HaveField("Kind", target.Kind), HaveField("Name", BeElementOf("", target.Name)))),
				"seed %d, the delete of %s", seed, target.Ref)
		}
	}
	NewWithT(t).Expect(min(refused, passed)).To(BeNumerically(">", 300))
}

func TestASetOfDeletesIsRefusedForWhatItTakesTogether(t *testing.T) {
	g, w := NewWithT(t), world{gt.New()}
	first, second := w.Add(gt.Topic, "shop/first"), w.Add(gt.Topic, "shop/second")
	w.Add(object.KindSecret, "shop/shared", gt.OwnedBy(first, second))
	set := w.protect(t, "{objects: [{kind: Secret}]}")

	g.Expect(set.Check(Request{Object: first}, w)).To(BeEmpty())
	g.Expect(set.Check(Request{Object: first, With: []*object.Object{second}}, w)).To(ConsistOf(HaveField("Target", BeElementOf(first, second))))
	first.Labels[v1alpha1.LabelAllowDelete], second.Labels[v1alpha1.LabelAllowDelete] = "true", "true"
	g.Expect(set.Check(Request{Object: first, With: []*object.Object{second}}, w)).To(BeEmpty())
}

func TestACRDIsNotInUseByObjectsThatAreDeletedBeforeIt(t *testing.T) {
	g, w := NewWithT(t), world{gt.New()}
	first, second := w.Add(gt.Topic, "shop/first"), w.Add(gt.Topic, "shop/second")
	set := w.protect(t, "{objects: [{group: apiextensions.k8s.io, kind: CustomResourceDefinition, onlyIfUsed: true}]}")

	g.Expect(set.Check(Request{Object: w.CRD(gt.Topic), With: []*object.Object{first, second}, Ordered: true}, w)).To(BeEmpty())
	g.Expect(set.Check(Request{Object: w.CRD(gt.Topic), With: []*object.Object{first}, Ordered: true}, w)).To(HaveLen(1))
	g.Expect(set.Check(Request{Object: w.CRD(gt.Topic), With: []*object.Object{first, second}}, w)).To(HaveLen(1))
}
