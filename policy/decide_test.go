package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// scene is a world with the Widgets a and b, and assertions.
type scene struct {
	*world
	*WithT
	a, b *object.Object
}

func newScene(t *testing.T, specs ...string) *scene {
	w := newWorld(specs...)
	return &scene{w, NewWithT(t), w.add(widget, "a"), w.add(widget, "b")}
}

func (s *scene) child(mark string, edits ...edit) *object.Object {
	return s.create(secret, "child", append(edits, marked(mark))...)
}

// stays carries out a decision that must leave the child with these claims, and need no second write.
func (s *scene) stays(child *object.Object, want string, prune ...types.UID) ownership.Decision {
	d, err := s.decide(child, prune...)
	s.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	s.ExpectWithOffset(1, d.Action).To(Equal(ownership.Stay), d.Reason)
	if ownership.CarriesCopy(d.Want) {
		// The binding is still its source's, so only the decision has the copy's own claims.
		s.ExpectWithOffset(1, summary(d.Claims)).To(Equal(want))
	} else {
		s.ExpectWithOffset(1, claims(d.Want)).To(Equal(want))
	}
	stored := s.store(d.Want)
	again, _ := s.decide(child)
	s.ExpectWithOffset(1, metadata(again.Want)).To(Equal(metadata(stored)), "a second decision")
	admitted, _ := s.set.Ownership.Admit(stored, stored, s)
	s.ExpectWithOffset(1, metadata(admitted)).To(Equal(metadata(stored)), "the webhook")
	return d
}

func (s *scene) goes(child *object.Object, prune ...types.UID) ownership.Decision {
	d, err := s.decide(child, prune...)
	s.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	s.ExpectWithOffset(1, d.Action).To(Equal(ownership.Delete), d.Reason)
	return d
}

// waits expects an error, and a decision that touches nothing.
func (s *scene) waits(child *object.Object) {
	d, err := s.decide(child)
	s.ExpectWithOffset(1, err).To(MatchError(errDown))
	s.ExpectWithOffset(1, d.Action).To(Equal(ownership.Stay))
	s.ExpectWithOffset(1, d.Changed).To(BeFalse())
}

func (s *scene) asked(child *object.Object) ownership.Action {
	d, _ := s.set.Ownership.Decide(s.live(child), s, ownership.Circumstances{Now: s.now, Asked: true})
	return d.Action
}

func TestChildGoesWithItsLastOwner(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a, Widget/b")
	s.terminate(s.a)
	d := s.stays(child, "a:ended b:bound")
	s.Expect(d.Spared).To(BeTrue())
	s.Expect(d.Reason).To(Equal("Widget.example.com/shop/b still claims it"))
	s.Expect(d.Want.Labels).NotTo(HaveKey(v1alpha1.LabelOwnerPrefix + string(s.a.UID)))
	s.remove(s.b)
	d = s.goes(child)
	s.Expect(d.Reason).To(Equal("its owner Widget.example.com/shop/b is deleted"))
	s.Expect(d.DeletedOwners).To(ConsistOf(s.b.UID))
	s.Expect(d.Pruned).To(BeFalse())
	s.Expect(d.Want.Finalizers).To(BeEmpty())
}

func TestWhatKeepsAChild(t *testing.T) {
	for name, c := range map[string]struct {
		second string
		edit   edit
		reason string
	}{
		"keep":                  {"", annotated(keepKey, " True "), "annotated to be kept"},
		"Helm's keep":           {"", annotated(v1alpha1.AnnotationHelmPolicy, "keep"), "annotated to be kept"},
		"a pending claim":       {"", annotated(markKey+".x", "Widget/absent"), "is pending"},
		"an uncovered kind":     {"", annotated(markKey+".x", "Pod/x"), "no policy covers"},
		"an uncovered place":    {"", annotated(markKey+".x", "Widget/depot/x"), "no policy covers"},
		"an unreadable mark":    {"", annotated(markKey+".x", "what?"), "can't read"},
		"a claim in Audit mode": {"mode: Audit, owner: {from: {name: {label: parent}}}", labelled("parent", "b"), "Audit mode"},
		"a match that fails":    {"children: {match: child.spec.x}", labelled("x", "y"), "spec.children.match failed"},
		"an invalid policy":     {"keepWhile: '('", labelled("x", "y"), "policy p1 is invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "")
			child := s.child("Widget/a")
			s.policies("", c.second)
			s.update(child, c.edit)
			s.terminate(s.a)
			d, err := s.decide(child)
			s.Expect(err).NotTo(HaveOccurred())
			s.Expect(d.Action).To(Equal(ownership.Stay))
			s.Expect(d.Reason).To(ContainSubstring(c.reason))
			s.Expect(claims(d.Want)).To(HavePrefix("a:ended"), "the owner is let go")
		})
	}
}

