package report

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

// The reasons of a RecoveryPolicy's events.
var (
	VolumeKept     = Reason{"VolumeKept", corev1.EventTypeNormal}
	VolumeExpired  = Reason{"VolumeExpired", corev1.EventTypeNormal}
	VolumesLeft    = Reason{"VolumesLeft", corev1.EventTypeWarning}
	VolumeReplaced = Reason{"VolumeReplaced", corev1.EventTypeNormal}
	DiskShared     = Reason{"DiskShared", corev1.EventTypeWarning}
	DiskLeft       = Reason{"DiskLeft", corev1.EventTypeWarning}
	WouldKeep      = Reason{"WouldKeep", corev1.EventTypeNormal}
)

// Recovery is what the leader has found for one RecoveryPolicy.
type Recovery struct {
	// Status has the counts, and the generation that they are for.
	Status v1alpha1.RecoveryPolicyStatus
	// Unreadable says why the volumes aren't known. The other findings are then empty.
	Unreadable error
	// Covered says that the policy is in force, and that each selected volume is set to Retain.
	Covered bool
	// GivenBack says that the policy is being deleted or only audits, and that no volume waits for a write on its account.
	GivenBack bool
	Problems  []Problem
}

// SetRecovery replaces the findings for every RecoveryPolicy, by its UID.
func (s *StatusStore) SetRecovery(found map[types.UID]Recovery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(found, s.recovery) {
		s.recovery = found
		s.Changed()
	}
}

// Recovery returns the findings for a RecoveryPolicy. They are zero until they are known.
func (s *StatusStore) Recovery(uid types.UID) Recovery {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recovery[uid]
}
