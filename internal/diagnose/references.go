package diagnose

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// maxReferrers bounds the terminating objects that are read whole in the search for references to one.
const maxReferrers = 200

// reference is a field that may name another object, with the objects that the graph says it may mean.
type reference struct {
	graph.Reference
	targets []object.Ref
}

func (r reference) names(o *kube.Object) bool {
	return r.Name == string(o.UID) || slices.Contains(r.targets, o.Object.Ref)
}

// names is a graph that reads nothing. It knows only the kinds, which is enough to say what a field or an ownerReference names.
func (x *Examiner) names() *graph.Graph {
	return x.naming.get(func() *graph.Graph { return &graph.Graph{Kinds: x.cluster.Served()} })
}

// referencesOf lists the references in a section of an object: its spec, or its status.
func (x *Examiner) referencesOf(ctx context.Context, o *kube.Object, sections ...string) []reference {
	d := x.documentOf(ctx, o)
	content := object.Content{"spec": d.Spec, "status": d.Status}
	var all []reference
	for _, section := range sections {
		for _, r := range graph.References(section, content) {
			all = append(all, reference{r, x.names().Targets(&o.Object, r)})
		}
	}
	return all
}

// related follows the references between a group and other terminating objects. Controllers
// often wait for such an object, but nothing records that they do, so each link is a guess.
func (x *Examiner) related(ctx context.Context, group []*kube.Object) []*Finding {
	// The volume that an attachment names waits for the attachment, never the other way round.
	if group[0].Kind.GroupKind == attachmentKind {
		return nil
	}
	var links []string
	linked, seen := map[string][]*kube.Object{}, map[kube.Ref]bool{}
	for _, o := range group[:min(maxBranches, len(group))] {
		for i, other := range slices.Concat(x.namedTerminating(ctx, o), x.terminatingNear(ctx, o)) {
			if x.open[other.UID] || seen[other.Ref()] {
				continue
			}
			link := x.link(ctx, o, other, i < maxReferrers)
			if link == "" {
				continue
			}
			if linked[link] == nil {
				links = append(links, link)
			}
			linked[link], seen[other.Ref()] = append(linked[link], other), true
		}
	}
	var findings []*Finding
	for _, link := range links[:min(maxBranches, len(links))] {
		findings = append(findings, guess(causeReference, "its controller may be waiting for %s", link).
			about(linked[link]...).because(x.explainEach(ctx, linked[link])...))
	}
	return findings
}

// link describes other by what ties it to o, and is empty if nothing does.
func (x *Examiner) link(ctx context.Context, o, other *kube.Object, readOther bool) string {
	// What o goes with, such as its namespace or its owner, waits for o, and so doesn't explain it.
	if _, goes := x.goesWith(ctx, o, other); goes {
		return ""
	}
	for _, r := range x.references(ctx, o) {
		if r.names(other) {
			return "what it names in " + r.Path
		}
	}
	if !readOther {
		return ""
	}
	switch relation, _ := x.goesWith(ctx, other, o); relation {
	case graph.NativeOwner:
		return "what it owns"
	case graph.PrunedBy:
		return "what it prunes"
	}
	for _, r := range x.references(ctx, other) {
		if r.names(o) {
			return "what names it in " + r.Path
		}
	}
	return ""
}

func (x *Examiner) references(ctx context.Context, o *kube.Object) []reference {
	return x.referring.get(o.UID, func() []reference { return x.referencesOf(ctx, o, "spec", "status") })
}

// goesWith says in what way, if any, the deletion of another object may take o along.
func (x *Examiner) goesWith(ctx context.Context, o, other *kube.Object) (graph.Relation, bool) {
	edges := x.edges.get(o.UID, func() []graph.Edge {
		g := x.graph(ctx)
		if g == nil {
			return nil
		}
		// The world notes a failure as a blind spot.
		edges, _ := g.GoesWith(&o.Object)
		return edges
	})
	for _, edge := range edges {
		if edge.To.Ref == other.Object.Ref && cmp.Or(edge.To.UID, other.UID) == other.UID {
			return edge.Relation, true
		}
	}
	return graph.Asked, false
}

// terminatingNear lists the terminating objects that o can name without a namespace, or that can name it so.
func (x *Examiner) terminatingNear(ctx context.Context, o *kube.Object) []*kube.Object {
	const clusterScoped = "/"
	list := func(scope string, q kube.Query, counts func(kube.Kind) bool) []*kube.Object {
		return x.terminating.get(scope, func() []*kube.Object {
			if all, listed := x.terminating[metav1.NamespaceAll]; listed {
				return filter(all, func(o *kube.Object) bool { return cmp.Or(o.Namespace, clusterScoped) == scope })
			}
			if contents, listed := x.contents[scope]; listed && scope != metav1.NamespaceAll {
				return filter(contents.objects, (*kube.Object).Terminating)
			}
			// Events are many, and nothing waits for one.
			q.Kinds = filter(x.cluster.Kinds(), func(k kube.Kind) bool { return counts(k) && k.GroupKind != eventKind })
			q.Keep, q.Optional = (*kube.Object).Terminating, true
			objects, _ := x.cluster.List(ctx, q)
			return objects
		})
	}
	// What a GitOps object prunes may be anywhere.
	if o.Namespace == "" || graph.MayPrune(&o.Object) {
		return list(metav1.NamespaceAll, kube.Query{}, func(kube.Kind) bool { return true })
	}
	return slices.Concat(
		list(o.Namespace, kube.Query{Namespace: o.Namespace}, func(k kube.Kind) bool { return k.Namespaced }),
		list(clusterScoped, kube.Query{}, func(k kube.Kind) bool { return !k.Namespaced }))
}

