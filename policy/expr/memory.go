package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

// Kubernetes' limit on cost doesn't bound memory. A call is charged after it has
// run, mostly by the size of its arguments, and as one unit if their types were not
// known at compile time, which holds for every field of an object. So each call is
// also charged for what it made, and those that can make far more than they were
// given are checked before they run.
const (
	// maxResult is what one call may make. It is what Kubernetes' charge for strings allows one evaluation in all.
	maxResult = celconfig.PerCallLimit * bytesPerCostUnit

	bytesPerCostUnit = 10
	// bytesPerElement makes an element of a list or a map cost one unit.
	bytesPerElement = bytesPerCostUnit
)

// turns bounds how many evaluations have memory at once. None waits for anything but a CPU while it has its turn.
var turns = make(chan struct{}, 4)

var (
	errLargeResult = fmt.Errorf("its result could pass the limit of %d MB", maxResult/1_000_000)
	errLongPattern = fmt.Errorf("its pattern is longer than %d bytes", maxLength)
	errExponent    = errors.New("its exponent has more than three digits")
)

// overLimit says whether an evaluation ended at one of the limits. Those errors quote no value.
func overLimit(err error) bool {
	return errors.As(err, &interpreter.EvalCancelledError{}) || errors.Is(err, errLargeResult) || errors.Is(err, errLongPattern) || errors.Is(err, errExponent)
}

// checks has a test of the arguments for each function that multiplies memory. Arguments of the wrong type pass, and the function refuses them.
var checks = map[string]func(args []ref.Val) error{
	"replace": func(args []ref.Val) error {
		text, old, replacement := textOf(args[0]), textOf(args[1]), textOf(args[2])
		return within(len(text) + atMost(args[3:], strings.Count(text, old))*(len(replacement)-len(old)))
	},
	"split": func(args []ref.Val) error {
		return within(atMost(args[2:], strings.Count(textOf(args[0]), textOf(args[1]))) * bytesPerElement)
	},
	"join": func(args []ref.Val) error {
		separator := 0
		if len(args) > 1 {
			separator = len(textOf(args[1]))
		}
		return within(expandedSize(args[0], 0) + length(args[0])*separator)
	},
	"format": func(args []ref.Val) error {
		size := len(textOf(args[0]))
		// A precision is a number of digits to write.
		for rest := textOf(args[0]); size <= maxResult && strings.Contains(rest, "%."); {
			_, rest, _ = strings.Cut(rest, "%.")
			digits, _ := strconv.ParseInt(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))], 10, 32)
			size += int(digits)
		}
		return within(expandedSize(args[1], size))
	},
	"flatten": func(args []ref.Val) error { return within(expandedSize(args[0], 0)) },
	"findAll": func(args []ref.Val) error {
		return errors.Join(checkPattern(args), within(atMost(args[2:], len(textOf(args[0])))*bytesPerElement))
	},
	"find":       checkPattern,
	"matches":    checkPattern,
	"quantity":   checkExponent,
	"isQuantity": checkExponent,
}

// bounded returns the options that bound the memory of an environment's programs.
func bounded(env *cel.Env) []cel.ProgramOption {
	// The library's version for a constant pattern would replace the call, and the check with it.
	findAll := *library.FindAllRegexOptimization
	findAll.Factory = func(call interpreter.InterpretableCall, pattern string) (interpreter.InterpretableCall, error) {
		_, err := regexp.Compile(pattern)
		return call, err
	}
	return []cel.ProgramOption{
		cel.CostTracking(resultCost{}),
		cel.OptimizeRegex(&findAll),
		cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
			if call, ok := step.(interpreter.InterpretableCall); ok && checks[call.Function()] != nil {
				return checked(env, call)
			}
			return step, nil
		}),
	}
}

