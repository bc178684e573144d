package policy_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

func TestStamps(t *testing.T) {
	const kinds = "children: {kinds: [{kind: Secret}, {kind: Pod}, {kind: ServiceAccount}, {group: rbac.authorization.k8s.io, kind: Role}]}, owner: {namespaceSelector: {}}"
	s := newScene(t, kinds)
	child := s.child("Widget/a", labelled(v1alpha1.LabelOwnerPrefix+"forged", "true"), finalized(v1alpha1.FinalizerCascade))
	s.Expect(child.Labels).To(Equal(map[string]string{v1alpha1.LabelManaged: "true", v1alpha1.LabelOwnerPrefix + string(s.a.UID): "true"}))
	s.Expect(child.Finalizers).To(ConsistOf(v1alpha1.FinalizerChild))
	for _, o := range []*object.Object{s.create(pod, "x", ofA), s.create(account, "x", ofA), s.create(role, "x", ofA), s.create(secret, "kube-system/x", ofA)} {
		s.Expect(claims(o)).To(Equal("a:bound"))
		s.Expect(o.Finalizers).To(BeEmpty(), o.String())
	}
	s.policies("childFinalizer: None")
	s.Expect(s.child("Widget/a").Finalizers).To(BeEmpty())
}

func TestAdmitWarns(t *testing.T) {
	for mark, warning := range map[string]string{
		"Widget/late":    "owner Widget.example.com/shop/late was not found: this object is pending",
		"Widget/depot/x": "no policy's owner.namespaceSelector and owner.selector allow it",
		"Wigdet/a":       "no policy has that kind as its owner",
		"a":              `annotation belay.dev/owner: can't read "a"`,
	} {
		s := newScene(t, "")
		_, warnings := s.set.Ownership.Admit(nil, draft(secret, "child", marked(mark)), s)
		s.Expect(warnings).To(ConsistOf(ContainSubstring(warning)))
	}
}

func TestReplacingAChildChangesNothing(t *testing.T) {
	for _, finalizers := range [][]string{
		{v1alpha1.FinalizerChild, v1alpha1.FinalizerCascade}, {v1alpha1.FinalizerCascade, v1alpha1.FinalizerChild}, {v1alpha1.FinalizerChild, "example.com/x"},
	} {
		s := newScene(t, "")
		child := s.change(s.child("Widget/b, Widget/a, Widget/late"), finalized(finalizers...))
		s.Expect(metadata(s.update(child, replaced))).To(Equal(metadata(child)))
	}
}

func TestRBACUpdateOfFinalizersIsNotMutated(t *testing.T) {
	s := newScene(t, "children: {kinds: [{group: rbac.authorization.k8s.io, kind: Role}]}")
	s.Expect(s.update(s.add(role, "r", ofA), finalized("example.com/x"), referring(s.b)).Stamped()).To(BeFalse())
}

func TestCopiesStayUnbound(t *testing.T) {
	const spec = "children: {namespaceSelector: {matchExpressions: [{key: x, operator: DoesNotExist}]}}"
	for name, write := range map[string]func(*scene, edit) *object.Object{
		"created":            func(s *scene, e edit) *object.Object { return s.create(secret, "copy", e) },
		"with Belay down":    func(s *scene, e edit) *object.Object { return s.add(secret, "copy", e) },
		"over an old object": func(s *scene, e edit) *object.Object { return s.update(s.add(secret, "copy"), e) },
		"created in a namespace that can't be read": func(s *scene, e edit) *object.Object {
			defer s.blind()()
			return s.create(secret, "copy", e)
		},
		"over an object in a namespace that can't be read": func(s *scene, e edit) *object.Object {
			defer s.blind()()
			return s.update(s.add(secret, "copy"), e)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, spec)
			original := s.child("Widget/a")
			duplicate := write(s, func(o *object.Object) {
				o.Labels, o.Annotations, o.Finalizers = original.Labels, original.Annotations, original.Finalizers
			})
			s.terminate(s.a)
			d := s.stays(duplicate, "a:copied")
			s.Expect(d.Want.Labels).To(Equal(duplicate.Labels))
			s.Expect(d.Want.Finalizers).To(BeEmpty())
			s.Expect(claims(s.update(duplicate, replaced))).To(Equal("a:copied"))
			s.update(duplicate, marked("Widget/a, Widget/b, ?"))
			s.stays(duplicate, "a:copied")
		})
	}
}

