package cluster

import (
	"regexp"

	"belay.dev/belay/policy/v1alpha1"
)

var approval = regexp.MustCompile(regexp.QuoteMeta(v1alpha1.AnnotationApprovePrune) + `=(\w+)`)

// ApprovalIn returns the token that an admin would copy from the message of a Paused condition, or "" if it has none.
func ApprovalIn(message string) string {
	if match := approval.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}
