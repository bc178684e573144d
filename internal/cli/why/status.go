package why

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
)

// maxQuotes is how many of an object's complaints, and of a group's objects, are quoted.
const maxQuotes = 3

var (
	// troubleType matches the conditions that are bad news when true. All others are when they are not.
	troubleType = regexp.MustCompile(`(?i)error|fail|degraded|stall|stuck|block|delet|terminat|finaliz|paus|suspend|warning|invalid|pending|waiting|remaining|inuse|pressure|unavailable|unhealthy|notready`)
	// activityType matches the conditions that are no news when false.
	activityType = regexp.MustCompile(`(?i)^(progressing|reconciling|issuing|updating|upgrading)$`)
	// aboutDeletion matches the complaints that are quoted first.
	aboutDeletion = regexp.MustCompile(`(?i)delet|finaliz|clean|detach|terminat|remov|uninstall|destroy`)
	errorKey      = regexp.MustCompile(`(?i)(errors?|failures?|(error|failure)(message|reason)s?)$`)
)

// complaints quotes what the objects of a group say of themselves. It outlasts events, which expire in an hour.
func (x *Examiner) complaints(ctx context.Context, group []*kube.Object) []*Finding {
	// A terminating Pod's conditions only say that its containers are not ready.
	if group[0].Kind.GroupKind == podKind {
		return nil
	}
	var findings []*Finding
	var quoted []string
	for _, o := range group[:min(maxQuotes, len(group))] {
		for _, complaint := range complaintsIn(x.documentOf(ctx, o).Status) {
			if !slices.Contains(quoted, complaint) {
				quoted = append(quoted, complaint)
				findings = append(findings, confirmed(causeStatus, "%s reports %s", o, complaint).about(o).aside())
			}
		}
	}
	return findings
}

// complaintsIn picks from a status the conditions that are bad news and the fields that hold errors.
func complaintsIn(status fields) []string {
	var all []string
	for _, f := range textFields("status", status) {
		path := strings.Join(f.path, ".")
		parent := f.path[len(f.path)-2]
		switch {
		case path == "status.conditions.type":
			if condition, bad := badCondition(f.siblings); bad {
				all = append(all, condition)
			}
		case slices.Contains(f.path, "conditions"):
		case errorKey.MatchString(f.key()),
			(f.key() == "message" || f.key() == "description") && errorKey.MatchString(parent),
			f.key() == "message" && (parent == "status" || troubleType.MatchString(text(f.siblings, "phase")+text(f.siblings, "state"))):
			all = append(all, "in "+path+": "+excerpt(f.value))
		}
	}
	first, rest := partition(all, aboutDeletion.MatchString)
	all = append(first, rest...)
	return all[:min(maxQuotes, len(all))]
}

func badCondition(c fields) (description string, bad bool) {
	kind, status, reason, message := text(c, "type"), text(c, "status"), text(c, "reason"), text(c, "message")
	switch {
	case reason == "" && message == "":
		return "", false
	case troubleType.MatchString(kind):
		// A condition such as Deleted or Finalized is false while it fails, and then its reason says so.
		bad = status != string(metav1.ConditionFalse) || troubleType.MatchString(reason) && !strings.HasPrefix(reason, "No")
	case status == string(metav1.ConditionTrue) || activityType.MatchString(kind):
		bad = troubleType.MatchString(reason) && !strings.HasPrefix(reason, "No")
	default:
		bad = true
	}
	description = "condition " + kind
	if status != "" {
		description += "=" + status
	}
	if reason != "" {
		description += " (" + reason + ")"
	}
	if message != "" {
		description += ": " + excerpt(message)
	}
	return description, bad
}

// lastWarning quotes the latest Warning event about a terminating object.
func (x *Examiner) lastWarning(ctx context.Context, o *kube.Object) *Finding {
	if !o.Terminating() {
		return nil
	}
	// Events only add to an explanation, so being unable to read them is no blind spot.
	events, err := x.cluster.Typed.CoreV1().Events(o.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: "type=Warning,involvedObject.uid=" + string(o.UID),
	})
	if err != nil || len(events.Items) == 0 {
		return nil
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return lastSeen(&a).Compare(lastSeen(&b)) })
	return confirmed(causeOperatorFailing, "last warning, %s ago: %s: %s", display.Age(lastSeen(&last)), last.Reason, excerpt(last.Message)).aside()
}

func lastSeen(e *corev1.Event) time.Time {
	switch {
	case e.Series != nil:
		return e.Series.LastObservedTime.Time
	case !e.LastTimestamp.IsZero():
		return e.LastTimestamp.Time
	}
	return e.CreationTimestamp.Time
}
