package policyfile

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// checkExpressions reports the fields that an expression reads and its objects can't
// have. Objects have no type in CEL, so such an expression compiles, and then always fails.
func (d *document) checkExpressions() {
	p, ok := d.policy.(*v1alpha1.OwnershipPolicy)
	if !ok {
		return
	}
	variables := map[string][]schema.GroupKind{
		"owner":           {{Group: p.Spec.Owner.Group, Kind: p.Spec.Owner.Kind}},
		"namespaceObject": {policy.KindNamespace},
	}
	for _, kind := range p.Spec.Children.Kinds {
		variables["child"] = append(variables["child"], kind.GroupKind())
	}
	if p.Spec.Related != nil {
		variables["related"] = []schema.GroupKind{p.Spec.Related.GroupKind()}
	}
	for _, e := range []struct{ path, text string }{
		{"spec.children.match", p.Spec.Children.Match}, {"spec.keepWhile", p.Spec.KeepWhile},
		{"spec.keepIf", p.Spec.KeepIf}, {"spec.sharedKeys", p.Spec.SharedKeys},
	} {
		for _, read := range fieldsRead(e.text) {
			if name, known := lackedByAll(variables[read[0]], read[1:]); name != "" {
				d.report(e.path, "%s has no field %q%s", strings.Join(read[:slices.Index(read[1:], name)+1], "."), name, suggestion(name, known))
			}
		}
	}
}

// fieldsRead returns each variable in an expression, followed by the fields that are selected from it.
func fieldsRead(text string) (reads [][]string) {
	env, err := cel.NewEnv(cel.OptionalTypes())
	if err != nil {
		return nil
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil
	}
	root := ast.NavigateAST(parsed.NativeRep())
	// A loop's variable may hide one of Belay's.
	var hidden []string
	for _, loop := range ast.MatchDescendants(root, ast.KindMatcher(ast.ComprehensionKind)) {
		hidden = append(hidden, loop.AsComprehension().IterVar())
	}
	// The macros that this parser doesn't expand show their variables as bare arguments.
	for _, call := range ast.MatchDescendants(root, ast.KindMatcher(ast.CallKind)) {
		if call := call.AsCall(); call.IsMemberFunction() && len(call.Args()) > 2 {
			hidden = append(hidden, call.Args()[0].AsIdent(), call.Args()[1].AsIdent())
		}
	}
	for _, e := range ast.MatchDescendants(root, ast.KindMatcher(ast.IdentKind)) {
		read := []string{e.AsIdent()}
		for name, outer := selected(e); name != ""; name, outer = selected(outer) {
			read = append(read, name)
		}
		if !slices.Contains(hidden, read[0]) {
			reads = append(reads, read)
		}
	}
	return reads
}

// selected returns the field that is selected from e, if one is, and the expression that selects it.
func selected(e ast.NavigableExpr) (string, ast.NavigableExpr) {
	outer, ok := e.Parent()
	switch {
	case ok && outer.Kind() == ast.SelectKind:
		return outer.AsSelect().FieldName(), outer
	case ok && outer.Kind() == ast.CallKind && slices.Contains([]string{operators.OptSelect, operators.Index, operators.OptIndex}, outer.AsCall().FunctionName()):
		name, _ := outer.AsCall().Args()[1].AsLiteral().(types.String)
		return string(name), outer
	}
	return "", nil
}

// lackedByAll returns the step of a path that none of the kinds has, with the fields that could stand there.
func lackedByAll(kinds []schema.GroupKind, path []string) (name string, known []string) {
	for _, kind := range kinds {
		t := builtIn()[kind]
		if t == nil {
			// Of another kind only the metadata is known, so another field is wrong only if it is nearly that word.
			if len(path) == 0 || nearest(path[0], []string{"metadata"}) == "" {
				return "", nil
			}
			t = reflect.TypeFor[metav1.PartialObjectMetadata]()
		}
		lacked, fields := firstUnknown(t, path)
		if lacked == "" {
			return "", nil
		}
		name, known = lacked, slices.Sorted(maps.Keys(fields))
	}
	return name, known
}
