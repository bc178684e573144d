package policyfile

import (
	"maps"
	"reflect"
	"strings"
)

// fieldsOf returns the fields of an API type by their names in JSON. It looks through
// pointers and lists, and returns nil for a map or a scalar, which have no fixed fields.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	// A type that encodes itself, such as a time, doesn't show its Go fields.
	if _, custom := reflect.PointerTo(t).MethodByName("MarshalJSON"); t.Kind() != reflect.Struct || custom {
		return nil
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			maps.Copy(fields, fieldsOf(f.Type))
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	return fields
}

// firstUnknown follows a path through an API type. It returns the first step that the
// type lacks with the fields that it has there, or "" if it lacks none.
func firstUnknown(t reflect.Type, path []string) (string, map[string]reflect.Type) {
	for _, name := range path {
		fields := fieldsOf(t)
		if fields == nil {
			break
		}
		if t = fields[name]; t == nil {
			return name, fields
		}
	}
	return "", nil
}
