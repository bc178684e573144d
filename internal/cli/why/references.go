package why

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// maxReferrers bounds the terminating objects that are read whole in the search for references to one.
const maxReferrers = 200

// reference is a string in a spec or a status that may name another object.
type reference struct {
	path  string
	value string
	// kind, group and namespace come from the fields beside it, and may be empty.
	kind, group, namespace string
	// role is what the field's name calls its target, in lower case: "volume" for volumeName.
	role string
}

var referenceSuffix = regexp.MustCompile(`(Name|Ref|Reference)s?$`)

func referencesIn(d document) []reference {
	var all []reference
	for _, f := range append(textFields("spec", d.Spec), textFields("status", d.Status)...) {
		r, field := reference{path: strings.Join(f.path, "."), value: f.value}, f.key()
		if field == "name" {
			field = f.path[len(f.path)-2]
			version, _ := schema.ParseGroupVersion(text(f.siblings, "apiVersion"))
			r.kind, r.namespace = text(f.siblings, "kind"), text(f.siblings, "namespace")
			r.group = cmp.Or(version.Group, text(f.siblings, "apiGroup"), text(f.siblings, "group"))
		}
		r.role = strings.ToLower(referenceSuffix.ReplaceAllString(field, ""))
		all = append(all, r)
	}
	return all
}

// names says whether the reference, found in from, means target. An equal name is not
// enough: the kind beside it, or else the field's own name, has to fit too.
func (r reference) names(from, target *kube.Object) bool {
	if r.value == string(target.UID) {
		return true
	}
	namespace := cmp.Or(r.namespace, from.Namespace)
	named := r.value == target.Name && (target.Namespace == "" || target.Namespace == namespace)
	if !named && r.value != target.Namespace+"/"+target.Name {
		return false
	}
	if r.kind != "" {
		return r.kind == target.Kind.Kind && (r.group == "" || r.group == target.Kind.Group)
	}
	// A shorter role, such as "id", would end too many kinds.
	const shortestRole = 3
	return len(r.role) >= shortestRole && slices.ContainsFunc([]string{strings.ToLower(target.Kind.Kind), target.Kind.Plural}, func(kind string) bool {
		return strings.HasSuffix(kind, r.role) || strings.HasSuffix(r.role, kind)
	})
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
			if x.open[other.UID] || seen[other.Ref()] || waitsFor(other, o) {
				continue
			}
			if link := x.link(ctx, o, other, i < maxReferrers); link != "" {
				if linked[link] == nil {
					links = append(links, link)
				}
				linked[link], seen[other.Ref()] = append(linked[link], other), true
			}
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
	for _, r := range referencesIn(x.documentOf(ctx, o)) {
		if r.names(o, other) {
			return "what it names in " + r.path
		}
	}
	if owns(o, other) {
		return "what it owns"
	}
	if readOther {
		for _, r := range referencesIn(x.documentOf(ctx, other)) {
			if r.names(other, o) {
				return "what names it in " + r.path
			}
		}
	}
	return ""
}

// waitsFor says that a is o's namespace, CRD or owner. Those wait for o, so they don't explain it.
func waitsFor(a, o *kube.Object) bool {
	return a.Ref() == namespaceRef(o.Namespace) || a.Ref() == definitionOf(o.Kind) || owns(a, o)
}

func owns(owner, o *kube.Object) bool {
	return slices.ContainsFunc(o.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner.UID })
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
			q.Kinds = filter(x.cluster.Kinds(), func(k kube.Kind) bool { return counts(k) && k.Resource() != "events" })
			q.Keep, q.Optional = (*kube.Object).Terminating, true
			objects, _ := x.cluster.List(ctx, q)
			return objects
		})
	}
	if o.Namespace == "" {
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
	elsewhere := filter(referencesIn(x.documentOf(ctx, o)), func(r reference) bool { return r.namespace != "" && r.namespace != o.Namespace })
	for _, r := range elsewhere[:min(maxBranches, len(elsewhere))] {
		for _, kind := range x.cluster.Kinds() {
			target := &kube.Object{Kind: kind, Object: policy.Object{Ref: policy.Ref{Namespace: r.namespace, Name: r.value}}}
			if !kind.Namespaced || !r.names(o, target) {
				continue
			}
			if other, _ := x.cluster.Get(ctx, kind, r.namespace, r.value); other.Terminating() {
				objects = append(objects, other)
			}
		}
	}
	return objects
}
