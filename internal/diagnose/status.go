package diagnose

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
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
	// A terminating Pod's conditions only say that its containers are not ready. A Namespace's
	// are the namespace controller's, say nothing of its finalizers, and read like complaints when all is well.
	if kind := group[0].Kind.GroupKind; kind == podKind || kind == object.KindNamespace {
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
		switch {
		case QuotedAt(f.path, f.siblings) == nil:
		case slices.Contains(f.path, "conditions"):
			condition, _ := badCondition(f.siblings)
			all = append(all, condition)
		default:
			all = append(all, "in "+strings.Join(f.path, ".")+": "+excerpt(f.value))
		}
	}
	first, rest := partition(all, aboutDeletion.MatchString)
	all = append(first, rest...)
	return all[:min(maxQuotes, len(all))]
}

// QuotedAt lists the keys of the fields from which an explanation quotes the text at a path under status, given the fields beside it.
// It is empty if that text is no complaint.
func QuotedAt(path []string, siblings object.Content) []string {
	f := textField{path: path, siblings: siblings}
	switch {
	case strings.Join(path, ".") == "status.conditions.type":
		if _, bad := badCondition(siblings); bad {
			return []string{"type", "status", "reason", "message"}
		}
	case slices.Contains(path, "conditions"):
	case holdsError(f):
		return []string{f.key(), "phase", "state"}
	}
	return nil
}

// holdsError recognises a field outside the conditions by its own name, or by what it is part of.
func holdsError(f textField) bool {
	parent := f.path[len(f.path)-2]
	switch f.key() {
	case "message":
		return errorKey.MatchString(parent) || parent == "status" || troubleType.MatchString(text(f.siblings, "phase")+text(f.siblings, "state"))
	case "description":
		return errorKey.MatchString(parent)
	}
	return errorKey.MatchString(f.key())
}

func badCondition(c fields) (description string, bad bool) {
	kind, status, reason, message := text(c, "type"), text(c, "status"), text(c, "reason"), text(c, "message")
	badReason := troubleType.MatchString(reason) && !strings.HasPrefix(reason, "No")
	switch {
	case reason == "" && message == "":
		return "", false
	case troubleType.MatchString(kind):
		// A condition such as Deleted or Finalized is false while it fails, and then its reason says so.
		bad = status != string(metav1.ConditionFalse) || badReason
	case status == string(metav1.ConditionTrue) || activityType.MatchString(kind):
		bad = badReason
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
	events, err := selectWhole[corev1.Event](ctx, x, eventKind, o.Namespace, metav1.ListOptions{
		FieldSelector: "type=Warning,involvedObject.uid=" + string(o.UID),
	})
	if err != nil || len(events) == 0 {
		return nil
	}
	last := slices.MaxFunc(events, func(a, b corev1.Event) int { return lastSeen(&a).Compare(lastSeen(&b)) })
	return confirmed(causeOperatorFailing, "last warning, %s ago: %s: %s", x.age(lastSeen(&last)), last.Reason, excerpt(last.Message)).aside()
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
