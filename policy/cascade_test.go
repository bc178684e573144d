package policy_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

const manyKinds = `owner: {namespaceSelector: {}}, children: {kinds: [{kind: Secret}, {kind: Namespace}, {kind: ServiceAccount},
  {group: example.com, kind: Widget}, {group: apiextensions.k8s.io, kind: CustomResourceDefinition}]}`

var ofA = marked("Widget/shop/a")

// indexedWorld is a world that can also list an owner's children, as the service's can. It counts the owners that are looked up.
type indexedWorld struct {
	*world
	worldIndex
	lookups *int
}

func (w indexedWorld) Cached(m object.Mark) *object.Object {
	*w.lookups++
	return w.world.Cached(m)
}

func (w *world) cascade(owner *object.Object) ownership.Cascade {
	return w.set.Cascade(owner, slices.Collect(maps.Values(w.objects)), indexedWorld{w, worldIndex{w}, new(int)}, w.now)
}

func names(steps []ownership.Step) []string {
	var out []string
	for _, step := range steps {
		out = append(out, step.Child.Name)
	}
	return out
}

func TestCascadeGoesInWaves(t *testing.T) {
	s := newScene(t, manyKinds+", timeout: 10m")
	access, space, plain := s.create(account, "access", ofA), s.create(object.KindNamespace, "space", ofA), s.create(secret, "plain", ofA)
	inside, shared := s.create(secret, "space/inside", ofA), s.create(secret, "shared", marked("Widget/a, Widget/b"))
	owner := s.terminate(s.a)
	c := s.cascade(owner)
	s.Expect(names(c.Now)).To(ConsistOf("plain", "shared"))
	s.Expect(names(c.Later)).To(Equal([]string{"space", "access"}))
	s.Expect(names(c.Awaited)).To(ConsistOf("inside"))
	s.Expect(c.Deadline).To(BeZero())

	s.stays(shared, "a:ended b:bound")
	s.now = s.now.Add(time.Minute)
	s.terminate(plain, finalized("example.com/slow"))
	c = s.cascade(owner)
	s.Expect(c.Now).To(BeEmpty())
	s.Expect(c.Deadline).To(Equal(epoch.Add(11 * time.Minute)))

	s.remove(plain)
	s.Expect(names(s.cascade(owner).Now)).To(ConsistOf("space"))
	s.terminate(space)
	s.Expect(s.cascade(owner).Now).To(BeEmpty())
	s.remove(inside)
	s.remove(space)
	s.Expect(names(s.cascade(owner).Now)).To(ConsistOf("access"))
	s.remove(access)
	s.Expect(s.cascade(owner).Done()).To(BeTrue())
}

func TestCascadeKeepsAccessWhileAnEarlierChildIsUndecided(t *testing.T) {
	s := newScene(t, manyKinds, "owner: {group: example.com, kind: Gadget}")
	other := s.add(gadget, "g")
	child := s.child("Widget/a, Gadget/g")
	s.create(account, "access", ofA)
	s.remove(other)
	s.stays(child, "a:bound g:ended")
	s.failing[gadget] = true
	c := s.cascade(s.terminate(s.a))
	s.Expect(c.Err).To(MatchError(errDown))
	s.Expect(names(c.Undecided)).To(ConsistOf("child"))
	s.Expect(c.Now).To(BeEmpty())
}

func TestNoClockRunsOnAHold(t *testing.T) {
	s := newScene(t, "childFinalizer: Hold, deleteChildren: Immediately")
	s.terminate(s.child("Widget/a"))
	c := s.cascade(s.terminate(s.a, finalized("example.com/operator")))
	s.Expect(c.Awaited).To(HaveLen(1))
	s.Expect(c.Deadline).To(BeZero())
}

