package registration

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/v1alpha1"
)

// The namespace controller's name is looked for this often while a namespace is held, and rarely once it was seen.
const lookForCaller, lookAgainForCaller = 5 * time.Second, time.Hour

// callerCheck finds out whether the controller manager acts under a name that Belay doesn't know.
// Its deletes would then fail open, and those of the garbage collector would not be held at all.
type callerCheck struct {
	due   time.Time
	looks int
	// unknown is that name, or empty.
	unknown string
}

// checkCaller reads one of the held namespaces if that is due, and returns the problem if there is one.
func (c *controller) checkCaller(ctx context.Context, r *run, held []v1alpha1.HeldNamespace) []report.Problem {
	check, now := &c.caller, c.clock.Now()
	if len(held) > 0 && !now.Before(check.due) {
		// They are taken in turn, because the namespace controller is refused only where there is something to hold.
		var ns corev1.Namespace
		if err := c.live.Get(ctx, client.ObjectKey{Name: held[check.looks%len(held)].Name}, &ns); client.IgnoreNotFound(err) != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Reading a held namespace failed")
		}
		check.observe(ns.Status.Conditions, c.Callers, now)
	}
	if len(held) > 0 {
		r.comeBack(check.due.Sub(now))
	}
	if check.unknown == "" {
		return nil
	}
	return []report.Problem{{Reason: "UnknownControllerManager", Message: fmt.Sprintf(
		"the namespace controller acts as %[1]q, a name that Belay doesn't know, so holds don't stop the garbage collector and end when Belay is down; "+
			"run Belay with --controller-manager-user=%[1]s, and once more for the collector's name if that differs", check.unknown)}}
}

// observe learns from the refusals that the namespace controller has copied into a namespace's conditions.
func (check *callerCheck) observe(conditions []corev1.NamespaceCondition, known route.Callers, now time.Time) {
	check.looks, check.due = check.looks+1, now.Add(lookForCaller)
	for _, condition := range conditions {
		if condition.Type != corev1.NamespaceDeletionContentFailure || !strings.Contains(condition.Message, "."+v1alpha1.GroupVersion.Group+`" denied`) {
			continue
		}
		// The text may be from before the name was configured.
		if check.unknown = route.Noted(condition.Message); known.ControlPlane(check.unknown) {
			check.unknown = ""
		}
		check.due = now.Add(lookAgainForCaller)
	}
}
