package protection

import (
	"fmt"
	"strings"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// A message names this many dependents at most.
const namedDependents = 3

// Reason says why the object is protected. It names only the dependents for which visible is true.
func (n *Need) Reason(visible func(*object.Object) bool) string {
	// Each question about a dependent may cost a request.
	const asked = 3 * namedDependents
	var names []string
	for _, d := range n.Dependents[:min(len(n.Dependents), asked)] {
		if len(names) < namedDependents && visible(d) {
			names = append(names, d.String())
		}
	}
	switch more := len(n.Dependents) - len(names); {
	case len(names) > 0 && more > 0:
		return fmt.Sprintf("it is needed by %s and %d more", strings.Join(names, ", "), more)
	case len(names) > 0:
		return "it is needed by " + strings.Join(names, ", ")
	case more == 1:
		return "it is needed by 1 object that you may not see"
	case more > 1:
		return fmt.Sprintf("it is needed by %d objects that you may not see", more)
	case n.Blind != nil:
		return fmt.Sprintf("it may still be needed, as %.200s", n.Blind)
	case n.InUse:
		return "it still has objects"
	}
	return "it is always protected"
}

// Explain gives the text of a refusal: the object, the cause and the next step.
func (s *Set) Explain(r Refusal, target *object.Object, visible func(*object.Object) bool) string {
	subject := fmt.Sprintf("%s %q", strings.ToLower(target.Kind.Kind), target.Name)
	if r.Object.UID != target.UID {
		along := "an object that you may not see"
		if visible(r.Object) {
			along = r.Object.String()
		}
		subject = fmt.Sprintf("deleting %s would take %s, which", subject, along)
	}
	verb, next := "is protected", "to delete it all the same"
	switch {
	case r.Audit:
		return fmt.Sprintf("%s would be protected by ProtectionPolicy %s, but for its Audit mode: %s", subject, r.Policy, r.Reason(visible))
	case !r.Until.IsZero():
		verb, next = "is held", "until "+r.Until.UTC().Format("2006-01-02 15:04:05 UTC")+", or"
	case len(r.Dependents) > 0:
		next = "delete what needs it first, or"
	}
	return fmt.Sprintf("%s %s by ProtectionPolicy %s: %s; %s: kubectl %s", subject, verb, r.Policy, r.Reason(visible), next, strings.Join(s.Override(target), " "))
}

// Override gives the arguments of the kubectl command that lets an object be deleted.
func (s *Set) Override(o *object.Object) []string {
	args := []string{"label", object.Resource(s.kinds, o.Kind).String() + "/" + o.Name}
	if o.Namespace != "" {
		args = append(args, "-n", o.Namespace)
	}
	return append(args, "--overwrite", v1alpha1.LabelAllowDelete+"=true")
}
