package protection

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// recording is a world in which some overrides are on record.
type recording struct {
	world
	owners []types.UID
}

func (r recording) Overridden(owner types.UID) (bool, error) {
	return slices.Contains(r.owners, owner), nil
}

func TestWhenTheCollectorIsRefused(t *testing.T) {
	const (
		always = "{objects: [{kind: Secret}]}"
		needed = "{objects: [{kind: Secret}], neededBy: {kinds: [{group: example.com, kind: Database}]}}"
	)
	foreground := func(since time.Duration, finalizers ...string) func(*recording, *object.Object) {
		return func(_ *recording, owner *object.Object) {
			owner.Deleted, owner.Finalizers = gt.Now.Add(-since), append(finalizers, metav1.FinalizerDeleteDependents)
		}
	}
	gone := func(w *recording, owner *object.Object) { w.remove(owner) }
	for name, test := range map[string]struct {
		spec             string
		owner            func(*recording, *object.Object)
		refused, timeout bool
	}{
		"the owner has gone":                  {always, gone, true, false},
		"the owner went by an override":       {always, func(w *recording, o *object.Object) { gone(w, o); w.owners = []types.UID{o.UID} }, false, false},
		"the owner waits, with no override":   {always, foreground(2 * time.Hour), true, false},
		"the owner waits, and is overridden":  {always, func(w *recording, o *object.Object) { foreground(0)(w, o); lift(o) }, false, false},
		"the owner's finalizer needs it":      {needed, foreground(time.Minute, "example.com/backup"), true, true},
		"the owner's finalizer has finished":  {needed, foreground(time.Minute), false, false},
		"the owner's finalizer took too long": {needed, foreground(2*time.Hour, "example.com/backup"), false, false},
		"nothing needs it any more":           {needed, gone, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), &recording{world: world{gt.New()}}
			owner := w.Add(gt.Database, "shop/orders")
			secret := w.Add(object.KindSecret, "shop/password", gt.OwnedBy(owner))
			set := w.protect(t, test.spec)
			test.owner(w, owner)

			refusals, err := set.Check(Request{Object: secret, Caller: Sweeper, Now: gt.Now}, w)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(len(refusals) > 0).To(Equal(test.refused))
			g.Expect(slices.ContainsFunc(refusals, func(r Refusal) bool { return !r.Until.IsZero() })).To(Equal(test.timeout))
		})
	}
}

func lift(o *object.Object) { o.Labels[v1alpha1.LabelAllowDelete] = "true" }

func TestADependentThatOwnsWhatItNeedsMayBeDeletedInTheForeground(t *testing.T) {
	g, w := NewWithT(t), world{gt.New()}
	owner := w.Add(gt.Database, "shop/orders", gt.Finalized("example.com/backup"))
	secret := w.Add(object.KindSecret, "shop/password", gt.OwnedBy(owner))
	set := w.protect(t, "{objects: [{kind: Secret}], neededBy: {kinds: [{group: example.com, kind: Database}]}}")
	g.Expect(set.Check(Request{Object: owner, Propagation: metav1.DeletePropagationForeground, Now: gt.Now}, w)).To(BeEmpty())

	w.Add(gt.Database, "shop/below", gt.OwnedBy(secret))
	g.Expect(set.Check(Request{Object: owner, Now: gt.Now}, w)).To(HaveLen(1), "a dependent that goes only after what it needs")
}

// The collector is played step by step, after a first delete that Belay was either not asked about or told to let pass.
func TestTheCollectorTakesAProtectedObjectExactlyWhenItsOwnersDeleteWasOverridden(t *testing.T) {
	const spec = "{objects: [{kind: Secret, selector: {matchLabels: {a: b}}}, {kind: PersistentVolumeClaim, selector: {matchLabels: {a: b}}}]}"
	protected := func(o *object.Object) bool { return o.Labels["a"] == "b" }
	checked := 0
	for seed := range uint64(1000) {
		g, random := NewWithT(t), rand.New(rand.NewPCG(seed, 3))
		w := &recording{world: world{gt.Random(random)}}
		for _, o := range w.Objects {
			if (o.Kind == object.KindSecret || o.Kind == object.KindClaim) && random.IntN(2) == 0 {
				o.Labels["a"] = "b"
			}
		}
		set, target, overridden := w.protect(t, spec), w.Objects[random.IntN(len(w.Objects))], seed%2 == 0
		deletion := w.Graph().Delete("", target)
		g.Expect(deletion.Explore(t.Context(), w)).To(Succeed())
		if overridden {
			lift(target)
			override, err := set.CheckOverride(Request{Object: target, Now: gt.Now}, w)
			g.Expect(err).NotTo(HaveOccurred())
			w.owners = override.Owners
		}
		w.remove(target)

		gone := map[*graph.Taken]bool{deletion.All()[0]: true}
		for _, next := range deletion.All()[1:] {
			if next.Relation != graph.NativeOwner || !gone[next.Cause] || object.IsContainer(next.Kind) {
				continue
			}
			refusals, err := set.Check(Request{Object: next.Object, Caller: Sweeper, Now: gt.Now}, w)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(len(refusals) > 0).To(Equal(protected(next.Object) && !overridden), "seed %d, %s", seed, next.Ref)
			if protected(next.Object) {
				checked++
			}
			if len(refusals) == 0 {
				gone[next] = true
				w.remove(next.Object)
			}
		}
	}
	NewWithT(t).Expect(checked).To(BeNumerically(">", 20))
}
