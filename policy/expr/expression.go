package expr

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

	"belay.dev/belay/policy/object"
)

const maxLength = 4096

// The variables of an expression.
const (
	Child     = "child"
	Owner     = "owner"
	Namespace = "namespaceObject"
	Related   = "related"
)

// Kubernetes' own environment, which brings its libraries and its limit on the cost of one evaluation.
var baseEnvironment = sync.OnceValue(func() *cel.Env {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv()
})

// Expression is a compiled CEL expression.
type Expression struct {
	field, text string
	program     cel.Program
	// reads has an entry for each variable in use.
	reads map[string]*reads
}

// evalError is a failure of an expression itself. Unlike a failed read, trying again won't cure it.
type evalError struct{ error }

// Failure marks an error as one that trying again won't cure.
func Failure(err error) error { return evalError{err} }

// Failed says whether an error is a failure of an expression, rather than of a read.
func Failed(err error) bool { return errors.As(err, &evalError{}) }

// Compile compiles an expression over the given variables. It returns nil for one that is not set.
func Compile(text string, result *cel.Type, path *field.Path, errs *field.ErrorList, variables ...string) *Expression {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	e := &Expression{field: path.String(), text: text}
	if err := e.compile(result, variables); err != nil {
		*errs = append(*errs, field.Invalid(path, text, err.Error()))
	}
	return e
}

func (e *Expression) compile(result *cel.Type, variables []string) error {
	if len(e.text) > maxLength {
		return fmt.Errorf("may not be longer than %d bytes", maxLength)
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
	e.program, err = env.Program(ast, bounded(env)...)
	return err
}

// Scope gives an expression's variables their objects. A missing one is null.
type Scope struct {
	Child, Owner, Namespace, Related *object.Object
}

// With returns the scope with another object for one variable.
func (in Scope) With(variable string, o *object.Object) Scope {
	switch variable {
	case Child:
		in.Child = o
	case Owner:
		in.Owner = o
	case Namespace:
		in.Namespace = o
	case Related:
		in.Related = o
	}
	return in
}

func (e *Expression) eval(c object.Cluster, in Scope) (ref.Val, error) {
	if e.program == nil {
		return nil, evalError{fmt.Errorf("%s doesn't compile", e.field)}
	}
	objects := map[string]*object.Object{Child: in.Child, Owner: in.Owner, Namespace: in.Namespace, Related: in.Related}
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
			values[name], secret = content, secret || o.Kind == object.KindSecret
		}
	}
	turns <- struct{}{}
	value, _, err := e.program.Eval(values)
	<-turns
	if err == nil {
		return value, nil
	}
	// CEL quotes values in its errors. Only a key that the expression itself spells is known not to be secret.
	if key, missing := strings.CutPrefix(err.Error(), "no such key: "); secret && !overLimit(err) && (!missing || !strings.Contains(e.text, key)) {
		err = errors.New("the cause is withheld, since it could quote a Secret")
	}
	return nil, evalError{fmt.Errorf("%s failed: %.500s", e.field, err.Error())}
}

// Bool evaluates an expression that gives a bool.
func (e *Expression) Bool(c object.Cluster, in Scope) (bool, error) {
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

// Strings evaluates an expression that gives a list of strings.
func (e *Expression) Strings(c object.Cluster, in Scope) ([]string, error) {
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
func metadataContent(o *object.Object) object.Content {
	metadata := object.Content{"name": o.Name, "labels": o.Labels, "annotations": o.Annotations}
	if o.Namespace != "" {
		metadata["namespace"] = o.Namespace
	}
	if o.UID != "" {
		metadata["uid"] = string(o.UID)
	}
	return object.Content{"kind": o.Kind.Kind, "metadata": metadata}
}

// Reads says whether the expression uses the variable. A nil expression uses none.
func (e *Expression) Reads(variable string) bool { return e != nil && e.reads[variable] != nil }

// PassesAll says whether the expression may be true whatever the variable's object is.
func (e *Expression) PassesAll(variable string) bool {
	return e == nil || e.program != nil && !e.Reads(variable) && strings.TrimSpace(e.text) != "false"
}