func TestProtectedObjectsAreNeverDeleted(t *testing.T) {
	s := newScene(t, "children: {kinds: [{kind: Secret}, {kind: Namespace}]}, owner: {namespaceSelector: {}}")
	mark := marked("Widget/shop/a")
	children := []*object.Object{s.create(secret, "belay-system/x", mark)}
	for _, name := range []string{"default", "kube-system", "kube-public", "belay-system"} {
		children = append(children, s.create(object.KindNamespace, name, mark))
	}
	s.terminate(s.a)
	for _, child := range children {
		s.Expect(child.Finalizers).To(BeEmpty())
		if strings.Contains(child.String(), "belay-system") {
			s.stays(child, "")
		} else {
			s.stays(child, "a:ended")
		}
		s.Expect(s.asked(child)).To(Equal(ownership.Stay))
	}
}

func TestUnstampingDeletesNothing(t *testing.T) {
	for name, release := range map[string]func(*scene, *object.Object){
		"mark removed":   func(s *scene, child *object.Object) { s.change(child, without(markKey)) },
		"policy deleted": func(s *scene, _ *object.Object) { s.policies() },
		"Audit mode":     func(s *scene, _ *object.Object) { s.policies("mode: Audit") },
		"owner excluded": func(s *scene, _ *object.Object) { s.policies("owner: {selector: {matchLabels: {x: z}}}") },
		"child excluded": func(s *scene, _ *object.Object) { s.policies("children: {match: 'false'}") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "")
			child := s.child("Widget/a")
			release(s, child)
			s.terminate(s.a)
			s.Expect(s.stays(child, "").Want.Stamped()).To(BeFalse())
		})
	}
	s := newScene(t, "")
	child := s.child("Widget/a, Widget/b")
	s.remove(s.a)
	s.stays(child, "a:ended b:bound")
	s.update(child, marked("Widget/a"))
	s.Expect(s.stays(child, "a:ended").StateUnder("p0")).To(Equal(ownership.Orphaned))
}

func TestEndedClaimComesBackWithItsOwner(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a, Widget/b")
	s.remove(s.a)
	s.stays(child, "a:ended b:bound")
	s.lagging[s.add(widget, "a").Ref] = nil
	s.terminate(s.b)
	s.stays(child, "a:bound b:ended")
}

func TestUnansweredQuestionsAreNotAbsence(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a")
	s.lagging[s.a.Ref] = nil
	s.stays(child, "a:bound")
	s.lagging[s.a.Ref] = edited(s.a, func(o *object.Object) { o.Deleted = epoch })
	s.stays(child, "a:bound")
	clear(s.lagging)
	s.terminate(s.a)
	s.failing[widget] = true
	s.waits(child)
	s.failing[widget], s.failing[object.KindDefinition] = false, true
	s.waits(child)
	clear(s.failing)
	delete(s.kinds, widget)
	s.stays(child, "a:bound")
}

func TestKeepIfHoldsForAPendingChildThatAPersonAsksToDelete(t *testing.T) {
	for keepIf, want := range map[string]ownership.Action{"owner == null": ownership.Stay, "owner.spec.wanted": ownership.Stay, "owner != null": ownership.Delete} {
		s := newScene(t, `keepIf: "`+keepIf+`"`)
		s.Expect(s.asked(s.child("Widget/late"))).To(Equal(want), keepIf)
	}
}

func TestPendingChildWaitsForItsOwner(t *testing.T) {
	s := newScene(t, "orphanGrace: 1s")
	child := s.child("Widget/late")
	s.now = s.now.Add(time.Hour)
	s.Expect(s.stays(child, "late:pending").PruneCandidates).To(BeEmpty())
	s.Expect(s.asked(child)).To(Equal(ownership.Delete))
	late := s.add(widget, "late")
	s.lagging[late.Ref] = nil
	s.Expect(s.asked(child)).To(Equal(ownership.Stay))
	clear(s.lagging)
	s.stays(child, "late:bound")
}

