package expr

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"belay.dev/belay/policy/object"
)

// reads is what an expression needs of one variable.
type reads struct {
	// whole means more than the name, namespace, UID, labels and annotations.
	whole bool
	// keys are those that the cache must keep, and inputs those that the guard must cover.
	keys   object.Keys
	inputs Inputs
	// fields are the parts of the whole object that a snapshot must keep.
	fields []object.FieldPath
}

// analyze finds what an expression reads, so that whole objects are fetched only when they must be.
func analyze(checked *cel.Ast, variables []string) map[string]*reads {
	found := map[string]*reads{}
	for _, ident := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		for _, name := range variables {
			if ident.AsIdent() != name {
				continue
			}
			if found[name] == nil {
				found[name] = &reads{}
			}
			found[name].add(ident)
			found[name].inputs.add(ident)
			found[name].fields = append(found[name].fields, fieldsRead(ident, nil)...)
		}
	}
	return found
}

func (r *reads) add(variable ast.NavigableExpr) {
	top, access := accessed(variable)
	if top == "kind" || comparedWithNull(variable) {
		return
	}
	if top != "metadata" {
		r.whole = true
		return
	}
	name, access := accessed(access)
	switch name {
	case "name", "namespace", "uid":
	case "labels":
		key, _ := accessed(access)
		r.keys.Labels.Add(key)
		r.keys.Labels.All = r.keys.Labels.All || key == ""
	case "annotations":
		// Annotations can be as large as the object, so they are never all cached.
		key, _ := accessed(access)
		r.whole = r.whole || key == "" && !isPresenceTest(access) || key == "kubectl.kubernetes.io/last-applied-configuration"
		r.keys.Annotations.Add(key)
	default:
		r.whole = true
	}
}

// accessed returns the constant key by which e is read, and the expression that reads it.
func accessed(e ast.NavigableExpr) (string, ast.NavigableExpr) {
	parent, ok := e.Parent()
	if !ok {
		return "", nil
	}
	if parent.Kind() == ast.SelectKind {
		return parent.AsSelect().FieldName(), parent
	}
	if parent.Kind() != ast.CallKind {
		return "", nil
	}
	var key ast.Expr
	switch call := parent.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		key = call.Args()[1]
	case operators.In:
		key = call.Args()[0]
	default:
		return "", nil
	}
	if text, ok := key.AsLiteral().(types.String); ok {
		return string(text), parent
	}
	return "", nil
}

func isPresenceTest(e ast.NavigableExpr) bool {
	return e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly()
}

func comparedWithNull(e ast.NavigableExpr) bool {
	parent, ok := e.Parent()
	if !ok || parent.Kind() != ast.CallKind {
		return false
	}
	call := parent.AsCall()
	if call.FunctionName() != operators.Equals && call.FunctionName() != operators.NotEquals {
		return false
	}
	return call.Args()[0].AsLiteral() == types.NullValue || call.Args()[1].AsLiteral() == types.NullValue
}

// KeysOf returns the labels and annotations that the expressions read on one variable. Nil expressions are skipped.
func KeysOf(variable string, expressions ...*Expression) object.Keys {
	var keys object.Keys
	for _, e := range expressions {
		if e.Reads(variable) {
			keys.Merge(e.reads[variable].keys)
		}
	}
	return keys
}
