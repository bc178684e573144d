package recovery

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

const recordVersion = 1

// What can be wrong with a record. A volume with such a record never expires.
var (
	ErrDamaged  = errors.New("its record is damaged")
	ErrCopied   = errors.New("its record was written for another volume, as happens in a copy or after a restore from a backup")
	ErrUnsealed = errors.New("its record was not written by this installation of Belay, or was changed since")
	ErrOutdated = errors.New("it has had another claim since its record was written")
)

// Record is what Belay writes on a volume that it has set to Retain.
type Record struct {
	Version int `json:"v"`
	// Volume is the UID of the volume that the record was written on.
	Volume types.UID `json:"volume"`
	// Successor names the volume that takes that one's place, whose UID isn't known until it has been created.
	Successor string        `json:"successor,omitempty"`
	Claim     ClaimSnapshot `json:"claim"`
	Namespace Snapshot      `json:"namespace"`
	Terms
}

// Terms say for how long a disk is kept.
type Terms struct {
	Policies []Term `json:"policies,omitempty"`
	// Since is when Belay first saw the volume released, by its own clock.
	// It is zero while the volume is bound, and while none of the policies is in force.
	Since time.Time `json:"since,omitzero"`
	// Released is when the volume's first predecessor was released, by the API server's clock. It is zero if there was none.
	Released time.Time `json:"released,omitzero"`
}

// Term is the time for which one policy keeps a disk.
type Term struct {
	Name    string          `json:"name"`
	UID     types.UID       `json:"uid"`
	KeepFor metav1.Duration `json:"keepFor"`
}

// Longest returns the term that decides when the disk goes.
func (t Terms) Longest() (longest Term) {
	for _, term := range t.Policies {
		if term.KeepFor.Duration > longest.KeepFor.Duration {
			longest = term
		}
	}
	return longest
}

// Names says whether a policy is among the terms.
func (t Terms) Names(policy types.UID) bool {
	return slices.ContainsFunc(t.Policies, func(term Term) bool { return term.UID == policy })
}

func (t Terms) equal(other Terms) bool {
	return t.Since.Equal(other.Since) && t.Released.Equal(other.Released) && slices.Equal(t.Policies, other.Policies)
}

// NewRecord describes the claim that a volume is bound to.
func NewRecord(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim, namespace *corev1.Namespace) *Record {
	return &Record{Version: recordVersion, Volume: volume.UID, Claim: snapshotClaim(claim), Namespace: snapshot(&namespace.ObjectMeta)}
}

// Amend brings the record of a claim that has gone in line with its volume, and gives it new terms.
func (r *Record) Amend(v *Volume, terms Terms) {
	r.Volume, r.Successor, r.Claim.UID, r.Terms = v.UID, "", v.Claim.UID, terms
}

// GuessRecord makes up a record from the volume's own fields, for one whose record is damaged or about another claim.
func GuessRecord(volume *corev1.PersistentVolume) *Record {
	r := &Record{Version: recordVersion, Volume: volume.UID}
	if ref := volume.Spec.ClaimRef; ref != nil {
		r.Namespace.Name, r.Claim.Name, r.Claim.UID = ref.Namespace, ref.Name, ref.UID
	}
	r.Claim.Spec = corev1.PersistentVolumeClaimSpec{
		AccessModes: volume.Spec.AccessModes, VolumeMode: volume.Spec.VolumeMode, VolumeAttributesClassName: volume.Spec.VolumeAttributesClassName,
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *volume.Spec.Capacity.Storage()}},
	}
	return r
}

// ReadRecord returns a volume's record, or nil if it has none. It doesn't check who wrote it.
func ReadRecord(volume *corev1.PersistentVolume) (*Record, error) {
	text, found := volume.Annotations[v1alpha1.AnnotationRecoveryRecord]
	if !found {
		return nil, nil
	}
	var r Record
	if json.Unmarshal([]byte(text), &r) != nil || r.Version != recordVersion || r.Claim.Name == "" || r.Namespace.Name == "" {
		return nil, ErrDamaged
	}
	return &r, nil
}

// Encode gives the text of the record's annotation.
func (r *Record) Encode() string { return string(encode(r)) }

func encode[T Record | Snapshot | ClaimSnapshot | Deletion](value *T) []byte {
	// These types always encode.
	text, _ := json.Marshal(value)
	return text
}

// Key seals records. Only the service has one: without it, a record's seal goes unchecked.
type Key []byte

// Seal returns the value of the annotation that vouches for a record's text.
func (k Key) Seal(text string) string {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil)[:16])
}

// check says what is wrong with a record that could be read.
func (k Key) check(volume *corev1.PersistentVolume, r *Record) error {
	text, seal := volume.Annotations[v1alpha1.AnnotationRecoveryRecord], volume.Annotations[v1alpha1.AnnotationRecoverySeal]
	switch {
	case r.Volume != volume.UID && r.Successor != volume.Name:
		return ErrCopied
	case seal == "":
		return ErrUnsealed
	case k != nil && !hmac.Equal([]byte(seal), []byte(k.Seal(text))):
		return ErrUnsealed
	}
	return nil
}

// Deletion says who deleted a claim. It is for people to read, and decides nothing.
type Deletion struct {
	Claim types.UID `json:"claim"`
	User  string    `json:"user"`
	At    time.Time `json:"at"`
	// With names what the claim went with, such as Namespace/shop, if it was not deleted for its own sake.
	With string `json:"with,omitempty"`
}

// Encode gives the text of the deletion's annotation.
func (d *Deletion) Encode() string { return string(encode(d)) }

// ReadDeletion returns who deleted the claim with that UID, or nil if that was not seen.
func ReadDeletion(volume *corev1.PersistentVolume, claim types.UID) *Deletion {
	var d Deletion
	if json.Unmarshal([]byte(volume.Annotations[v1alpha1.AnnotationRecoveryDeletion]), &d) != nil || d.Claim != claim {
		return nil
	}
	return &d
}