// checked returns a call that tests its arguments before it runs.
func checked(env *cel.Env, call interpreter.InterpretableCall) (interpreter.InterpretableV2, error) {
	name := call.Function()
	bindings, err := env.Functions()[name].Bindings()
	// The binding that has the function's own name picks the overload at run time.
	i := slices.IndexFunc(bindings, func(binding *functions.Overload) bool { return binding.Operator == name })
	if i < 0 {
		return nil, errors.Join(fmt.Errorf("function %s has no implementation", name), err)
	}
	check, function := checks[name], bindings[i]
	return interpreter.NewCall(call.ID(), name, call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		switch err := check(args); {
		case err != nil:
			return types.WrapErr(fmt.Errorf("%s was not called: %w", name, err))
		case function.OperandTrait != 0 && !args[0].Type().HasTrait(function.OperandTrait):
			return types.NoSuchOverloadErr()
		case len(args) == 1 && function.Unary != nil:
			return function.Unary(args[0])
		case len(args) == 2 && function.Binary != nil:
			return function.Binary(args[0], args[1])
		}
		return function.Function(args...)
	}), nil
}

// resultCost charges a call what Kubernetes does or, if that is more, for the size of what it made.
type resultCost struct{}

// CallCost implements interpreter.ActualCostEstimator. Nil leaves the charge to CEL.
func (resultCost) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	cost := (&library.CostEstimator{}).CallCost(function, overload, args, result)
	if made := uint64(allocated(function, args, result) / bytesPerCostUnit); made > 1 && (cost == nil || *cost < made) {
		return &made
	}
	return cost
}

// allocated estimates the bytes that a call has just taken.
func allocated(function string, args []ref.Val, result ref.Val) int {
	_, isList := result.(traits.Lister)
	switch {
	case slices.Contains([]string{"dyn", "value", "first", "last", "min", "max", operators.Index}, function), function == "string" && args[0].Type() == types.StringType:
		// The result was there before.
		return 0
	case function == operators.Add && isList && length(result)*bytesPerElement <= maxResult:
		// Lists are added without a copy, so doubling one costs nothing until another call spells it out.
		return 0
	case function == "cel.@mapInsert":
		// The macros that make maps add to their result in place, either one entry or another map.
		return length(args[1]) * bytesPerElement
	}
	return ownSize(result)
}

// ownSize leaves out what the elements of a list or a map refer to.
func ownSize(value ref.Val) int {
	if bytes, ok := value.(types.Bytes); ok {
		return len(bytes)
	}
	return len(textOf(value)) + length(value)*bytesPerElement
}

// expandedSize adds to size what a value takes if nothing in it is shared, and stops once that is past the limit.
func expandedSize(value ref.Val, size int) int {
	size += ownSize(value)
	if elements, ok := value.(traits.Iterable); ok {
		for i := elements.Iterator(); size <= maxResult && i.HasNext() == types.True; {
			element := i.Next()
			size = expandedSize(element, size)
			if entries, ok := value.(traits.Mapper); ok {
				size = expandedSize(entries.Get(element), size)
			}
		}
	}
	return size
}

// length counts the elements of a list or a map, and is zero for anything else.
func length(value ref.Val) int {
	switch value.(type) {
	case traits.Lister, traits.Mapper:
		size, _ := value.(traits.Sizer).Size().(types.Int)
		return int(size)
	}
	return 0
}

func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

// atMost applies a function's optional last argument, which limits how often it acts unless it is negative.
func atMost(optional []ref.Val, times int) int {
	if len(optional) > 0 {
		if limit, ok := optional[0].(types.Int); ok && limit >= 0 {
			return min(times, int(limit))
		}
	}
	return times
}

func within(size int) error {
	if size > maxResult {
		return errLargeResult
	}
	return nil
}

// checkPattern keeps a pattern from an object as short as one in an expression, since compiling it can multiply it by thousands.
func checkPattern(args []ref.Val) error {
	if len(textOf(args[1])) > maxLength {
		return errLongPattern
	}
	return nil
}

var longExponent = regexp.MustCompile(`[eE][+-]?0*[1-9]\d{3}`)

// checkExponent refuses a quantity such as 1e999999999, every digit of which a comparison would write out.
func checkExponent(args []ref.Val) error {
	if longExponent.MatchString(textOf(args[0])) {
		return errExponent
	}
	return nil
}
