package protection

import (
	"testing"

	. "github.com/onsi/gomega"

	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
)

func TestANameBelongsWithTheNamespaceBesideIt(t *testing.T) {
	for _, test := range []struct {
		name, namespace, spec string
		protected             []string
	}{
		{"spec.on[].name", "spec.on[].namespace", "{'on': [{name: a}, {name: b, namespace: infra}]}", []string{"shop/a", "infra/b"}},
		{"spec.on[].name", "spec.on[].namespace", "{'on': [{namespace: infra}, {name: b}]}", []string{"shop/b"}},
		{"spec.on[].names[]", "spec.on[].namespace", "{'on': [{names: [a, b], namespace: infra}, {names: [b]}]}", []string{"infra/a", "infra/b", "shop/b"}},
		{"spec.names[]", "spec.namespaces[]", "{names: [a, b], namespaces: [shop, infra]}", []string{"shop/a", "shop/b", "infra/a", "infra/b"}},
		{"spec.names[]", "spec.namespace", "{names: [a, b], namespace: infra}", []string{"infra/a", "infra/b"}},
		{"spec.ref.name", "spec.ref.namespace", "{ref: {name: a}}", []string{"shop/a"}},
	} {
		g, w := NewWithT(t), world{gt.New()}
		dependent := w.Add(gt.Database, "shop/orders", gt.Body("spec: %s", test.spec))
		content, _ := w.Content(dependent)
		p := Compile(policyOf(t, "{objects: [{kind: Secret, name: {path: '"+test.name+"'}, namespace: {path: '"+test.namespace+"'}}], neededBy: {kinds: [{kind: Pod}]}}"))
		in := &index{byRef: map[object.Ref][]*object.Object{}, unresolved: map[*object.Object]string{}}
		in.add(p.entries[0], dependent, Extract(content, p.entries[0].paths()), true)

		var protected []string
		for ref := range in.byRef {
			protected = append(protected, ref.Namespace+"/"+ref.Name)
		}
		g.Expect(protected).To(ConsistOf(test.protected), test.spec)
		g.Expect(in.unresolved).To(BeEmpty(), test.spec)
	}
}
