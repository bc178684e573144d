package protection

import (
	"cmp"
	"time"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// CheckVolume lists the objections to an update that gives a volume that spec. With reclaim policy
// Delete or Recycle and no claim, its disk is wiped, and no delete is asked about before that.
func (s *Set) CheckVolume(volume *object.Object, next graph.Spec, world World, now time.Time) ([]Refusal, error) {
	if !next.LosesDataWithClaim() {
		return nil, nil
	}
	claim, err := world.Get(next.Claim.Ref)
	if claim != nil && claim.UID == next.Claim.UID && !claim.Terminating() {
		stored, failed := world.Spec(volume)
		// Bound to another claim, the disk would go with that one.
		if stored.Claim == next.Claim || stored.Claim.UID == "" {
			return nil, failed
		}
	}
	refusals, failed := s.Check(Request{Object: volume, Now: now}, world)
	return refusals, cmp.Or(err, failed)
}

// boundClaim says why a policy protects the claim that a volume is bound to. The volume has that claim's data, so it is protected too.
// It is nil for any other object, and if the claim goes in the same deletion, which is then judged as that.
func (e *evaluation) boundClaim(p *Policy, volume *object.Object) (*Need, error) {
	if volume.Kind != object.KindVolume || e.set.exempt(volume) {
		return nil, nil
	}
	spec, err := e.graph.Spec(volume)
	if spec.Claim.UID == "" {
		return nil, err
	}
	claim, err := e.get(spec.Claim.Ref)
	if claim == nil || claim.UID != spec.Claim.UID {
		return nil, err
	}
	if taken, _ := e.deletion.Takes(claim); taken != nil {
		return nil, nil
	}
	return e.need(p, claim)
}
