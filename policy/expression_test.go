package policy_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

func TestWholeObjectsAreReadOnlyWhenNeeded(t *testing.T) {
	for expression, want := range map[string]struct {
		whole             bool
		label, annotation string
	}{
		`owner.metadata.name == child.metadata.name || owner.kind == 'x' || owner == null`: {},
		`owner.metadata.labels.team == 'x'`:                                                {label: "team"},
		`'team' in owner.metadata.labels`:                                                  {label: "team"},
		`owner.metadata.labels.exists(k, k.startsWith('t'))`:                               {label: "any"},
		`owner.?metadata.?annotations[?'note'].orValue('') == 'x'`:                         {annotation: "note"},
		`has(owner.metadata.annotations) && owner['metadata'].annotations['note'] == 'x'`:  {annotation: "note"},
		`owner.metadata.annotations.exists(k, k == 'note')`:                                {whole: true},
		`owner.metadata.annotations[child.metadata.name] == 'x'`:                           {whole: true},
		`has(owner.metadata.ownerReferences)`:                                              {whole: true},
		`[owner].all(o, has(o.spec))`:                                                      {whole: true},
		`has(owner.spec)`:                                                                  {whole: true},
	} {
		s := newScene(t, fmt.Sprintf("keepWhile: %q", expression))
		s.change(s.a, labelled("team", "x"), annotated("note", "x"), annotated("child", "x"))
		s.Expect(s.stays(s.child("Widget/a"), "a:bound").Problems).To(BeEmpty(), expression)
		s.Expect(s.wholeReads > 0).To(Equal(want.whole), expression)
		keys := s.set.Watched()[widget]
		s.Expect(keys.Label("team")).To(Equal(want.label != ""), expression)
		s.Expect(keys.Label("any")).To(Equal(want.label == "any"), expression)
		s.Expect(keys.Annotation("note")).To(Equal(want.annotation != ""), expression)
	}
}

func TestWatchedKeys(t *testing.T) {
	g := NewWithT(t)
	watched := newWorld(`children: {selector: {matchLabels: {app: x}}, namespaceSelector: {matchLabels: {tier: x}}},
	  owner: {selector: {matchLabels: {team: x}}, from: {name: {annotation: parent}}}`).set.Watched()
	g.Expect(watched).To(HaveLen(4))
	child := watched[secret]
	g.Expect([]bool{child.Label("app"), child.Annotation("parent"), child.Annotation(bindingKey), watched[widget].Label("team"), watched[object.KindNamespace].Label("tier")}).To(HaveEach(true))
	g.Expect([]bool{child.Label("team"), child.Annotation("app"), child.Covers(watched[widget])}).To(HaveEach(false))
	g.Expect(child.Union(watched[widget]).Covers(watched[widget])).To(BeTrue())
}

func TestExpressionThatFailsPrunesNothing(t *testing.T) {
	for expression, problem := range map[string]string{
		"owner.spec.items.all(a, owner.spec.text.contains(owner.spec.text))": "cost limit exceeded",
		"owner.spec.text": "gave a string, not a bool",
	} {
		s := newScene(t, fmt.Sprintf("keepWhile: %q", expression))
		s.bodies[s.a.UID] = object.Content{"spec": object.Content{"items": make([]int, 10), "text": strings.Repeat("x", 5000)}}
		d := s.stays(s.child("Widget/a"), "a:bound", s.a.UID)
		s.Expect(d.Problems).To(ConsistOf(ContainSubstring(problem)))
		s.Expect(d.PruneCandidates).To(BeEmpty())
	}
}

func TestSecretDataNeverReachesAMessage(t *testing.T) {
	const password = "hunter2"
	for expression, problem := range map[string]string{
		"child.data[child.data.password] == 'x'":            "withheld",
		"timestamp(child.data.password) > timestamp(0)":     "withheld",
		"owner.metadata.labels[child.data.password] == 'x'": "withheld",
		"child.data.password":                               "not a bool",
		"child.data.absent == 'x'":                          "no such key: absent",
	} {
		s := newScene(t, fmt.Sprintf("keepWhile: %[1]q, keepIf: %[1]q", expression))
		child := s.child("Widget/a")
		s.bodies[child.UID] = object.Content{"data": object.Content{"password": password}}
		living, _ := s.decide(child)
		s.terminate(s.a)
		going, _ := s.decide(child)
		for _, d := range []ownership.Decision{living, going} {
			s.Expect(d.Problems).To(ConsistOf(ContainSubstring(problem)))
			s.Expect(fmt.Sprint(d.Problems, d.Reason)).NotTo(ContainSubstring(password))
		}
	}
}
