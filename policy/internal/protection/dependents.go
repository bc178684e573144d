package protection

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/spec"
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
	names, namespaces := []string{""}, []string{""}
	if en.name != nil {
		if names = en.name.read(dependent, fields); len(names) == 0 {
			in.unresolved[dependent] = en.name.String()
		}
	}
	switch {
	case !namespaced:
	case en.namespace != nil:
		if namespaces = en.namespace.read(dependent, fields); len(namespaces) == 0 {
			in.unresolved[dependent] = en.namespace.String()
		}
	case en.local() && dependent.Namespace == "":
		namespaces, in.unresolved[dependent] = nil, "a namespace"
	case en.local():
		namespaces = []string{dependent.Namespace}
	}
	// Two paths through the same list belong together, item by item.
	paired := len(names) == len(namespaces)
	for i, name := range names {
		for j, namespace := range namespaces {
			if ref := (object.Ref{Namespace: namespace, Name: name}); !paired || i == j {
				in.byRef[ref] = append(in.byRef[ref], dependent)
			}
		}
	}
}
