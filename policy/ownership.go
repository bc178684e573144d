package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"belay.dev/belay/policy/v1alpha1"
)

// Ownership is a compiled OwnershipPolicy.
type Ownership struct {
	// OwnershipPolicy is the policy as it is stored.
	*v1alpha1.OwnershipPolicy
	ChildKinds []schema.GroupKind
	OwnerKind  schema.GroupKind
	// Errors lists what is wrong with it. Such a policy binds and deletes nothing.
	Errors field.ErrorList

	children, childNamespaces, owners, ownerNamespaces labels.Selector

	references bool
	uid        *source
	named      locator
	related    locator

	match, keepWhile, keepIf, sharedKeys *expression

	timeout, orphanGrace time.Duration
}

func compileOwnership(stored *v1alpha1.OwnershipPolicy) *Ownership {
	p := &Ownership{OwnershipPolicy: stored}
	spec, path, errs := &stored.Spec, field.NewPath("spec"), &p.Errors
	p.compileChildren(path.Child("children"))
	p.compileOwner(path.Child("owner"))

	oneOf(spec.Mode, path.Child("mode"), errs, v1alpha1.ModeEnforce, v1alpha1.ModeAudit)
	oneOf(spec.DeleteChildren, path.Child("deleteChildren"), errs, v1alpha1.DeleteAfterFinalizers, v1alpha1.DeleteImmediately, v1alpha1.DeleteAfterOwner)
	oneOf(spec.ChildFinalizer, path.Child("childFinalizer"), errs, v1alpha1.ChildFinalizerObserve, v1alpha1.ChildFinalizerHold, v1alpha1.ChildFinalizerNone)
	p.timeout = compileDuration(spec.Timeout, defaultTimeout, path.Child("timeout"), errs)
	p.orphanGrace = compileDuration(spec.OrphanGrace, 0, path.Child("orphanGrace"), errs)
	if p.pruneLimit() < 0 {
		*errs = append(*errs, field.Invalid(path.Child("pruneLimit"), p.pruneLimit(), "can't be negative"))
	}

	p.keepWhile = compileExpression(spec.KeepWhile, cel.BoolType, path.Child("keepWhile"), errs, varChild, varOwner, varNamespace)
	p.keepIf = compileExpression(spec.KeepIf, cel.BoolType, path.Child("keepIf"), errs, varChild, varOwner, varNamespace, varRelated)
	p.sharedKeys = compileExpression(spec.SharedKeys, cel.ListType(cel.StringType), path.Child("sharedKeys"), errs, varOwner, varChild)
	p.compileRelated(path.Child("related"))

	if p.claimsEverything() {
		*errs = append(*errs, field.Forbidden(path.Child("owner", "from"),
			"these sources name an owner for every object of the children's kinds; narrow them with spec.children.selector or spec.children.match"))
	}
	return p
}

func (p *Ownership) compileChildren(path *field.Path) {
	spec, errs := p.Spec.Children, &p.Errors
	if spec.Kinds == nil {
		*errs = append(*errs, field.Required(path.Child("kinds"), "list the children's kinds"))
	}
	checkList(spec.Kinds, path.Child("kinds"), errs)
	for i, kind := range spec.Kinds {
		p.ChildKinds = append(p.ChildKinds, compileKind(kind, path.Child("kinds").Index(i), errs))
	}
	p.ChildKinds = sortKinds(p.ChildKinds)
	p.children = compileSelector(spec.Selector, path.Child("selector"), errs)
	p.childNamespaces = compileSelector(spec.NamespaceSelector, path.Child("namespaceSelector"), errs)
	if requirements, _ := p.children.Requirements(); slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return isStampLabel(r.Key()) }) {
		*errs = append(*errs, field.Forbidden(path.Child("selector"), "can't select by a label that Belay stamps"))
	}
	p.match = compileExpression(spec.Match, cel.BoolType, path.Child("match"), errs, varChild)
}

func (p *Ownership) compileOwner(path *field.Path) {
	spec, errs := p.Spec.Owner, &p.Errors
	p.OwnerKind = compileKind(v1alpha1.Kind{Group: spec.Group, Kind: spec.Kind}, path, errs)
	p.owners = compileSelector(spec.Selector, path.Child("selector"), errs)
	p.ownerNamespaces = compileSelector(spec.NamespaceSelector, path.Child("namespaceSelector"), errs)
	from, path := spec.From, path.Child("from")
	if from == nil {
		return
	}
	p.references = from.OwnerReferences
	p.uid = compileSource(from.UID, path.Child("uid"), errs)
	p.named = locator{p.OwnerKind, compileSource(from.Name, path.Child("name"), errs), compileSource(from.Namespace, path.Child("namespace"), errs)}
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
	exactlyOne(set, "ownerReferences, uid and name", path, errs)
	if from.Namespace != nil && from.Name == nil {
		*errs = append(*errs, field.Forbidden(path.Child("namespace"), "goes only with name"))
	}
}

func (p *Ownership) compileRelated(path *field.Path) {
	spec, errs := p.Spec.Related, &p.Errors
	if spec == nil {
		if p.keepIf != nil && p.keepIf.reads[varRelated] != nil {
			*errs = append(*errs, field.Required(path, "spec.keepIf reads it"))
		}
		return
	}
	if p.keepIf == nil {
		*errs = append(*errs, field.Forbidden(path, "only spec.keepIf reads it, and that is not set"))
	}
	p.related = locator{compileKind(spec.Kind, path, errs), compileSource(&spec.Name, path.Child("name"), errs), compileSource(spec.Namespace, path.Child("namespace"), errs)}
}

func (p *Ownership) claimsEverything() bool {
	universal := p.uid != nil && p.uid.universal() || p.named.name != nil && p.named.name.universal() && p.named.namespace.universal()
	requirements, _ := p.children.Requirements()
	// A selector that only excludes still takes every object that nobody has labelled.
	selective := slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Operator() != selection.DoesNotExist && r.Operator() != selection.NotIn
	})
	filtered := p.match != nil && (p.match.program == nil || p.match.reads[varChild] != nil || strings.TrimSpace(p.match.text) == "false")
	return universal && !selective && !filtered
}

// Audit says whether the policy only reports.
func (p *Ownership) Audit() bool { return p.Spec.Mode == v1alpha1.ModeAudit }

// Kinds lists the kinds of the policy's children and owner.
func (p *Ownership) Kinds() []schema.GroupKind {
	return sortKinds(append(slices.Clone(p.ChildKinds), p.OwnerKind))
}

func (p *Ownership) broken() bool { return len(p.Errors) > 0 }

func (p *Ownership) pruneLimit() int { return int(ptr.Deref(p.Spec.PruneLimit, 100)) }

func (p *Ownership) readsDefaultMark() bool { return p.Spec.Owner.From == nil || p.references }

func (p *Ownership) selects(child *Object) bool { return p.children.Matches(labels.Set(child.Labels)) }

// markKeys are the keys that make an object this policy's child, beside the default mark.
func (p *Ownership) markKeys() Keys {
	var keys Keys
	keys.addSelector(p.Spec.Children.Selector)
	keys.addSources(p.uid, p.named.name, p.named.namespace)
	return keys
}

// guardedKeys adds the keys that choose the object by which keepIf spares a child.
func (p *Ownership) guardedKeys() Keys {
	keys := p.markKeys()
	keys.addSources(p.related.name, p.related.namespace)
	return keys
}

func (p *Ownership) expressions() []*expression {
	return []*expression{p.match, p.keepWhile, p.keepIf, p.sharedKeys}
}
