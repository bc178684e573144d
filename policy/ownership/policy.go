package ownership

import (
	"slices"
	"time"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// defaultDelay gives a dispatcher time to notice that the owner has gone, under deleteChildren: AfterOwner.
const defaultDelay = 5 * time.Second

// Policy is a compiled OwnershipPolicy.
type Policy struct {
	// OwnershipPolicy is the policy as it is stored.
	*v1alpha1.OwnershipPolicy
	ChildKinds []schema.GroupKind
	OwnerKind  schema.GroupKind
	// Errors lists what is wrong with it. Such a policy binds and deletes nothing.
	Errors field.ErrorList

	children, childNamespaces, owners, ownerNamespaces labels.Selector

	references bool
	uid        *spec.Source
	named      locator
	related    locator

	match, keepWhile, keepIf, sharedKeys, relatedMatch, suffixMatch *expr.Expression

	timeout, orphanGrace, pendingGrace, delay time.Duration
}

// Compile compiles a policy. What is wrong with it goes into its Errors.
func Compile(stored *v1alpha1.OwnershipPolicy) *Policy {
	p := &Policy{OwnershipPolicy: stored}
	written, path, errs := &stored.Spec, field.NewPath("spec"), &p.Errors
	p.compileChildren(path.Child("children"))
	p.compileOwner(path.Child("owner"))

	spec.OneOf(written.Mode, path.Child("mode"), errs, v1alpha1.ModeEnforce, v1alpha1.ModeAudit)
	spec.OneOf(written.DeleteChildren, path.Child("deleteChildren"), errs, v1alpha1.DeleteAfterFinalizers, v1alpha1.DeleteImmediately, v1alpha1.DeleteAfterOwner)
	spec.OneOf(written.ChildFinalizer, path.Child("childFinalizer"), errs, v1alpha1.ChildFinalizerObserve, v1alpha1.ChildFinalizerHold, v1alpha1.ChildFinalizerNone)
	p.timeout = spec.CompileDuration(written.Timeout, spec.DefaultTimeout, path.Child("timeout"), errs)
	p.orphanGrace = spec.CompileDuration(written.OrphanGrace, 0, path.Child("orphanGrace"), errs)
	p.pendingGrace = spec.CompileDuration(written.PendingGrace, 0, path.Child("pendingGrace"), errs)
	p.compileCascade(path)
	if p.pruneLimit() < 0 {
		*errs = append(*errs, field.Invalid(path.Child("pruneLimit"), p.pruneLimit(), "can't be negative"))
	}

	p.keepWhile = expr.Compile(written.KeepWhile, cel.BoolType, path.Child("keepWhile"), errs, expr.Child, expr.Owner, expr.Namespace)
	p.keepIf = expr.Compile(written.KeepIf, cel.BoolType, path.Child("keepIf"), errs, expr.Child, expr.Owner, expr.Namespace, expr.Related)
	p.sharedKeys = expr.Compile(written.SharedKeys, cel.ListType(cel.StringType), path.Child("sharedKeys"), errs, expr.Owner, expr.Child)
	p.compileRelated(path.Child("related"))

	if p.claimsEverything() {
		*errs = append(*errs, field.Forbidden(path.Child("owner", "from"),
			"these sources name an owner for every object of the children's kinds; narrow them with spec.children.selector or spec.children.match"))
	}
	return p
}

func (p *Policy) compileCascade(path *field.Path) {
	errs := &p.Errors
	spec.OneOf(p.Spec.Order, path.Child("order"), errs, v1alpha1.OrderFirst)
	if limit := p.Spec.CascadeLimit; limit != nil && *limit < 0 {
		*errs = append(*errs, field.Invalid(path.Child("cascadeLimit"), *limit, "can't be negative"))
	}
	if p.Spec.DeleteChildren == v1alpha1.DeleteAfterOwner {
		p.delay = spec.CompileDuration(p.Spec.Delay, defaultDelay, path.Child("delay"), errs)
	} else if p.Spec.Delay != nil {
		*errs = append(*errs, field.Forbidden(path.Child("delay"), "counts from when the owner has gone, so it needs deleteChildren: AfterOwner"))
	}
}

func (p *Policy) compileChildren(path *field.Path) {
	written, errs := p.Spec.Children, &p.Errors
	if written.Kinds == nil {
		*errs = append(*errs, field.Required(path.Child("kinds"), "list the children's kinds"))
	}
	spec.CheckList(written.Kinds, path.Child("kinds"), errs)
	for i, kind := range written.Kinds {
		p.ChildKinds = append(p.ChildKinds, spec.CompileKind(kind, path.Child("kinds").Index(i), errs))
	}
	p.ChildKinds = object.SortKinds(p.ChildKinds)
	p.children = spec.CompileSelector(written.Selector, path.Child("selector"), errs)
	p.childNamespaces = spec.CompileSelector(written.NamespaceSelector, path.Child("namespaceSelector"), errs)
	if requirements, _ := p.children.Requirements(); slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return object.IsStampLabel(r.Key()) }) {
		*errs = append(*errs, field.Forbidden(path.Child("selector"), "can't select by a label that Belay stamps"))
	}
	p.match = expr.Compile(written.Match, cel.BoolType, path.Child("match"), errs, expr.Child)
}

