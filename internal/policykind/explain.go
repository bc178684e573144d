package policykind

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// ExplainNotServed says what to do about a kind that a policy names and the cluster lacks.
func ExplainNotServed(kind schema.GroupKind) string {
	return fmt.Sprintf("%s is not served; install its CRD, or check the group and kind", kind)
}

// ExplainMissing names the rights that Belay lacks for a policy, and ends in the command that grants them.
func (k *Kind) ExplainMissing(p Policy, missing []object.Right, served object.Kinds) string {
	var rights []string
	for _, right := range missing {
		if text := right.Verb + " " + right.Resource.String(); !slices.Contains(rights, text) {
			rights = append(rights, text)
		}
	}
	// The command has to fit into a warning, which the API server cuts short.
	const named = 6
	if more := len(rights) - named; more > 0 {
		rights = append(rights[:named], fmt.Sprintf("and %d more", more))
	}
	objects := []string{strings.ToLower(k.Name) + "/" + p.GetName()}
	for _, kind := range p.Named {
		// belay check guesses a plural unless it is given the CRD, and the group of a CRD always has a dot.
		guess, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
		if s, ok := served[kind]; ok && s.Resource.Resource != guess.Resource && strings.Contains(kind.Group, ".") {
			objects = append(objects, "crd/"+s.Resource.GroupResource().String())
		}
	}
	return fmt.Sprintf("Belay may not %s; grant that in a ClusterRole labelled belay.dev/aggregate-to-belay=true: "+
		"kubectl get %s -o yaml | belay check --rbac -f - | kubectl apply -f -", strings.Join(rights, ", "), strings.Join(objects, " "))
}