func TestCyclesFinish(t *testing.T) {
	t.Run("two owners of each other", func(t *testing.T) {
		s := newScene(t, manyKinds)
		s.update(s.a, marked("Widget/b"))
		s.update(s.b, ofA)
		a := s.terminate(s.a, finalized(v1alpha1.FinalizerCascade))
		s.Expect(names(s.cascade(a).Now)).To(ConsistOf("b"))
		s.Expect(s.cascade(s.terminate(s.b, finalized(v1alpha1.FinalizerCascade))).Done()).To(BeTrue())
	})
	t.Run("a ring", func(t *testing.T) {
		s := newScene(t, manyKinds)
		links := s.deletedChain(5)
		s.Expect(s.cascade(links[2]).Done()).To(BeFalse())
		links[0].Labels = map[string]string{v1alpha1.LabelOwnerPrefix + string(links[4].UID): "true"}
		links[0].Annotations = map[string]string{v1alpha1.AnnotationOwner: "Widget/link4"}
		s.Expect(s.cascade(links[2]).Done()).To(BeTrue())
	})
	t.Run("an owner in its own child namespace", func(t *testing.T) {
		s := newScene(t, manyKinds)
		shop := s.update(draft(object.KindNamespace, "shop"), ofA)
		a := s.terminate(s.a)
		s.Expect(names(s.cascade(a).Now)).To(ConsistOf("shop"))
		s.terminate(shop)
		s.Expect(s.cascade(a).Done()).To(BeTrue())
	})
	t.Run("an owner of its own CRD", func(t *testing.T) {
		s := newScene(t, manyKinds)
		definition := s.update(draft(object.KindDefinition, "widgets.example.com"), ofA)
		a := s.terminate(s.a)
		s.Expect(names(s.cascade(a).Now)).To(ConsistOf(definition.Name))
		s.now = s.now.Add(time.Second)
		s.terminate(definition)
		s.Expect(s.cascade(a).Done()).To(BeTrue())
	})
}

// deletedChain makes Widgets that each own the next, and begins the deletion of all.
func (w *world) deletedChain(length int) []*object.Object {
	links := []*object.Object{w.add(widget, "shop/link0")}
	for i := 1; i < length; i++ {
		links = append(links, w.create(widget, fmt.Sprint("shop/link", i), marked(fmt.Sprint("Widget/link", i-1))))
	}
	for i := range links {
		links[i] = w.terminate(links[i], finalized(v1alpha1.FinalizerCascade))
	}
	return links
}

func TestPlanningTheEndOfAChainCostsTheSameAtAnyLength(t *testing.T) {
	lookups := func(length int) (count int) {
		s := newScene(t, manyKinds)
		links := s.deletedChain(length)
		plan := s.set.Cascade(links[length-2], links[length-1:], indexedWorld{s.world, worldIndex{s.world}, &count}, s.now)
		s.Expect(plan.Awaited).To(HaveLen(1))
		return count
	}
	NewWithT(t).Expect(lookups(50)).To(Equal(lookups(5)))
}

func TestNamespaceStaysForWhatMustStayInside(t *testing.T) {
	for name, c := range map[string]struct {
		inside []edit
		stays  bool
	}{
		"no child":                {[]edit{annotated(keepKey, "true")}, false},
		"a child of its owner":    {[]edit{ofA}, false},
		"a child of one inside":   {[]edit{marked("Widget/local")}, false},
		"a kept child":            {[]edit{ofA, annotated(keepKey, "true")}, true},
		"another owner's child":   {[]edit{marked("Widget/shop/b")}, true},
		"a pending child":         {[]edit{marked("Widget/shop/late")}, true},
		"a child that is unclear": {[]edit{marked("?")}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, manyKinds)
			space := s.create(object.KindNamespace, "space", ofA)
			s.add(widget, "space/local")
			s.create(secret, "space/inside", c.inside...)
			s.terminate(s.a)
			s.failing[secret] = true
			s.waits(space)
			clear(s.failing)
			if c.stays {
				s.Expect(s.stays(space, "a:ended").Reason).To(HavePrefix("deleting it would take Secret/space/inside, but "))
			} else {
				s.goes(space)
			}
		})
	}
}
