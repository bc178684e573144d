package policy

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
)

// The variables of an expression.
const (
	varChild     = "child"
	varOwner     = "owner"
	varNamespace = "namespaceObject"
	varRelated   = "related"
)

// Kubernetes' own environment, which brings its libraries and its limit on the cost of one evaluation.
var baseEnvironment = sync.OnceValue(func() *cel.Env {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv()
})

// expression is a compiled CEL expression.
type expression struct {
	field, text string
	program     cel.Program
	// reads has an entry for each variable in use.
	reads map[string]*reads
}

// evalError is a failure of an expression itself. Unlike a failed read, trying again won't cure it.
type evalError struct{ error }

func compileExpression(text string, result *cel.Type, path *field.Path, errs *field.ErrorList, variables ...string) *expression {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	e := &expression{field: path.String(), text: text}
	if err := e.compile(result, variables); err != nil {
		*errs = append(*errs, field.Invalid(path, text, err.Error()))
	}
	return e
}

func (e *expression) compile(result *cel.Type, variables []string) error {
	if len(e.text) > maxExpression {
		return fmt.Errorf("may not be longer than %d bytes", maxExpression)
	}
	declarations := make([]cel.EnvOption, len(variables))
	for i, name := range variables {
		declarations[i] = cel.Variable(name, cel.DynType)
	}
	env, err := baseEnvironment().Extend(declarations...)
	if err != nil {
		return err
	}
	ast, issues := env.Compile(e.text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return fmt.Errorf("doesn't compile: %s at line %d, column %d (the variables are %s)",
			first.Message, first.Location.Line(), first.Location.Column()+1, strings.Join(variables, ", "))
	}
	if out := ast.OutputType(); !result.IsAssignableType(out) && !out.IsAssignableType(result) {
		return fmt.Errorf("must give %s, not %s", result, out)
	}
	e.reads = analyze(ast, variables)
	e.program, err = env.Program(ast)
	return err
}

// scope gives an expression's variables their objects. A missing one is null.
type scope struct {
	child, owner, namespace, related *Object
}

func (e *expression) eval(c Cluster, in scope) (ref.Val, error) {
	if e.program == nil {
		return nil, evalError{fmt.Errorf("%s doesn't compile", e.field)}
	}
	objects := map[string]*Object{varChild: in.child, varOwner: in.owner, varNamespace: in.namespace, varRelated: in.related}
	values, secret := make(map[string]any, len(e.reads)), false
	for name, reads := range e.reads {
		switch o := objects[name]; {
		case o == nil:
			values[name] = nil
		case !reads.whole:
			values[name] = metadataContent(o)
		default:
			content, err := c.Content(o)
			if err != nil {
				return nil, err
			}
			if content == nil {
				return nil, evalError{fmt.Errorf("%s reads %s, which is gone", e.field, o.Ref)}
			}
			values[name], secret = content, secret || o.Kind == kindSecret
		}
	}
	value, _, err := e.program.Eval(values)
	if err == nil {
		return value, nil
	}
	// CEL quotes values in its errors. Only a key that the expression itself spells is known not to be secret.
	if key, missing := strings.CutPrefix(err.Error(), "no such key: "); secret && (!missing || !strings.Contains(e.text, key)) {
		err = errors.New("the cause is withheld, since it could quote a Secret")
	}
	return nil, evalError{fmt.Errorf("%s failed: %w", e.field, err)}
}

func (e *expression) holds(c Cluster, in scope) (bool, error) {
	value, err := e.eval(c, in)
	if err != nil {
		return false, err
	}
	result, ok := value.Value().(bool)
	if !ok {
		return false, evalError{fmt.Errorf("%s gave a %s, not a bool", e.field, value.Type().TypeName())}
	}
	return result, nil
}

func (e *expression) strings(c Cluster, in scope) ([]string, error) {
	value, err := e.eval(c, in)
	if err != nil {
		return nil, err
	}
	native, _ := value.ConvertToNative(reflect.TypeFor[[]string]())
	result, ok := native.([]string)
	if !ok {
		return nil, evalError{fmt.Errorf("%s didn't give a list of strings", e.field)}
	}
	return result, nil
}

// metadataContent stands in for the whole object where an expression reads nothing else.
func metadataContent(o *Object) Content {
	metadata := Content{"name": o.Name, "labels": o.Labels, "annotations": o.Annotations}
	if o.Namespace != "" {
		metadata["namespace"] = o.Namespace
	}
	if o.UID != "" {
		metadata["uid"] = string(o.UID)
	}
	return Content{"kind": o.Kind.Kind, "metadata": metadata}
}
