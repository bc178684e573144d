package policy_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"belay.dev/belay/policy/matchconditions"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// worldIndex is the ownership.Index of a world.
type worldIndex struct{ w *world }

func (i worldIndex) all(test func(*object.Object) bool) (found []*object.Object) {
	for _, o := range i.w.objects {
		if test(o) {
			found = append(found, o)
		}
	}
	return found
}

func (i worldIndex) Children(owner *object.Object) []*object.Object {
	return i.all(func(o *object.Object) bool {
		return slices.ContainsFunc(i.w.set.Ownership.Marks(o), func(m object.Mark) bool { return m.Ref == owner.Ref || m.UID == owner.UID })
	})
}

func (i worldIndex) InNamespace(name string, kind schema.GroupKind) []*object.Object {
	return i.all(func(o *object.Object) bool { return o.Namespace == name && o.Kind == kind })
}

func (i worldIndex) Select(kind schema.GroupKind, test func(*object.Object) bool) ([]*object.Object, error) {
	return i.all(func(o *object.Object) bool { return o.Kind == kind && test(o) }), i.Problem(kind)
}

func (i worldIndex) Problem(kind schema.GroupKind) error {
	if i.w.failing[kind] {
		return errDown
	}
	return nil
}

// guarded names what the guard refuses of an update, for a user who may delete nothing.
func (w *world) guarded(old, updated *object.Object) string {
	if changed := w.set.Ownership.Guard(old, updated, w); changed != "" {
		return changed
	}
	for _, change := range w.set.Ownership.GuardOthers(old, updated, w, worldIndex{w}, w.now) {
		return change.What
	}
	return ""
}

func TestTheGuardCoversTheKeysThatAnExpressionNames(t *testing.T) {
	for expression, want := range map[string]string{
		`child.metadata.labels.tier == 'x'`:                                       "label tier",
		`has(child.metadata.labels) && 'tier' in child.metadata.labels`:           "label tier",
		`child.metadata.?labels.orValue({})[?'tier'].hasValue()`:                  "label tier",
		`[child.metadata.annotations, child.metadata.labels].all(m, 'tier' in m)`: "annotation tier",
		`[child].all(i, o, has(o.metadata.labels.tier))`:                          "label tier",
		`(true ? child : owner).metadata.annotations.tier == 'x'`:                 "annotation tier",
		`has(child.metadata.ownerReferences)`:                                     "ownerReferences",
		`has(child.data) && child.metadata.name == 'x' && child != null`:          "",
	} {
		for _, field := range []string{"keepWhile", "keepIf"} {
			s := newScene(t, fmt.Sprintf("%s: %q", field, expression))
			child := s.child("Widget/a")
			s.Expect(s.guarded(child, edited(child, labelled("tier", "x"), annotated("tier", "x"), referring(s.b)))).To(Equal(want), expression)
			s.Expect(s.guarded(child, edited(child, labelled("colour", "x"), annotated("colour", "x")))).To(BeEmpty(), expression)
			_, computed := s.set.GuardedKinds()
			s.Expect(computed).To(BeEmpty(), expression)
		}
	}
}

func TestComputedKeysAreGuardedOnlyWhereTheResultChanges(t *testing.T) {
	s := newScene(t, `keepWhile: "owner.metadata.labels.wants in namespaceObject.metadata.labels && child.metadata.labels.all(k, k != 'stale')"`)
	s.change(s.a, labelled("wants", "tier"))
	child, shop := s.child("Widget/a"), s.objects[object.Ref{Kind: object.KindNamespace, Name: "shop"}]
	s.Expect(s.guarded(shop, edited(shop, without("tier")))).To(Equal("label tier"))
	s.Expect(s.guarded(child, edited(child, labelled("stale", "")))).To(Equal("label stale"))
	for _, o := range []*object.Object{shop, child} {
		s.Expect(s.guarded(o, edited(o, labelled("tier", "test"), annotated("note", "x")))).To(BeEmpty())
		s.Expect(compileCondition(t, matchconditions.Guard(s.set.Ownership.Guarded())).matches(t, o, edited(o, without("tier"), labelled("stale", "")))).
			To(BeFalse(), "the entry that fails closed must not see every label")
	}
}

