package protection

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/object"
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

// Summary is Reason for readers who may see nothing: it names no dependent, and quotes no error.
func (n *Need) Summary() string {
	switch {
	case len(n.Dependents) == 1:
		return "it is needed by 1 object"
	case len(n.Dependents) > 1:
		return fmt.Sprintf("it is needed by %d objects", len(n.Dependents))
	case n.Blind != nil:
		return "it may still be needed"
	}
	return n.Reason(nil)
}

// Cause says, for programs, whether the protection can end without an override.
func (n *Need) Cause() metav1.CauseType {
	if n.needed() || n.InUse {
		return v1alpha1.CauseStillNeeded
	}
	return v1alpha1.CauseAlwaysProtected
}

// Aside gives a policy's message, which may be empty, in the form in which it follows a cause.
func Aside(message string) string {
	if message == "" {
		return ""
	}
	return " (" + message + ")"
}

// Audience is whoever reads a refusal.
type Audience struct {
	User authenticationv1.UserInfo
	// MaySee says whether they may be told of an object.
	MaySee func(*object.Object) bool
	// MayLabel says that they have the right to change the labels of the objects in the refusal's ToLabel.
	MayLabel bool
}

// Explain gives the text of a refusal: the object, the cause and the next step.
func (s *Set) Explain(r Refusal, to Audience) string {
	subject := fmt.Sprintf("%s %q", strings.ToLower(r.Target.Kind.Kind), r.Target.Name)
	if r.Object.UID != r.Target.UID {
		along := "an object that you may not see"
		if to.MaySee(r.Object) {
			along = r.Object.String()
		}
		subject = fmt.Sprintf("deleting %s would take %s, which", subject, along)
	}
	cause := r.Reason(to.MaySee) + r.finalizersLeft(to.MaySee) + Aside(r.Message)
	if r.Audit {
		return fmt.Sprintf("%s would be protected by ProtectionPolicy %s, but for its Audit mode: %s", subject, r.Policy, cause)
	}
	verb := "is protected"
	if !r.Until.IsZero() {
		verb = "is held"
	}
	return fmt.Sprintf("%s %s by ProtectionPolicy %s: %s; %s", subject, verb, r.Policy, cause, s.nextStep(r, to))
}

// nextStep gives the command for an override only to someone who may use it.
func (s *Set) nextStep(r Refusal, to Audience) string {
	var first string
	switch {
	case !r.Until.IsZero():
		first = "until " + r.Until.UTC().Format("2006-01-02 15:04:05 UTC") + ", or"
	case len(r.Dependents) > 0:
		first = r.wayOn()
	}
	hidden := func(o *object.Object) bool { return !to.MaySee(o) }
	ask := cmp.Or(first, "to delete it all the same,")
	switch excluding := r.Overrides.Excluding(to.User); {
	case len(excluding) > 0:
		return ask + " ask someone who may override ProtectionPolicy " + strings.Join(excluding, " and ")
	case len(r.pruned) > 0 && (!to.MayLabel || slices.ContainsFunc(r.pruned, hidden)):
		return ask + " ask someone who may set the label " + v1alpha1.LabelAllowDelete + " on what is protected"
	case !to.MayLabel:
		return ask + " ask someone who may set its label " + v1alpha1.LabelAllowDelete
	}
	var commands []string
	for _, o := range r.ToLabel() {
		commands = append(commands, "kubectl "+strings.Join(s.Override(o), " "))
	}
	return cmp.Or(first, "to delete it all the same") + ": " + strings.Join(commands, " && ")
}

// Override gives the arguments of the kubectl command that lets an object be deleted.
func (s *Set) Override(o *object.Object) []string {
	args := []string{"label", object.Resource(s.kinds, o.Kind).String() + "/" + o.Name}
	if o.Namespace != "" {
		args = append(args, "-n", o.Namespace)
	}
	return append(args, "--overwrite", v1alpha1.LabelAllowDelete+"=true")
}