func TestOwnerThatVanishesUnseen(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a")
	s.vanish(s.a)
	s.stays(child, "a:orphaned")
	s.now = s.now.Add(1000 * time.Hour)
	s.Expect(s.stays(child, "a:orphaned", s.a.UID).PruneCandidates).To(BeEmpty())
	s.Expect(s.asked(child)).To(Equal(ownership.Delete))

	s.policies("orphanGrace: 2000h", "orphanGrace: 1h")
	d := s.stays(child, "a:orphaned", s.a.UID)
	s.Expect(d.PruneCandidates).To(ConsistOf(HaveField("Due", epoch.Add(2000*time.Hour+time.Second))))
	s.now = d.PruneCandidates[0].Due
	s.stays(child, "a:orphaned")
	s.Expect(s.goes(child, s.a.UID).Pruned).To(BeTrue())

	successor := s.add(widget, "a")
	s.lagging[successor.Ref] = nil
	s.Expect(s.stays(child, "a:bound", s.a.UID).Claims[0].UID).To(Equal(successor.UID))
}

func TestChildRestoredAfterItsOwnersDeletionIsPending(t *testing.T) {
	s := newScene(t, "")
	backup := s.child("Widget/a")
	s.remove(s.a)
	s.now = s.now.Add(time.Minute)
	s.stays(s.store(edited(backup, func(o *object.Object) { o.UID = "" })), "a:pending")
}

func TestOrphaningBlocksAnyLaterDeletion(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a, Widget/b")
	s.terminate(s.a, orphaning)
	s.Expect(s.stays(child, "a:kept b:bound").Spared).To(BeTrue())
	s.remove(s.a)
	s.terminate(s.add(widget, "a"))
	s.terminate(s.b)
	s.Expect(s.stays(child, "a:kept b:ended").StateUnder("")).To(Equal(ownership.Kept))
	s.Expect(s.asked(child)).To(Equal(ownership.Stay))
}

// The live owner looks plainly deleted if the collector took its orphan finalizer while no webhook recorded that.
func TestACascadeWaitsUntilTheCacheShowsTheDeletion(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/late")
	owner := s.change(s.add(widget, "late"), finalized(v1alpha1.FinalizerCascade))
	s.lagging[owner.Ref] = owner
	s.terminate(owner)
	s.stays(child, "late:bound")
	delete(s.lagging, owner.Ref)
	s.goes(child)
}

func TestOwnersOtherFinalizersComeFirst(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a")
	s.terminate(s.a, finalized("example.com/backup"))
	s.stays(child, "a:bound")
	s.policies("deleteChildren: Immediately", "")
	s.stays(child, "a:bound")
	s.policies("deleteChildren: Immediately")
	s.goes(child)
	s.policies("")
	s.change(s.a, finalized("foregroundDeletion", v1alpha1.FinalizerCascade, v1alpha1.FinalizerChild))
	s.goes(child)
}

func TestAfterOwner(t *testing.T) {
	s := newScene(t, "deleteChildren: AfterOwner")
	child := s.child("Widget/a")
	owner := s.terminate(s.a)
	s.Expect(s.stays(child, "a:scheduled").Deferred).To(ConsistOf(owner.UID))
	s.Expect(s.cascade(owner).Done()).To(BeTrue())
	s.remove(s.a)
	s.now = s.now.Add(4 * time.Second)
	s.stays(child, "a:scheduled")
	s.now = s.now.Add(time.Second)
	s.goes(child)
	s.add(widget, "a")
	s.stays(child, "a:bound")
}

func TestRemovalOfTheOwnersCRDIsAPrune(t *testing.T) {
	for _, mark := range []string{"Widget/a", "Gadget/a"} {
		s := newScene(t, "", "owner: {group: example.com, kind: Gadget}")
		owner, plural := s.a, "widgets"
		if mark == "Gadget/a" {
			owner, plural = s.add(gadget, "a"), "gadgets"
		}
		child := s.child(mark)
		definition := s.terminate(draft(object.KindDefinition, plural+".example.com"))
		owner = s.terminate(owner)
		s.stays(child, "a:orphaned")
		s.Expect(s.cascade(owner).Done()).To(BeTrue())
		s.remove(owner)
		s.remove(definition)
		delete(s.kinds, owner.Kind)
		s.Expect(s.stays(child, "a:orphaned").PruneCandidates).To(ConsistOf(HaveField("Undefined", true)))
		s.Expect(s.goes(child, owner.UID).Reason).To(ContainSubstring("went with its CRD"))
	}
	s := newScene(t, "")
	child := s.child("Widget/a")
	s.terminate(s.a)
	s.now = s.now.Add(time.Second)
	s.terminate(draft(object.KindDefinition, "widgets.example.com"))
	s.goes(child)
}

