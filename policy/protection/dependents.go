package protection

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
)

// index has a policy's dependents by the object that each names under one entry. An empty name or namespace stands for any.
type index struct {
	byRef map[object.Ref][]*object.Object
	// unresolved has the dependents that lack what the entry reads, with what that is.
	unresolved map[*object.Object]string
}

type indexKey struct {
	entry *entry
	// namespace confines the dependents, unless it is empty.
	namespace string
}

// local says that a dependent can name only objects in its own namespace.
func (en *entry) local() bool { return en.name != nil && en.namespace == nil }

// dependentsOf lists the dependents that need an object under one entry.
func (e *evaluation) dependentsOf(p *Policy, en *entry, o *object.Object) ([]*object.Object, error) {
	key := indexKey{entry: en}
	if en.local() {
		key.namespace = o.Namespace
	}
	in, err := e.index(p, key)
	var dependents []*object.Object
	for _, ref := range slices.Compact([]object.Ref{{Namespace: o.Namespace, Name: o.Name}, {Name: o.Name}, {Namespace: o.Namespace}, {}}) {
		dependents = append(dependents, in.byRef[ref]...)
	}
	return slices.DeleteFunc(dependents, func(d *object.Object) bool { return d.UID == o.UID }), err
}

// index returns what could be read, even with an error.
func (e *evaluation) index(p *Policy, key indexKey) (*index, error) {
	return e.indexes.get(key, func() (*index, error) {
		in, en := &index{byRef: map[object.Ref][]*object.Object{}, unresolved: map[*object.Object]string{}}, key.entry
		var blind error
		for _, kind := range spec.KindsOf(p.dependents) {
			namespace := key.namespace
			if !e.set.kinds[kind].Namespaced {
				namespace = ""
			}
			all, err := e.list(kind, namespace)
			dependents := slices.DeleteFunc(slices.Clone(all), func(o *object.Object) bool { return !p.isDependent(o) })
			var fields map[types.UID]Fields
			if len(en.paths()) > 0 && err == nil {
				fields, err = e.world.Fields(dependents)
			}
			if blind = cmp.Or(blind, err); err != nil {
				continue
			}
			for _, dependent := range dependents {
				in.add(en, dependent, fields[dependent.UID], e.set.kinds[en.Kind].Namespaced)
			}
		}
		return in, blind
	})
}

func (in *index) add(en *entry, dependent *object.Object, fields Fields, namespaced bool) {
	names := []Text{{}}
	if en.name != nil {
		names = en.name.read(dependent, fields)
	}
	if len(names) == 0 {
		in.unresolved[dependent] = en.name.String()
	}
	namespacesBeside := en.namespacesIn(dependent, fields)
	for _, name := range names {
		namespaces := []string{""}
		if namespaced {
			namespaces = namespacesBeside(name)
		}
		if len(namespaces) == 0 {
			in.unresolved[dependent] = "a namespace"
		}
		if len(namespaces) == 0 && en.namespace != nil {
			in.unresolved[dependent] = en.namespace.String()
		}
		for _, namespace := range namespaces {
			ref := object.Ref{Namespace: namespace, Name: name.Value}
			in.byRef[ref] = append(in.byRef[ref], dependent)
		}
	}
}

// namespacesIn returns a function that says in which namespaces a dependent means one of its names. An empty one stands for any.
func (en *entry) namespacesIn(dependent *object.Object, fields Fields) func(name Text) []string {
	if en.name == nil && en.namespace == nil {
		return func(Text) []string { return []string{""} }
	}
	lists := sharedLists(en.name, en.namespace)
	item := func(text Text) string { return fmt.Sprint(text.Position[:lists]) }
	byItem := map[string][]string{}
	if en.namespace != nil {
		for _, namespace := range en.namespace.read(dependent, fields) {
			byItem[item(namespace)] = append(byItem[item(namespace)], namespace.Value)
		}
	}
	// As everywhere in Kubernetes, a reference without a namespace means the dependent's own.
	defaultsToOwn := dependent.Namespace != "" && (en.local() || en.name.varies())
	return func(name Text) []string {
		namespaces := byItem[item(name)]
		if len(namespaces) == 0 && defaultsToOwn {
			return []string{dependent.Namespace}
		}
		return namespaces
	}
}
