package registration

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// observeEntry is called when a ServiceAccount's update changes an operator's finalizers. It has no rules while no policy needs that.
// A finalizer that comes with a new object is in its manifest, which says nothing about who will remove it.
func (c *controller) observeEntry(set *policy.Set) entry {
	if !set.NeedsOperators() {
		return entry{}
	}
	var known []string
	for _, name := range object.KnownFinalizers() {
		known = append(known, strconv.Quote(name))
	}
	finalizers := func(side string) string {
		return fmt.Sprintf("%s.metadata.?finalizers.orValue([]).filter(f, !(f in [%s]))", side, strings.Join(known, ", "))
	}
	condition := fmt.Sprintf(`request.userInfo.username.startsWith("system:serviceaccount:") && !(%s) && %s != %s`,
		callerIn(append(c.Callers.Names(), c.Username)...), finalizers("object"), finalizers("oldObject"))
	e := c.entry("observe", route.Observe+"/"+c.Token, admissionv1.Ignore, rulesFor(set, c.inv.Operators.ObservedKinds(), nil, admissionv1.Update), condition)
	// An operator's write waits for this webhook, and a missed observation costs little.
	e.SideEffects, e.TimeoutSeconds = new(admissionv1.SideEffectClassNoneOnDryRun), new(int32(1))
	e.NamespaceSelector = except(nil, set.Independent()[1:]...)
	return e
}
