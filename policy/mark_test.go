package policy_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// read gives the owners that an object names, and the warnings about marks that can't be read.
func (w *world) read(o *object.Object) (marks, problems string) {
	var names []string
	for _, mark := range w.set.Ownership.Marks(o) {
		names = append(names, mark.String())
	}
	d, _ := w.set.Ownership.Decide(o, w, ownership.Circumstances{Now: w.now})
	return strings.Join(names, " "), strings.Join(d.Problems, "\n")
}

func TestMarksAsPeopleTypeThem(t *testing.T) {
	const a = "Widget.example.com/shop/a"
	g, w := NewWithT(t), newWorld("children: {kinds: [{kind: Secret}, {kind: Namespace}]}")
	for text, want := range map[string]string{
		a: a, "Widget/a": a, "widget/a": a, "widgets.EXAMPLE.com/a": a, " Widget / shop / a ,": a, "Widget//a": a,
		"cm/depot/x":                                   "ConfigMap/depot/x",
		"Gadget.example.com/g":                         "Gadget.example.com/g",
		"Widget/a,\n  ns/depot\n":                      a + " Namespace/depot",
		"Role.rbac.authorization.k8s.io/system:reader": "Role.rbac.authorization.k8s.io/shop/system:reader",
		"Future.example.org/x":                         "Future.example.org/shop/x",
		"":                                             "",
		" , ":                                          "",
	} {
		marks, problems := w.read(draft(secret, "child", marked(text)))
		g.Expect(marks).To(Equal(want), text)
		g.Expect(problems).To(BeEmpty(), text)
	}
	for text, want := range map[string]string{
		"a":                                  "doesn't begin with a kind and a slash",
		`["Widget/a"]`:                       "doesn't begin with a kind and a slash",
		"Widget/":                            "doesn't end in an object's name",
		"Widget/..":                          "doesn't end in an object's name",
		"Widget/a Widget/b":                  "is not a namespace's name",
		"example.com/v1/Widget/a":            "doesn't end in an object's name",
		"Widget/a%2Fb":                       "doesn't end in an object's name",
		"Widget/a\u200b":                     "doesn't end in an object's name",
		"Widget/" + strings.Repeat("a", 254): "doesn't end in an object's name",
		"Widget/Shop/a":                      `"Shop" is not a namespace's name`,
		"Namespace/shop/a":                   "a Namespace has no namespace",
	} {
		marks, problems := w.read(draft(secret, "child", marked(text)))
		g.Expect(marks).To(BeEmpty(), text)
		g.Expect(problems).To(And(ContainSubstring(want), ContainSubstring("write Kind[.group]/[namespace/]name")), text)
	}
	_, problems := w.read(draft(object.KindNamespace, "child", marked("Widget/a")))
	g.Expect(problems).To(ContainSubstring("must name its owner's namespace"))
	marks, _ := w.read(draft(secret, "child", annotated(markKey+".team", "Widget/a"), annotated(markKey+"ship", "Widget/b")))
	g.Expect(marks).To(Equal(a))

	w.kinds[schema.GroupKind{Group: "example.org", Kind: "Widget"}] = w.kinds[widget]
	w.policies("", "owner: {group: example.org, kind: Widget}")
	_, problems = w.read(draft(secret, "child", marked("Widget/a")))
	g.Expect(problems).To(ContainSubstring("may be Widget.example.com or Widget.example.org"))
}

func TestSources(t *testing.T) {
	const both = "name: {annotation: k}, namespace: {label: home}"
	for _, c := range []struct{ from, text, want, problem string }{
		{"name: {annotation: k}", " a\n", "Widget.example.com/shop/a", ""},
		{"name: {annotation: k}", "depot/a", "Widget.example.com/depot/a", ""},
		{"name: {annotation: k}", "", "", ""},
		{"name: {annotation: k}", "a,b", "", `annotation k: can't read "a,b"`},
		{"name: {annotation: k, pattern: '^id=(.*);'}", "id=a;v=1", "Widget.example.com/shop/a", ""},
		{"name: {annotation: k, pattern: '^id=(.*);'}", "other", "", ""},
		{"name: {field: name, pattern: '^(.*)-tls$'}", "", "Widget.example.com/shop/web", ""},
		{"name: {value: main}, namespace: {label: home}", "", "Widget.example.com/depot/main", ""},
		{both, "a", "Widget.example.com/depot/a", ""},
		{both, "shop/a", "", "annotation k and label home name different namespaces"},
		{"name: {annotation: k}, namespace: {label: absent}", "a", "", ""},
		{"uid: {annotation: k}", "0A1B-2C", "Widget.example.com with UID 0a1b-2c", ""},
		{"uid: {annotation: k}", "my-widget", "", "write the owner's metadata.uid"},
	} {
		g, w := NewWithT(t), newWorld("owner: {from: {"+c.from+"}}")
		marks, problems := w.read(draft(secret, "web-tls", annotated("k", c.text), labelled("home", "depot")))
		g.Expect(marks).To(Equal(c.want), "%+v", c)
		g.Expect(problems).To(ContainSubstring(c.problem), "%+v", c)
		g.Expect(problems == "").To(Equal(c.problem == ""), "%+v", c)
	}
}
