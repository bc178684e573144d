package tree

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/safetext"
)

// name copes with an owner that is known only by its UID.
func (n *Node) name() string {
	if n.Object.Name == "" {
		return n.Object.Kind + " with UID " + string(n.UID)
	}
	return n.Object.String()
}

func (n *Node) state() string {
	text := string(n.State)
	if len(n.Finalizers) > 0 {
		text += " (" + strings.Join(n.Finalizers, ", ") + ")"
	}
	if n.Keep {
		text += ", keep"
	}
	switch due := n.Due.Format("2006-01-02 15:04:05 UTC"); {
	case n.Due.After(time.Now()):
		text += ", goes by " + due
	case !n.Due.IsZero():
		text += ", due to go since " + due
	}
	if n.ProtectedBy != "" {
		text += ", protected by " + n.ProtectedBy
	}
	return text
}

func (n *Node) relation() string {
	var parts []string
	if n.Claim != "" {
		parts = append(parts, fmt.Sprintf("%s (%s)", n.Claim, strings.Join(n.Policies, ", ")))
	}
	if n.OwnerReference {
		parts = append(parts, "ownerReference")
	}
	if n.Relation != "" {
		parts = append(parts, n.Relation)
	}
	return strings.Join(parts, ", ")
}

// Print writes the tree for people.
func (t *Tree) Print(p *display.Printer) {
	var rows [][]string
	var add func(nodes []*Node, indent string, next func(*Node) []*Node)
	add = func(nodes []*Node, indent string, next func(*Node) []*Node) {
		for i, n := range nodes {
			entry, below := display.Branch(indent, i == len(nodes)-1)
			if entry += n.name(); n.Repeated {
				entry += " (see above)"
			}
			rows = append(rows, []string{entry, n.state(), n.relation()})
			add(next(n), below, next)
		}
	}
	section := func(title string, next func(*Node) []*Node) {
		rows = [][]string{{t.name(), t.state(), ""}}
		add(next(t.Node), "", next)
		p.Table([]string{title, "STATE", "RELATION"}, rows)
	}
	if len(t.Owners) > 0 {
		section("OWNERS", func(n *Node) []*Node { return n.Owners })
	}
	if len(t.Owners) > 0 && len(t.Children) > 0 {
		p.Line()
	}
	if len(t.Children) > 0 {
		section("CHILDREN", func(n *Node) []*Node { return n.Children })
	}
	if len(t.Owners)+len(t.Children) == 0 {
		p.Linef("%s is %s. No owner or child of it was found.", t.name(), t.state())
	}
	p.BlindSpots(t.BlindSpots)
}

// edge points from an owner to a child. Of the two, outer is further from the root, and so records their relation.
type edge struct {
	owner, child int
	outer        *Node
}

// graph numbers each object once, the root first.
func (t *Tree) graph() (nodes []*Node, edges []edge) {
	ids, drawn := map[string]int{}, map[[2]int]bool{}
	id := func(n *Node) int {
		key := cmp.Or(string(n.UID), n.Object.Group+"/"+n.name())
		if _, known := ids[key]; !known {
			ids[key], nodes = len(nodes), append(nodes, n)
		}
		return ids[key]
	}
	connect := func(owner, child, outer *Node) {
		if ends := [2]int{id(owner), id(child)}; !drawn[ends] {
			drawn[ends], edges = true, append(edges, edge{ends[0], ends[1], outer})
		}
	}
	var walk func(*Node)
	walk = func(n *Node) {
		for _, owner := range n.Owners {
			connect(owner, n, owner)
			walk(owner)
		}
		for _, child := range n.Children {
			connect(n, child, child)
			walk(child)
		}
	}
	id(t.Node)
	walk(t.Node)
	return nodes, edges
}

// Dot writes the tree for Graphviz. An edge that is no claim of Belay's is dashed.
func (t *Tree) Dot(p *display.Printer) {
	nodes, edges := t.graph()
	p.Linef("digraph family {")
	p.Linef("  rankdir=LR;")
	p.Linef("  node [shape=box];")
	for i, n := range nodes {
		p.Linef("  n%d [label=%s];", i, safetext.Dot(n.name(), n.state()))
	}
	for _, e := range edges {
		style := "solid"
		if e.outer.Claim == "" {
			style = "dashed"
		}
		p.Linef("  n%d -> n%d [label=%s, style=%s];", e.owner, e.child, safetext.Dot(e.outer.relation()), style)
	}
	p.Linef("}")
}

// Mermaid writes the same drawing as a Mermaid flowchart.
func (t *Tree) Mermaid(p *display.Printer) {
	nodes, edges := t.graph()
	p.Linef("flowchart LR")
	for i, n := range nodes {
		p.Linef("  n%d[%s]", i, safetext.Mermaid(n.name(), n.state()))
	}
	for _, e := range edges {
		arrow := "-->"
		if e.outer.Claim == "" {
			arrow = "-.->"
		}
		p.Linef("  n%d %s|%s| n%d", e.owner, arrow, safetext.Mermaid(e.outer.relation()), e.child)
	}
}