func TestAKindThatCannotBeReadTakesARightOnlyWhereItsChildrenCouldBe(t *testing.T) {
	for spec, wantOfOwner := range map[string]string{"": "shop", "owner: {namespaceSelector: {}}, ": ""} {
		s := newScene(t, spec+`keepWhile: "'a' in owner.metadata.labels && 'a' in namespaceObject.metadata.labels"`)
		s.failing[secret] = true
		rightsFor := func(o *object.Object) []ownership.GuardedChange {
			return s.set.Ownership.GuardOthers(o, edited(o, labelled("a", "x")), s, worldIndex{s.world}, s.now)
		}
		secretsIn := func(namespace string) OmegaMatcher {
			return ConsistOf(HaveField("Children", ConsistOf(object.Ref{Kind: secret, Namespace: namespace})))
		}
		s.Expect(rightsFor(s.objects[object.NamespaceRef("shop")])).To(secretsIn("shop"), spec)
		s.Expect(rightsFor(s.a)).To(secretsIn(wantOfOwner), spec)
	}
}

func TestTheGuardOnAnOwner(t *testing.T) {
	s := newScene(t, `owner: {selector: {matchLabels: {team: x}}}, timeout: 10m,
	  keepWhile: "!has(owner.metadata.labels.retired)", keepIf: "has(owner.metadata.annotations.retain)"`)
	owner, childless := s.change(s.a, labelled("team", "x"), finalized("example.com/operator")), s.change(s.b, labelled("team", "x"))
	s.child("Widget/a")
	going := edited(owner, func(o *object.Object) { o.Deleted = s.now })
	overdue := edited(owner, func(o *object.Object) { o.Deleted = s.now.Add(-11 * time.Minute) })
	recorded := annotated(v1alpha1.AnnotationOrphaning, string(owner.UID))
	started := annotated(v1alpha1.AnnotationCascadeStarted, string(owner.UID)+" 2001-01-01T00:00:00Z")
	condition := compileCondition(t, matchconditions.Guard(s.set.Ownership.Guarded()))
	for name, c := range map[string]struct {
		old   *object.Object
		edits []edit
		want  string
	}{
		"leaving the selector":             {owner, []edit{without("team")}, "label team"},
		"entering it":                      {edited(owner, without("team")), []edit{labelled("team", "x")}, "label team"},
		"what keepWhile reads":             {owner, []edit{labelled("retired", "")}, "label retired"},
		"what keepIf reads":                {going, []edit{annotated("retain", "")}, "annotation retain"},
		"a forged orphaning":               {going, []edit{recorded}, "annotation belay.dev/orphaning"},
		"an erased orphaning":              {edited(going, recorded), []edit{without(v1alpha1.AnnotationOrphaning)}, "annotation belay.dev/orphaning"},
		"an orphaning before any child":    {childless, []edit{annotated(v1alpha1.AnnotationOrphaning, string(childless.UID))}, "annotation belay.dev/orphaning"},
		"the orphan finalizer":             {owner, []edit{finalized("orphan")}, "finalizer orphan"},
		"a forged clock":                   {going, []edit{started}, "annotation belay.dev/cascade-started"},
		"a finalizer's removal with a key": {going, []edit{without("team"), finalized()}, "label team"},
		"a key alone, after the timeout":   {overdue, []edit{without("team")}, "label team"},

		"a finalizer's removal with a key, after the timeout": {overdue, []edit{without("team"), finalized()}, ""},
		"a finalizer's removal":                               {going, []edit{finalized()}, ""},
		"keepWhile's key, once it no longer counts":           {going, []edit{labelled("retired", "")}, ""},
		"a true orphaning":                                    {edited(going, finalized("orphan", "x")), []edit{recorded, finalized("x")}, ""},
		"a copy of another's orphaning":                       {owner, []edit{annotated(v1alpha1.AnnotationOrphaning, "another")}, ""},
		"a dropped clock":                                     {edited(going, started), []edit{without(v1alpha1.AnnotationCascadeStarted)}, ""},
		"an owner without children":                           {childless, []edit{without("team")}, ""},
		"another label":                                       {owner, []edit{labelled("colour", "red")}, ""},
	} {
		updated := edited(c.old, c.edits...)
		s.Expect(s.guarded(c.old, updated)).To(Equal(c.want), name)
		if c.want != "" {
			s.Expect(condition.matches(t, c.old, updated)).To(BeTrue(), name)
		}
	}
	for _, unrelated := range []edit{labelled("colour", "red"), annotated("note", "x"), finalized(), annotated(v1alpha1.AnnotationOrphaning, "another")} {
		s.Expect(condition.matches(t, owner, edited(owner, unrelated))).To(BeFalse())
		s.Expect(condition.matches(t, going, edited(going, unrelated))).To(BeFalse())
	}

	s.failing[secret] = true
	s.Expect(s.guarded(childless, edited(childless, without("team")))).To(Equal("label team"), "its children may be among those that can't be read")
}