// namedTerminating reads the terminating objects in other namespaces that o names in full.
func (x *Examiner) namedTerminating(ctx context.Context, o *kube.Object) []*kube.Object {
	if o.Namespace == "" {
		return nil
	}
	var objects []*kube.Object
	elsewhere := filter(x.references(ctx, o), func(r reference) bool {
		return len(r.targets) > 0 && r.Namespace != "" && r.Namespace != o.Namespace
	})
	for _, r := range elsewhere[:min(maxBranches, len(elsewhere))] {
		for _, target := range r.targets {
			if other, _ := x.cluster.Find(ctx, kube.RefTo(target)); other.Terminating() {
				objects = append(objects, other)
			}
		}
	}
	return objects
}

// declaredIn lists the first few references of a spec that are sure to name an object.
func (x *Examiner) declaredIn(ctx context.Context, o *kube.Object) []reference {
	declared := filter(x.referencesOf(ctx, o, "spec"), func(r reference) bool { return len(r.targets) > 0 && r.Declared() })
	return declared[:min(maxBranches, len(declared))]
}

// namedAndGone finds what a stuck object's spec names and that no longer exists, such as the credentials that its clean-up reads.
func (x *Examiner) namedAndGone(ctx context.Context, o *kube.Object) []*Finding {
	var findings []*Finding
	for _, r := range x.declaredIn(ctx, o) {
		if x.mayExist(ctx, o, r) {
			continue
		}
		if stated := filter(r.targets, func(target object.Ref) bool { return r.States(target.Kind) }); len(stated) > 0 {
			r.targets = stated
		}
		name := quoted(r.Name)
		f := guess(causeReferenceGone, "")
		if len(r.targets) == 1 {
			name = kube.RefTo(r.targets[0]).String()
			f.naming(kube.RefTo(r.targets[0]))
		}
		f.Summary = "its clean-up may need " + name + ", which it names in " + r.Path + " and which doesn't exist"
		fix := Fix{Risk: RiskSafe, Summary: "Create " + name + " again, and leave it until " + o.String() + " has gone."}
		if r.targets[0].Namespace == o.Namespace && x.inTerminatingNamespace(ctx, o) {
			fix.Summary = "Point " + r.Path + " at a copy of " + name + " in another namespace, if the kind allows that: " + o.Namespace + " accepts nothing new."
		}
		findings = append(findings, f.fix(fix))
	}
	return findings
}

// mayExist is false only if all that one of o's references may mean is known to be absent.
// Where the kind is only a guess, it may mean any other object of that name.
func (x *Examiner) mayExist(ctx context.Context, o *kube.Object, r reference) bool {
	for _, target := range r.targets {
		if _, err := x.cluster.Find(ctx, kube.RefTo(target)); !kube.Absent(err) {
			return true
		}
	}
	if slices.ContainsFunc(r.targets, func(target object.Ref) bool { return r.States(target.Kind) }) {
		return false
	}
	named := x.namedAlike(ctx, identity{cmp.Or(r.Namespace, o.Namespace), r.Name})
	// An export may lack any kind.
	complete := len(named.failures) == 0 && x.cluster.Discovery().Origin != cluster.FromExport
	return !complete || slices.ContainsFunc(named.objects, func(other *kube.Object) bool { return other.UID != o.UID })
}

// namedAlike lists the objects of any kind that have a name, in a namespace or outside all. An empty namespace stands for every one.
func (x *Examiner) namedAlike(ctx context.Context, name identity) listing {
	return x.namesakes.get(name, func() listing {
		namespaced, clusterScoped := partition(x.cluster.Kinds(), func(k kube.Kind) bool { return k.Namespaced })
		q := kube.Query{Namespace: name.Namespace, Kinds: namespaced, Fields: "metadata.name=" + name.Name, Optional: true}
		// An aggregated API may ignore the selector.
		q.Keep = func(o *kube.Object) bool { return o.Name == name.Name }
		inside, insideFailures := x.cluster.List(ctx, q)
		q.Namespace, q.Kinds = "", clusterScoped
		outside, outsideFailures := x.cluster.List(ctx, q)
		return listing{slices.Concat(inside, outside), slices.Concat(insideFailures, outsideFailures)}
	})
}