// blind makes the namespace shop unreadable, until the result is called.
func (s *scene) blind() func() {
	s.lagging[draft(object.KindNamespace, "shop").Ref], s.failing[object.KindNamespace] = nil, true
	return func() {
		clear(s.lagging)
		clear(s.failing)
	}
}

func TestRestoreRebindsAndKeepsWhatWasKept(t *testing.T) {
	for _, blind := range []bool{false, true} {
		s := newScene(t, "children: {namespaceSelector: {matchLabels: {tier: prod}}}")
		child := s.child("Widget/a, Widget/b")
		s.terminate(s.a, orphaning)
		backup := s.stays(child, "a:kept b:bound").Want
		s.add(widget, "a")
		b := s.add(widget, "b")
		if blind {
			s.blind()
		}
		s.create(secret, "child", func(o *object.Object) { o.Labels, o.Annotations = backup.Labels, backup.Annotations })
		s.blind()()
		s.Expect(s.stays(child, "a:kept b:bound").Claims[1].UID).To(Equal(b.UID))
	}
}

func TestGeneratedNameIsFilledInLater(t *testing.T) {
	s := newScene(t, "")
	admitted, _ := s.set.Ownership.Admit(nil, draft(secret, "", ofA, func(o *object.Object) { o.GenerateName = "job-" }), s)
	child := s.store(edited(admitted, func(o *object.Object) { o.Name = "job-x7k2p" }))
	s.Expect(s.stays(child, "a:bound").Want.Annotations[bindingKey]).To(ContainSubstring(`"name":"job-x7k2p"}`))
}

func TestNothingOwnsItself(t *testing.T) {
	s := newScene(t, "owner: {kind: Secret}")
	s.Expect(s.child("Secret/child").Stamped()).To(BeFalse())
}

func TestLimitsOfAChild(t *testing.T) {
	owners := func(n int, prefix string) edit {
		marks := make([]string, n)
		for i := range marks {
			marks[i] = fmt.Sprint("Widget/", prefix, i)
		}
		return marked(strings.Join(marks, ","))
	}
	s := newScene(t, "")
	s.Expect(strings.Fields(claims(s.create(secret, "most", owners(ownership.MaxOwners, "w"))))).To(HaveLen(ownership.MaxOwners))
	for warning, e := range map[string]edit{"more than 1000 owners": owners(ownership.MaxOwners+1, "w"), "256 KiB": owners(ownership.MaxOwners, strings.Repeat("w", 150))} {
		child, warnings := s.set.Ownership.Admit(nil, draft(secret, "child", e), s)
		s.Expect(warnings).To(ConsistOf(ContainSubstring(warning)))
		s.Expect(s.stays(s.store(child), "").Problems).To(ConsistOf(ContainSubstring(warning)))
	}
}

func TestGuard(t *testing.T) {
	s := newScene(t, "children: {selector: {matchLabels: {app: x}}, match: 'child.metadata.name != \"plain\"'}, owner: {from: {ownerReferences: true}}")
	child, plain := s.child("Widget/a", labelled("app", "x")), s.add(secret, "plain", labelled("app", "x"))
	kept := edited(child, annotated(bindingKey, strings.Replace(child.Annotations[bindingKey], "bound", "kept", 1)))
	for name, c := range map[string]struct {
		old  *object.Object
		edit edit
		want string
	}{
		"a mark, whatever match says": {plain, ofA, "annotation belay.dev/owner"},
		"a removed mark":              {child, without(markKey), "annotation belay.dev/owner"},
		"keep":                        {edited(child, annotated(keepKey, "true")), without(keepKey), "annotation belay.dev/keep"},
		"a selecting label":           {edited(child, without("app")), labelled("app", "x"), "label app"},
		"a reference":                 {plain, referring(s.a), "ownerReferences"},
		"a forged binding":            {kept, annotated(bindingKey, child.Annotations[bindingKey]), "annotation belay.dev/bindings"},
		"dropping a kept claim":       {kept, replaced, "annotation belay.dev/bindings"},
		"dropping a bound claim":      {child, replaced, ""},
		"another label":               {child, labelled("colour", "red"), ""},
		"keep on no child":            {plain, annotated(keepKey, "true"), ""},
		"a mark that nothing selects": {edited(plain, without("app")), ofA, ""},
	} {
		s.Expect(s.set.Ownership.Guard(c.old, edited(c.old, c.edit), s)).To(Equal(c.want), name)
	}
	adopted := s.add(secret, "adopted", labelled("app", "x"), ofA)
	s.Expect(s.set.Ownership.Guard(adopted, s.update(adopted), s)).To(BeEmpty(), "the stamp webhook's own answer")
}