const whileWanted = `keepWhile: "owner.spec.wanted"`

func (s *scene) want(owner *object.Object, wanted bool) {
	s.bodies[owner.UID] = object.Content{"spec": object.Content{"wanted": wanted}}
	s.change(owner, func(o *object.Object) { o.Generation++ })
}

func TestKeepWhile(t *testing.T) {
	s := newScene(t, whileWanted)
	child := s.child("Widget/a")
	d := s.stays(child, "a:bound", s.a.UID)
	s.Expect(d.Problems).To(ConsistOf("policy p0: spec.keepWhile failed: no such key: spec"))
	s.Expect(d.StateUnder("p0")).To(Equal(ownership.Unreadable))
	s.want(s.a, true)
	s.Expect(s.stays(child, "a:bound", s.a.UID).PruneCandidates).To(BeEmpty())
	s.want(s.a, false)
	s.Expect(s.stays(child, "a:bound").PruneCandidates).To(ConsistOf(ownership.PruneCandidate{Owner: s.a.Ref, UID: s.a.UID, Policies: []string{"p0"}}))
	s.Expect(s.goes(child, s.a.UID).Pruned).To(BeTrue())
	s.policies(whileWanted, "")
	s.Expect(s.stays(child, "a:bound", s.a.UID).PruneCandidates).To(BeEmpty(), "the more careful policy wins")
}

func TestPruneReadsOwnerAndNamespaceLive(t *testing.T) {
	s := newScene(t, `keepWhile: "'x' in owner.metadata.labels || 'x' in namespaceObject.metadata.labels"`)
	child := s.child("Widget/a")
	for _, o := range []*object.Object{s.a, s.live(draft(object.KindNamespace, "shop"))} {
		s.lagging[o.Ref] = o
		s.change(o, labelled("x", ""))
		s.Expect(s.stays(child, "a:bound").PruneCandidates).To(HaveLen(1))
		s.stays(child, "a:bound", s.a.UID)
		s.change(o, without("x"))
	}
}

func TestPrunedClaimOfASharedChild(t *testing.T) {
	s := newScene(t, whileWanted)
	child := s.child("Widget/a, Widget/b")
	s.want(s.a, false)
	s.want(s.b, true)
	s.stays(child, "a:pruned b:bound", s.a.UID)
	s.terminate(s.b)
	s.goes(child)

	delete(s.bodies, s.a.UID)
	s.Expect(s.stays(child, "a:pruned b:ended").Reason).To(ContainSubstring("keepWhile failed"), "a living owner may want it again")
	s.want(s.a, true)
	s.stays(child, "a:bound b:ended")
}

func TestContestedChildIsLeftAloneUntilItsOwnerChanges(t *testing.T) {
	s := newScene(t, whileWanted)
	s.want(s.a, false)
	child := s.child("Widget/a")
	d, _ := s.set.Ownership.Decide(child, s, ownership.Circumstances{Now: s.now, PrunedBefore: []types.UID{s.a.UID}})
	s.store(d.Want)
	s.change(s.a, finalized(v1alpha1.FinalizerCascade))
	s.Expect(s.stays(child, "a:contested", s.a.UID).PruneCandidates).To(BeEmpty())
	s.want(s.a, false)
	s.Expect(s.stays(child, "a:bound").PruneCandidates).To(HaveLen(1))
	s.store(d.Want)
	s.terminate(s.a)
	s.goes(child)
}

func TestKeepIf(t *testing.T) {
	const spec = `keepIf: "related != null && related.spec.orphan", related: {kind: ConfigMap, name: {label: rule}}`
	s := newScene(t, spec)
	child := s.child("Widget/a", labelled("rule", "r"))
	s.terminate(s.a)
	s.goes(child)
	rule := s.add(configMap, "r")
	s.bodies[rule.UID] = object.Content{"spec": object.Content{"orphan": false}}
	s.goes(child)
	s.failing[configMap] = true
	s.waits(child)
	clear(s.failing)
	s.bodies[rule.UID] = object.Content{"spec": object.Content{"orphan": true}}
	s.stays(child, "a:kept")
}

