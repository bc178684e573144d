package ownership

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

// Prune is a prune candidate that is due, or will be within the prune delay.
type Prune struct {
	Child, Owner types.UID
	Due          time.Time
	// These are as in [PruneCandidate].
	Undefined, Orphan, Final bool
}

// Brake says whether a policy's prunes or cascades must wait for approval. It is empty if they may go.
type Brake struct {
	// Token names this batch, and no other.
	Token string
	// Undefined says that the cause is the removal of the owners' CRD, not the limit.
	Undefined bool
	// Unapproved says that the prunes would finish a cascade that nobody has approved.
	Unapproved bool
	Message    string
}

// Brake weighs the prunes that a policy has before it against its limit. Those
// not yet due count too: when many children become prunable at once they fall due
// over several moments, and the first hundred must not slip through.
func (p *Policy) Brake(batch []Prune, recent []v1alpha1.PruneCount, now time.Time) Brake {
	if !anyDue(batch, now) {
		return Brake{}
	}
	done := 0
	for _, count := range RecordPrunes(recent, 0, now) {
		done += int(count.Count)
	}
	brake := Brake{Undefined: slices.ContainsFunc(batch, func(prune Prune) bool { return prune.Undefined })}
	cause := fmt.Sprintf("with the %d of the last hour they pass pruneLimit %d", done, p.pruneLimit())
	if brake.Undefined {
		cause = fmt.Sprintf("the CRD of %s was removed", p.OwnerKind)
	} else if len(batch)+done <= p.pruneLimit() {
		return Brake{}
	}
	brake.Token, brake.Message = p.pause(batch, cause)
	return brake
}

// UnapprovedCascadePrunes returns a test for those prunes of a batch that would do what a cascade was not allowed to.
// The end of orphanGrace must not stand in for an approval, nor undo what may have been a --cascade=orphan.
func (p *Policy) UnapprovedCascadePrunes(batch []Prune) func(Prune) bool {
	vanished := func(prune Prune) bool { return prune.Orphan && !prune.Undefined }
	orphans := 0
	for _, prune := range batch {
		if vanished(prune) {
			orphans++
		}
	}
	// The owner of a paused cascade may go without leaving a record, as when someone removes its finalizer while Belay is down.
	overLimit := p.Spec.CascadeLimit != nil && orphans > int(*p.Spec.CascadeLimit)
	return func(prune Prune) bool {
		if prune.Final {
			return true
		}
		return overLimit && vanished(prune)
	}
}

// UnapprovedCascadeBrake pauses a batch of such prunes, however small, once one of them is due.
func (p *Policy) UnapprovedCascadeBrake(batch []Prune, now time.Time) Brake {
	if !anyDue(batch, now) {
		return Brake{}
	}
	brake := Brake{Unapproved: true}
	brake.Token, brake.Message = p.pause(batch, "the cascade of their owner was not approved, or its delete may have been an orphaning one")
	return brake
}

func anyDue(batch []Prune, now time.Time) bool {
	return slices.ContainsFunc(batch, func(prune Prune) bool { return !prune.Due.After(now) })
}

// pause returns the token that approves a batch, and the message that says so.
func (p *Policy) pause(batch []Prune, cause string) (token, message string) {
	members := make([]string, len(batch))
	for i, prune := range batch {
		members[i] = string(prune.Child + " " + prune.Owner)
	}
	token = p.token(members)
	if len(batch) == 1 {
		return token, fmt.Sprintf("1 prune is paused: %s; to let it go: %s", cause, p.approval(token))
	}
	return token, fmt.Sprintf("%d prunes are paused: %s; to let them go: %s", len(batch), cause, p.approval(token))
}

var pausedPrunes = regexp.MustCompile(`\d+ prunes? (?:is|are) paused: .*`)

// PausedPrunes returns what the message of a Paused condition says of prunes, which may be nothing.
func PausedPrunes(message string) string { return pausedPrunes.FindString(message) }

// token names a batch by its members, in any order, and by the version of the policy.
func (p *Policy) token(members []string) string {
	slices.Sort(members)
	digest := sha256.Sum256(fmt.Append(nil, p.UID, p.Generation, members))
	// The letter keeps YAML from reading a token of digits as a number.
	return fmt.Sprintf("p%x", digest[:6])
}

func (p *Policy) approval(token string) string {
	return fmt.Sprintf("kubectl annotate ownershippolicy %s --overwrite %s=%s", p.Name, v1alpha1.AnnotationApprovePrune, token)
}

// RecordPrunes adds prunes to the counts by minute, and drops the counts that are over an hour old.
func RecordPrunes(recent []v1alpha1.PruneCount, count int, now time.Time) []v1alpha1.PruneCount {
	recent = slices.DeleteFunc(slices.Clone(recent), func(c v1alpha1.PruneCount) bool { return now.Sub(c.Time.Time) >= time.Hour })
	if count == 0 {
		return recent
	}
	minute := now.Truncate(time.Minute).Add(time.Minute)
	if last := len(recent) - 1; last < 0 || !recent[last].Time.Time.Equal(minute) {
		recent = append(recent, v1alpha1.PruneCount{Time: metav1.NewTime(minute)})
	}
	recent[len(recent)-1].Count += int32(count)
	return recent
}
