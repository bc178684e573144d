package policyfile

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// checkExpressions reports the fields that an expression reads and its objects can't
// have. Objects have no type in CEL, so such an expression compiles, and then always fails.
func (d *document) checkExpressions(defined schemas) {
	p, ok := d.policy.(*v1alpha1.OwnershipPolicy)
	if !ok {
		return
	}
	variables := map[string][]schema.GroupKind{
		"owner":           {{Group: p.Spec.Owner.Group, Kind: p.Spec.Owner.Kind}},
		"namespaceObject": {object.KindNamespace},
	}
	for _, kind := range p.Spec.Children.Kinds {
		variables["child"] = append(variables["child"], kind.GroupKind())
	}
	relatedMatch, suffixMatch := "", ""
	if p.Spec.Owner.From != nil {
		suffixMatch = p.Spec.Owner.From.SuffixMatch
	}
	if p.Spec.Related != nil {
		relatedMatch = p.Spec.Related.Match
		variables["related"] = []schema.GroupKind{p.Spec.Related.GroupKind()}
	}
	for _, e := range []struct{ path, text string }{
		{"spec.children.match", p.Spec.Children.Match}, {"spec.keepWhile", p.Spec.KeepWhile},
		{"spec.keepIf", p.Spec.KeepIf}, {"spec.sharedKeys", p.Spec.SharedKeys}, {"spec.related.match", relatedMatch},
		{"spec.owner.from.suffixMatch", suffixMatch},
	} {
		for _, read := range fieldsRead(e.text) {
			if name, known := defined.lackedByAll(variables[read[0]], read[1:]); name != "" {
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