func TestKeepIfThatFailsKeepsTheChildWhicheverOwnerGoesFirst(t *testing.T) {
	for _, order := range []string{"ab", "ba"} {
		s := newScene(t, `keepIf: "owner.spec.wanted"`)
		child := s.child("Widget/a, Widget/b")
		s.want(s.b, false)
		for _, name := range order {
			s.terminate(draft(widget, string(name)))
			d, err := s.decide(child)
			s.Expect(err).NotTo(HaveOccurred())
			s.Expect(d.Action).To(Equal(ownership.Stay), order)
			s.store(d.Want)
		}
		s.Expect(claims(s.live(child))).NotTo(ContainSubstring("bound"), "both owners are let go")
	}
}

func TestHold(t *testing.T) {
	for name, c := range map[string]struct {
		spec  string
		event func(*scene)
		held  bool
	}{
		"the owner lives":       {"childFinalizer: Hold", func(*scene) {}, false},
		"the owner is going":    {"childFinalizer: Hold", func(s *scene) { s.lagging[s.a.Ref] = s.a; s.terminate(s.a) }, true},
		"its namespace is":      {"childFinalizer: Hold", func(s *scene) { s.terminate(draft(object.KindNamespace, "shop")) }, true},
		"its finalizer cleared": {"childFinalizer: Hold", func(s *scene) { s.terminate(s.a, finalized(v1alpha1.FinalizerCascade)) }, false},
		"it can't be read":      {"childFinalizer: Hold", func(s *scene) { s.failing[widget] = true }, true},
		"its kind has gone":     {"childFinalizer: Hold", func(s *scene) { delete(s.kinds, widget) }, false},
		"the policy has gone":   {"childFinalizer: Hold", func(s *scene) { s.terminate(s.a); s.policies() }, false},
		"Observe":               {"", func(s *scene) { s.terminate(s.a); s.failing[widget] = true }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.spec)
			s.change(s.a, finalized("example.com/operator"))
			child := s.terminate(s.child("Widget/a"))
			c.event(s)
			d, _ := s.decide(child)
			s.Expect(d.Held).To(Equal(c.held))
			s.Expect(d.Want.HasFinalizer(v1alpha1.FinalizerChild)).To(Equal(c.held))
		})
	}
}

func TestSharedKeys(t *testing.T) {
	const spec = "sharedKeys: owner.spec.keys"
	s := newScene(t, spec, spec+", owner: {group: example.com, kind: Gadget}")
	other := s.add(gadget, "g")
	child := s.child("Widget/a, Gadget/g")
	yields := func(o *object.Object, keys ...string) {
		s.bodies[o.UID] = object.Content{"spec": object.Content{"keys": keys}}
	}
	yields(s.a, "mine", "ours", "mine")
	s.terminate(s.a)
	keys := func() []string {
		s.store(child)
		return s.stays(child, "a:ended g:bound").Keys
	}
	s.Expect(keys()).To(BeEmpty(), "the other owner's keys are unknown")
	yields(other, "ours", "theirs")
	s.Expect(keys()).To(Equal([]string{"mine"}))
	delete(s.kinds, gadget)
	s.Expect(keys()).To(BeEmpty(), "a kind that is not served doesn't keep the owner waiting")
}

func TestReferences(t *testing.T) {
	const spec = "owner: {namespaceSelector: {}, from: {ownerReferences: true}}"
	t.Run("a stripped reference never deletes", func(t *testing.T) {
		s := newScene(t, spec)
		child := s.create(secret, "child", referring(s.a, s.b))
		s.remove(s.b)
		s.stays(child, "a:bound b:ended")
		s.terminate(s.a)
		s.update(child, referring(s.b))
		s.stays(child, "b:ended")
	})
	t.Run("orphaning is recorded after the strip", func(t *testing.T) {
		s := newScene(t, spec)
		child := s.create(secret, "child", referring(s.a, s.b))
		s.terminate(s.a, orphaning)
		s.update(child, referring(s.b))
		s.stays(child, "a:kept b:bound")
	})
	t.Run("the collector must not take a child that a mark keeps", func(t *testing.T) {
		s := newScene(t, spec)
		child := s.child("Widget/b", referring(s.a))
		s.terminate(s.a)
		s.Expect(s.stays(child, "b:bound").Want.OwnerReferences).To(BeEmpty())
	})
	t.Run("a label with the same UID outlasts the reference", func(t *testing.T) {
		s := newScene(t, spec, "owner: {from: {uid: {label: uid}}}")
		child := s.child("Widget/b", referring(s.a), labelled("uid", string(s.a.UID)))
		s.terminate(s.a)
		s.stays(child, "a:ended b:bound")
		s.vanish(s.a)
		s.terminate(s.b)
		s.goes(child)
	})
	t.Run("a reference into another namespace becomes a mark", func(t *testing.T) {
		s := newScene(t, spec)
		child := s.create(secret, "depot/child", referring(s.a))
		s.Expect(child.OwnerReferences).To(BeEmpty())
		s.Expect(child.Annotations).To(HaveKeyWithValue(markKey+"."+string(s.a.UID), "Widget.example.com/shop/a"))
		s.stays(child, "a:bound")
	})
}