func (p *Policy) compileOwner(path *field.Path) {
	written, errs := p.Spec.Owner, &p.Errors
	p.OwnerKind = spec.CompileKind(v1alpha1.Kind{Group: written.Group, Kind: written.Kind}, path, errs)
	p.owners = spec.CompileSelector(written.Selector, path.Child("selector"), errs)
	p.ownerNamespaces = spec.CompileSelector(written.NamespaceSelector, path.Child("namespaceSelector"), errs)
	from, path := written.From, path.Child("from")
	if from == nil {
		return
	}
	p.references = from.OwnerReferences
	p.uid = spec.CompileSource(from.UID, path.Child("uid"), errs)
	p.named = locator{p.OwnerKind, spec.CompileSource(from.Name, path.Child("name"), errs), spec.CompileSource(from.Namespace, path.Child("namespace"), errs)}
	var set []string
	if from.OwnerReferences {
		set = append(set, "ownerReferences")
	}
	if from.UID != nil {
		set = append(set, "uid")
	}
	if from.Name != nil {
		set = append(set, "name")
	}
	spec.ExactlyOne(set, "ownerReferences, uid and name", path, errs)
	if from.Namespace != nil && from.Name == nil {
		*errs = append(*errs, field.Forbidden(path.Child("namespace"), "goes only with name"))
	}
	p.suffixMatch = expr.Compile(from.SuffixMatch, cel.BoolType, path.Child("suffixMatch"), errs, expr.Child, expr.Owner)
	if from.SuffixMatch != "" && from.Name == nil {
		*errs = append(*errs, field.Forbidden(path.Child("suffixMatch"), "goes only with name"))
	}
}

func (p *Policy) claimsEverything() bool {
	universal := p.uid != nil && p.uid.Universal() || p.named.name != nil && p.named.name.Universal() && p.named.namespace.Universal()
	requirements, _ := p.children.Requirements()
	// A selector that only excludes still takes every object that nobody has labelled.
	selective := slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Operator() != selection.DoesNotExist && r.Operator() != selection.NotIn
	})
	return universal && !selective && p.match.PassesAll(expr.Child)
}

// Audit says whether the policy only reports.
func (p *Policy) Audit() bool { return p.Spec.Mode == v1alpha1.ModeAudit }

// Kinds lists the kinds of the policy's children and owner.
func (p *Policy) Kinds() []schema.GroupKind {
	return object.SortKinds(append(slices.Clone(p.ChildKinds), p.OwnerKind))
}

func (p *Policy) broken() bool { return len(p.Errors) > 0 }

func (p *Policy) pruneLimit() int { return int(ptr.Deref(p.Spec.PruneLimit, 100)) }

func (p *Policy) readsDefaultMark() bool { return p.Spec.Owner.From == nil || p.references }

func (p *Policy) selects(child *object.Object) bool {
	return p.children.Matches(labels.Set(child.Labels))
}

func (p *Policy) expressions() []*expr.Expression {
	return []*expr.Expression{p.match, p.keepWhile, p.keepIf, p.sharedKeys, p.relatedMatch, p.suffixMatch}
}

// Admits says whether the policy's selectors let an object of its owner's kind have children. Home is that object's namespace, if it is known.
func (p *Policy) Admits(owner, home *object.Object) bool {
	switch {
	case p.broken():
		return true
	case !p.owners.Matches(labels.Set(owner.Labels)):
		return false
	case home == nil:
		return true
	case p.Spec.Owner.NamespaceSelector == nil:
		return p.childNamespaces.Matches(labels.Set(home.Labels))
	}
	return p.ownerNamespaces.Matches(labels.Set(home.Labels))
}
