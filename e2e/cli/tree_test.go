package cli

import (
	"fmt"
	"strings"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

type node struct {
	Object                   ref
	State, Claim             string
	OwnerReference, Repeated bool
	Owners, Children         []node
}

// lineage writes each node as its path from the root, with its state and its ties.
func lineage(nodes []node, prefix string) (lines []string) {
	for _, n := range nodes {
		path := prefix + "/" + n.Object.Name
		lines = append(lines, fmt.Sprintf("%s %s claim=%s native=%t", path, n.State, n.Claim, n.OwnerReference))
		lines = append(lines, lineage(append(n.Owners, n.Children...), path)...)
	}
	return lines
}

func referring[T client.Object](e *harness.Env, obj T, owners ...client.Object) T {
	e.OwnedBy(obj, owners...)
	return obj
}

func treeShowsBothTies(e *harness.Env) {
	e.Apply(e.Ownership(harness.ConfigMaps, harness.ConfigMaps))
	home, shop := e.Namespace().Name, e.Namespace().Name
	source, copied := harness.ConfigMap(home, "source"), harness.ConfigMap(shop, "copy")
	e.Create(harness.Marked(source, e.Mark(copied)), harness.Marked(copied, e.Mark(source)+",ConfigMap/"+home+"/later"))
	const odd = `a"] -> <b>`
	e.Create(referring(e, role(shop, odd), copied))
	e.Bound(source, copied)
	e.Bound(copied, source)

	tree := report[node](e, "tree", "cm/source", "-n", home)
	e.Expect(lineage(tree.Children, "")).To(ConsistOf(
		"/copy live claim=bound native=false", "/copy/source live claim=bound native=false", "/copy/"+odd+" live claim= native=true"))
	e.Expect(lineage(report[node](e, "tree", "role/"+odd, "-n", shop).Owners, "")).To(ConsistOf(
		"/copy live claim= native=true", "/copy/later missing claim=pending native=false",
		"/copy/source live claim=bound native=false", "/copy/source/copy live claim=bound native=false"))
	e.Expect(belay(e, "tree", "cm/source", "-n", home).stdout).To(ContainSubstring("/source (see above)"))

	dot := belay(e, "tree", "cm/source", "-n", home, "-o", "dot").stdout
	e.Expect(dot).To(ContainSubstring(`a\"] -> <b>\nlive"];`))
	e.Expect(strings.Count(dot, "style=")).To(Equal(4), "each tie is drawn once")
	e.Expect(belay(e, "tree", "cm/source", "-n", home, "-o", "mermaid").stdout).To(And(ContainSubstring("a#34;#93; -#62; #60;b#62;"), Not(ContainSubstring("<b>"))))

	tenant, _ := e.Account(shop, shop, cluster.Rule("*", "*", "get", "list"))
	partial := belay(e, "tree", "cm/copy", "-n", shop, as(e, tenant))
	e.Expect(partial.stdout).To(MatchRegexp(`(?s)source +unknown +bound.*<b> +live +ownerReference.*partial.*Belay's policies`))
	e.Expect(partial.code).To(Equal(3))
}
