package expr

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"belay.dev/belay/policy/object"
)

// FieldsOf returns the parts of one variable's object that the expressions read. Nil expressions are skipped.
// An object that is cut down to those parts gives the same results.
func FieldsOf(variable string, expressions ...*Expression) []object.FieldPath {
	var fields []object.FieldPath
	for _, e := range expressions {
		if e.Reads(variable) {
			fields = append(fields, e.reads[variable].fields...)
		}
	}
	return fields
}

// fieldsRead follows the value of e, which is the field at those steps, up the syntax tree.
// Where it can't tell what becomes of the value, all of it counts as read.
func fieldsRead(e ast.NavigableExpr, steps []string) []object.FieldPath {
	parent, ok := e.Parent()
	if !ok {
		return whole(steps)
	}
	switch parent.Kind() {
	case ast.SelectKind:
		field := below(steps, parent.AsSelect().FieldName())
		if parent.AsSelect().IsTestOnly() {
			return presence(field)
		}
		return fieldsRead(parent, field)
	case ast.CallKind:
		return fieldsReadByCall(parent, e, steps)
	case ast.ComprehensionKind:
		if isRangeOf(parent, e) {
			return fieldsReadByLoop(parent, steps)
		}
	case ast.ListKind:
		// As in [a, b].exists(x, ...), where x stands for the value itself.
		if loop, ok := parent.Parent(); ok && isRangeOf(loop, parent) && !loop.AsComprehension().HasIterVar2() {
			return fieldsReadThrough(loop, loop.AsComprehension().IterVar(), steps)
		}
	}
	return whole(steps)
}

func fieldsReadByCall(e, operand ast.NavigableExpr, steps []string) []object.FieldPath {
	call := e.AsCall()
	isArgument := func(i int) bool { return call.Args()[i].ID() == operand.ID() }
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if !isArgument(0) {
			break
		}
		if key, constant := call.Args()[1].AsLiteral().(types.String); constant {
			return fieldsRead(e, below(steps, string(key)))
		}
		return fieldsRead(e, below(steps, object.AnyKey))
	case operators.In:
		if !isArgument(1) {
			break
		}
		// Only under metadata is it known to be a map and not a list.
		key, constant := call.Args()[0].AsLiteral().(types.String)
		if constant && slices.Equal(steps, []string{"metadata", "annotations"}) {
			return presence(below(steps, string(key)))
		}
		return whole(below(steps, object.EachItem))
	case "orValue", "value":
		return append(presence(steps), fieldsRead(e, steps)...)
	case "hasValue":
		return presence(steps)
	case overloads.Size:
		return presence(below(steps, object.EachItem))
	}
	if comparedWithNull(operand) {
		return presence(steps)
	}
	return whole(steps)
}

func isRangeOf(loop, e ast.NavigableExpr) bool {
	return loop.Kind() == ast.ComprehensionKind && loop.AsComprehension().IterRange().ID() == e.ID()
}

// fieldsReadByLoop follows the items of the field at those steps through a macro such as exists.
func fieldsReadByLoop(e ast.NavigableExpr, steps []string) []object.FieldPath {
	loop, items := e.AsComprehension(), below(steps, object.EachItem)
	if loop.HasIterVar2() {
		return fieldsReadThrough(e, loop.IterVar2(), below(steps, object.AnyKey))
	}
	return fieldsReadThrough(e, loop.IterVar(), items)
}

// fieldsReadThrough follows each use of a loop's variable, which stands for the field at those steps.
func fieldsReadThrough(loop ast.NavigableExpr, variable string, steps []string) []object.FieldPath {
	fields := presence(steps)
	for _, part := range loop.Children() {
		// A variable of the same name in the range is another one.
		if isRangeOf(loop, part) {
			continue
		}
		for _, ident := range ast.MatchDescendants(part, ast.KindMatcher(ast.IdentKind)) {
			if ident.AsIdent() == variable {
				fields = append(fields, fieldsRead(ident, steps)...)
			}
		}
	}
	return fields
}

func below(steps []string, step string) []string { return append(slices.Clip(steps), step) }

func whole(steps []string) []object.FieldPath { return []object.FieldPath{{Steps: steps}} }

func presence(steps []string) []object.FieldPath {
	return []object.FieldPath{{Steps: steps, PresenceOnly: true}}
}