func TestNameAndUIDOfOneOwnerAreTwoClaims(t *testing.T) {
	// The claims are sorted by UID, so several successors try both orders.
	s := newScene(t, "", "owner: {from: {uid: {label: uid}}}")
	for range 6 {
		owner := s.live(s.a)
		child := s.child("Widget/a", labelled("uid", string(owner.UID)))
		s.vanish(owner)
		s.add(widget, "a")
		d, _ := s.decide(child)
		s.Expect(strings.Fields(claims(d.Want))).To(ConsistOf("a:bound", "a:orphaned"))
		s.stays(child, claims(d.Want))
	}
}

func TestUnreadableBindingNeverDeletesAndIsReported(t *testing.T) {
	for name, damage := range map[string][2]string{
		"newer": {`"v":1`, `"v":2`}, "cut short": {`]}`, ``}, "unknown state": {`"bound"`, `"gone"`},
		"no UID": {`"uid"`, `"id"`}, "no policies": {`["p0"]`, `[]`}, "no version": {`"v":1,`, ``},
	} {
		for _, mark := range []string{"Widget/a", "a mark of the future"} {
			t.Run(name, func(t *testing.T) {
				s := newScene(t, "")
				child := s.child("Widget/a")
				child = s.change(child, marked(mark), annotated(bindingKey, strings.Replace(child.Annotations[bindingKey], damage[0], damage[1], 1)))
				owner := s.terminate(s.a)
				d := s.stays(child, claims(child))
				s.Expect(d.Changed).To(BeFalse())
				s.Expect(d.Problems).To(ConsistOf(ContainSubstring("belay.dev/bindings can't be read")))
				s.Expect(d.StateUnder("p0")).To(Equal(ownership.Unreadable))
				s.Expect(s.asked(child)).To(Equal(ownership.Stay))
				s.Expect(s.cascade(owner).Done()).To(BeTrue())
				d, _ = s.decide(s.terminate(child))
				s.Expect(d.Want.Finalizers).To(BeEmpty())
			})
		}
	}
}

func TestAuditWritesNothingAndRehearsalTellsWhatWould(t *testing.T) {
	s := newScene(t, "mode: Audit")
	child := s.child("Widget/a")
	s.terminate(s.a)
	s.Expect(s.stays(child, "").Changed).To(BeFalse())
	d, _ := s.set.Audited().Ownership.Decide(child, s, ownership.Circumstances{Now: s.now})
	s.Expect(d.Action).To(Equal(ownership.Delete))
}

func TestPolicyThatIsNotInForceTouchesNothing(t *testing.T) {
	s := newScene(t)
	p := ownershipPolicy("p", "")
	p.Status.StampedKinds = slices.Delete(p.Status.StampedKinds, 0, 1)
	s.compile(p)
	child := s.child("Widget/a")
	s.terminate(s.a)
	s.Expect(s.stays(child, "").Changed).To(BeFalse())
}

func TestDeletionThatTheCacheHasYetToSeeMakesNoOrphan(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a")
	s.lagging[s.a.Ref] = s.a
	s.remove(s.terminate(s.a, orphaning))
	s.Expect(s.asked(child)).To(Equal(ownership.Stay))
	s.stays(child, "a:bound", s.a.UID)
	clear(s.lagging)
	s.stays(child, "a:kept")
}

func TestOrphanedClaimKeepsASharedChild(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a, Widget/b")
	s.vanish(s.a)
	s.terminate(s.b)
	s.Expect(s.stays(child, "a:orphaned b:ended").Reason).To(ContainSubstring("vanished unseen"))
}