func TestAMarkOutsideTheSelectedNamespacesIsGuardedUnlessTheirNamesRuleItOut(t *testing.T) {
	for selector, want := range map[string]string{"tier: prod": "annotation belay.dev/owner", "kubernetes.io/metadata.name: shop": "", "": ""} {
		s := newScene(t, "children: {namespaceSelector: {matchLabels: {"+selector+"}}}")
		plain := s.add(secret, "depot/plain")
		s.Expect(s.set.Ownership.GuardUnselected(plain, edited(plain, ofA), s)).To(Equal(want), selector)
	}
}

func TestATerminatingChildIsNotGuarded(t *testing.T) {
	s := newScene(t, "")
	child := s.terminate(s.child("Widget/a"))
	stripped := edited(child, without(markKey), finalized())
	s.Expect(s.guarded(child, stripped)).To(BeEmpty())
	s.Expect(compileCondition(t, matchconditions.Guard(s.set.Ownership.Guarded())).matches(t, child, stripped)).To(BeFalse())
}

func TestNoUnguardedKeyChangesWhatBecomesOfAChild(t *testing.T) {
	t.Parallel()
	for _, specs := range [][]string{
		{`children: {selector: {matchLabels: {a: x}}, namespaceSelector: {matchLabels: {b: x}}}, owner: {selector: {matchLabels: {c: x}}, namespaceSelector: {matchLabels: {a: x}}}`},
		{`children: {match: "'a' in child.metadata.annotations"}, keepWhile: "'b' in owner.metadata.labels && 'c' in namespaceObject.metadata.annotations"`},
		{`keepIf: "!('a' in owner.metadata.annotations) || related == null || !('b' in related.metadata.labels)", related: {kind: ConfigMap, name: {label: c}}`},
		{`keepWhile: "size(owner.metadata.labels) + size(namespaceObject.metadata.labels) > 6", keepIf: "child.metadata.labels.exists(k, child.metadata.labels[k] == 'y')"`},
		{"", `mode: Audit, owner: {kind: ConfigMap, from: {name: {label: a}}}`},
	} {
		set := newWorld(specs...).set
		NewWithT(t).Expect(set.Ownership.Policies).To(HaveEach(HaveField("Errors", BeEmpty())))
		named, computed := compileCondition(t, matchconditions.Guard(set.Ownership.Guarded())), compileCondition(t, matchconditions.ComputedGuard(set.Ownership.Guarded()))
		rapid.Check(t, func(t *rapid.T) {
			w := newWorld()
			w.set = set
			var every []edit
			for _, key := range []string{"a", "b", "c"} {
				every = append(every, labelled(key, "x"), annotated(key, "x"))
			}
			ns := w.change(w.objects[object.Ref{Kind: object.KindNamespace, Name: "shop"}], every...)
			owner, related := w.add(widget, "a", every...), w.add(configMap, "x", every...)
			child := w.create(secret, "child", append(every, ofA)...)
			fate := func() string {
				living, _ := w.decide(child, owner.UID)
				stored := w.live(owner)
				w.terminate(owner)
				going, _ := w.decide(child)
				w.objects[owner.Ref] = stored
				return fmt.Sprint(living.Action, going.Action)
			}
			for range 4 {
				old := w.live(rapid.SampledFrom([]*object.Object{ns, owner, related, child}).Draw(t, "object"))
				key, value := rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "key"), rapid.SampledFrom([]string{"x", "y"}).Draw(t, "value")
				updated := edited(old, rapid.SampledFrom([]edit{without(key), labelled(key, value), annotated(key, value)}).Draw(t, "edit"))
				if refusal := w.guarded(old, updated); refusal != "" {
					if !named.matches(t, old, updated) && !computed.matches(t, old, updated) {
						t.Fatalf("no condition sends the change to %s of %s to the guard", refusal, old.Ref)
					}
					continue
				}
				before := fate()
				w.store(updated)
				if after := fate(); after != before {
					t.Fatalf("an unguarded change to %s of %s turned %s into %s", key, old.Ref, before, after)
				}
			}
		})
	}
}
