package protection

import (
	"fmt"

	"belay.dev/belay/policy/object"
)

// Warning is for the delete of a bound claim in a protected Namespace, and is otherwise empty. Tools such as Terraform
// and Flux delete a Namespace's contents by name before the Namespace, so its refusal comes too late for the data.
func (s *Set) Warning(r Request, world World) string {
	claim := r.Object
	if claim.Kind != object.KindClaim || r.Caller != Anyone || s.exempt(claim) {
		return ""
	}
	e := s.evaluate(world, r.Now, claim.Namespace)
	// What can't be read only costs the warning.
	namespace, _ := world.Recall(object.NamespaceRef(claim.Namespace))
	if namespace == nil {
		return ""
	}
	for _, p := range s.valid() {
		if !p.mayProtect(namespace) {
			continue
		}
		n, _ := e.need(p, namespace)
		if spec, _ := e.graph.Spec(claim); n != nil && spec.Volume != "" {
			return fmt.Sprintf("ProtectionPolicy %s protects namespace %q, but not the claims in it, so claim %q goes, and may take its data along; protect the claims themselves to keep them",
				p.Name, namespace.Name, claim.Name)
		}
	}
	return ""
}
