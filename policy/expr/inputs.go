package expr

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"belay.dev/belay/policy/object"
)

// Inputs are the labels, annotations and references of one object on which the results of expressions depend.
type Inputs struct {
	// Keys are those that the expressions spell out.
	Keys       object.Keys
	References bool
	// Computed says that an expression also reads keys that are known only when it runs.
	Computed bool
}

// Merge adds the other's inputs.
func (in *Inputs) Merge(other Inputs) {
	in.Keys.Merge(other.Keys)
	in.References, in.Computed = in.References || other.References, in.Computed || other.Computed
}

// Empty says whether there is no input.
func (in Inputs) Empty() bool { return !in.References && !in.Computed && object.Keys{}.Covers(in.Keys) }

// InputsOf returns the inputs that the expressions take from one variable. Nil expressions are skipped.
func InputsOf(variable string, expressions ...*Expression) Inputs {
	var all Inputs
	for _, e := range expressions {
		if e.Reads(variable) {
			all.Merge(e.reads[variable].inputs)
		}
	}
	return all
}

// add follows one use of a variable down to the keys that it reads.
func (in *Inputs) add(variable ast.NavigableExpr) {
	in.eachField(variable, func(field string, metadata ast.NavigableExpr) {
		if field != "metadata" {
			return
		}
		in.eachField(metadata, func(field string, value ast.NavigableExpr) {
			switch field {
			case "labels":
				in.eachField(value, func(key string, _ ast.NavigableExpr) { in.Keys.Labels.Add(key) })
			case "annotations":
				in.eachField(value, func(key string, _ ast.NavigableExpr) { in.Keys.Annotations.Add(key) })
			case "ownerReferences":
				in.References = true
			}
		})
	})
}

// eachField visits the fields that are read of a value by name. Any other use could read every key beneath it.
func (in *Inputs) eachField(value ast.NavigableExpr, visit func(field string, access ast.NavigableExpr)) {
	if isPresenceTest(value) {
		return
	}
	seen := map[int64]bool{}
	for queue := []ast.NavigableExpr{value}; len(queue) > 0; queue = queue[1:] {
		e := queue[0]
		if seen[e.ID()] {
			continue
		}
		seen[e.ID()] = true
		if field, access := accessed(e); field != "" {
			visit(field, access)
		} else if next, ok := passedOn(e); ok {
			queue = append(queue, next...)
		} else if !comparedWithNull(e) {
			in.Computed = true
		}
	}
}

// passedOn returns the expressions that take the value of e unchanged, if its parent does nothing else with it.
func passedOn(e ast.NavigableExpr) ([]ast.NavigableExpr, bool) {
	parent, ok := e.Parent()
	if !ok {
		return nil, false
	}
	if parent.Kind() == ast.CallKind {
		return []ast.NavigableExpr{parent}, slices.Contains([]string{"orValue", "value", "dyn", operators.Conditional}, parent.AsCall().FunctionName())
	}
	// CEL has no way to name a value but a comprehension over a list that holds it.
	loop, ok := parent.Parent()
	if !ok || parent.Kind() != ast.ListKind || loop.Kind() != ast.ComprehensionKind || loop.AsComprehension().IterRange().ID() != parent.ID() {
		return nil, false
	}
	name := loop.AsComprehension().IterVar()
	if loop.AsComprehension().HasIterVar2() {
		name = loop.AsComprehension().IterVar2()
	}
	return ast.MatchDescendants(loop, func(e ast.NavigableExpr) bool { return e.Kind() == ast.IdentKind && e.AsIdent() == name }), true
}
