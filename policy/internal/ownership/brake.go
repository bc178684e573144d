package ownership

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

// Prune is a prune candidate that is due, or will be within PruneDelay.
type Prune struct {
	Child, Owner types.UID
	Due          time.Time
	Undefined    bool
}

// Brake says whether a policy's prunes or cascades must wait for approval. It is empty if they may go.
type Brake struct {
	// Token names this batch, and no other.
	Token string
	// Undefined says that the cause is the removal of the owners' CRD, not the limit.
	Undefined bool
	Message   string
}

// Brake weighs the prunes that a policy has before it against its limit. Those
// not yet due count too: when many children become prunable at once they fall due
// over several moments, and the first hundred must not slip through.
func (p *Policy) Brake(batch []Prune, recent []v1alpha1.PruneCount, now time.Time) Brake {
	if !slices.ContainsFunc(batch, func(prune Prune) bool { return !prune.Due.After(now) }) {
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
	lines := make([]string, len(batch))
	for i, prune := range batch {
		lines[i] = string(prune.Child + " " + prune.Owner)
	}
	brake.Token = p.token(lines)
	brake.Message = fmt.Sprintf("%d prunes are paused: %s; to let them go: %s", len(batch), cause, p.approval(brake.Token))
	return brake
}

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
