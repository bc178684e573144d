package snapshot

import (
	"maps"
	"slices"
	"strconv"

	"belay.dev/belay/policy/object"
)

// selection is a tree of the parts of a JSON value that are to be kept.
type selection struct {
	// whole keeps all of the value. Without it, a value that is selected stays in place, but empty.
	whole bool
	// below is by key, by a list's index, or under object.EachItem or object.AnyKey.
	below map[string]*selection
}

func selecting(paths ...object.FieldPath) *selection {
	s := &selection{}
	for _, path := range paths {
		s.add(path)
	}
	return s
}

func (s *selection) add(path object.FieldPath) {
	for _, step := range path.Steps {
		if s.below == nil {
			s.below = map[string]*selection{}
		}
		if s.below[step] == nil {
			s.below[step] = &selection{}
		}
		s = s.below[step]
	}
	s.whole = s.whole || !path.PresenceOnly
}

// selections keeps what any one of them does.
type selections []*selection

func (all selections) at(steps ...string) (below selections) {
	for _, s := range all {
		for _, step := range steps {
			if next := s.below[step]; next != nil {
				below = append(below, next)
			}
		}
	}
	return below
}

// pick returns the selected parts of a value. A list keeps its length, so that its items keep their places.
func (all selections) pick(value any) any {
	if slices.ContainsFunc(all, func(s *selection) bool { return s.whole }) {
		return value
	}
	readsItems := len(all.at(object.EachItem)) > 0
	switch value := value.(type) {
	case object.Content:
		picked := object.Content{}
		for key, field := range value {
			if below := all.at(key, object.AnyKey); len(below) > 0 || readsItems {
				picked[key] = below.pick(field)
			}
		}
		return picked
	case []any:
		picked := make([]any, len(value))
		for i, item := range value {
			picked[i] = all.at(strconv.Itoa(i), object.EachItem, object.AnyKey).pick(item)
		}
		return picked
	case string:
		if readsItems {
			return value
		}
		return ""
	case bool:
		return false
	case nil:
		return nil
	}
	return int64(0)
}

// text is one string in an object.
type text struct {
	value string
	// keys lead to it. Place also has the index in each list on the way.
	keys, place []string
	// siblings is the JSON object that holds it, and holder is that object's place.
	siblings object.Content
	holder   []string
}

// beside is the path of another field of the same JSON object.
func (t text) beside(key string) object.FieldPath {
	return object.FieldPath{Steps: append(slices.Clip(t.holder), key)}
}

// textsIn lists the strings in an object's spec or status, in a stable order.
func textsIn(o object.Content, section string) []text {
	var all []text
	var walk func(at text, value any)
	walk = func(at text, value any) {
		switch value := value.(type) {
		case string:
			at.value = value
			all = append(all, at)
		case []any:
			for i, item := range value {
				inList := at
				inList.place = append(slices.Clip(at.place), strconv.Itoa(i))
				walk(inList, item)
			}
		case object.Content:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(text{keys: append(slices.Clip(at.keys), key), place: append(slices.Clip(at.place), key), siblings: value, holder: at.place}, value[key])
			}
		}
	}
	if fields, isMap := o[section].(object.Content); isMap {
		walk(text{keys: []string{section}, place: []string{section}}, fields)
	}
	return all
}
