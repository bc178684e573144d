package policyfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"

	kjson "sigs.k8s.io/json"
)

// Entries reads a file that is a list of T, such as a list of exceptions. An entry
// with a field that T lacks, or for which visit fails, is a problem at its line.
func Entries[T any](path string, stdin io.Reader, visit func(T, Place) error) ([]Problem, error) {
	c := &Contents{}
	c.add = func(d *document) {
		entries, isList := d.value.([]any)
		if !isList {
			c.Problems = append(c.Problems, d.problem("", "not a list; begin each entry with a dash"))
		}
		for i, value := range entries {
			place := d.placeOf(fmt.Sprintf("[%d]", i))
			entry, err := decodeEntry[T](value)
			if err == nil {
				err = visit(entry, place)
			}
			if err != nil {
				c.Problems = append(c.Problems, Problem{Place: place, Message: err.Error()})
			}
		}
	}
	err := c.readAll([]string{path}, false, stdin)
	return c.Problems, err
}

func decodeEntry[T any](value any) (entry T, err error) {
	known := slices.Sorted(maps.Keys(fieldsOf(reflect.TypeFor[T]())))
	fields, isObject := value.(map[string]any)
	if !isObject {
		return entry, errors.New("an entry must be a map" + suggestion("", known))
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(known, name) {
			return entry, fmt.Errorf("unknown field %q%s", name, suggestion(name, known))
		}
	}
	encoded, err := json.Marshal(fields)
	if err != nil {
		return entry, err
	}
	err = kjson.UnmarshalCaseSensitivePreserveInts(encoded, &entry)
	return entry, err
}
