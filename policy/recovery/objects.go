package recovery

import (
	"crypto/sha256"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// digest stands for a snapshot, so that a cache can tell that a record is current without holding either.
type digest [16]byte

func digestOf[T Snapshot | ClaimSnapshot](s *T) digest {
	sum := sha256.Sum256(encode(s))
	return digest(sum[:len(digest{})])
}

// ClaimRef names a claim. In a volume that is reserved for a claim yet to be made, the UID is empty.
type ClaimRef struct {
	types.NamespacedName
	UID types.UID
}

// Volume is what decisions read of a PersistentVolume.
type Volume struct {
	Name  string
	UID   types.UID
	Class string
	// Size is the capacity in bytes.
	Size    int64
	Reclaim corev1.PersistentVolumeReclaimPolicy
	Phase   corev1.PersistentVolumePhase
	// PhaseSince is when the phase last changed, by the API server's clock. It may be zero.
	PhaseSince  time.Time
	Claim       ClaimRef
	Terminating bool
	// Keep says that the volume, or the claim in its record, asks that the disk is never destroyed.
	Keep bool
	// Record is nil if the volume has none that can be read. Fault says what is wrong with its record.
	Record *Recorded
	Fault  error

	disk   digest
	node   nodeLabel
	labels Labels
	// provisioned says that a provisioner made the disk, and would destroy it.
	provisioned bool
	// ownKeep is the volume's own request, and ownNoKeep says that its annotation is false. Either overrides the claim's.
	ownKeep   keepRequest
	ownNoKeep bool
}

// Recorded is what decisions read of a Record.
type Recorded struct {
	Terms
	Claim ClaimRef

	claimLabels, namespaceLabels Labels
	claimDigest, namespaceDigest digest
	labelsCut                    bool
	// inherited says that the record came from the volume's predecessor, and doesn't have this one's UID yet.
	inherited bool
}

// NewVolume reads a volume, and checks its record with the key.
func NewVolume(pv *corev1.PersistentVolume, key Key) *Volume {
	v := &Volume{
		Name: pv.Name, UID: pv.UID, Class: pv.Spec.StorageClassName, Size: pv.Spec.Capacity.Storage().Value(),
		Reclaim: pv.Spec.PersistentVolumeReclaimPolicy, Phase: pv.Status.Phase,
		Terminating: pv.DeletionTimestamp != nil, disk: diskDigest(pv), provisioned: pv.Annotations[annotationProvisioner] != "",
		node: nodeOf(pv), labels: labelsOf(pv.Labels), ownNoKeep: keepIs("false", pv.Annotations),
	}
	if class, set := pv.Annotations[corev1.BetaStorageClassAnnotation]; set {
		v.Class = class
	}
	if at := pv.Status.LastPhaseTransitionTime; at != nil {
		v.PhaseSince = at.Time
	}
	if ref := pv.Spec.ClaimRef; ref != nil {
		v.Claim = ClaimRef{types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, ref.UID}
	}
	v.Class, v.Reclaim, v.Phase, v.Claim.Namespace = object.Intern(v.Class), object.Intern(v.Reclaim), object.Intern(v.Phase), object.Intern(v.Claim.Namespace)
	r, err := ReadRecord(pv)
	if r == nil {
		v.Fault, v.ownKeep = err, keepRequestOf(pv, false)
		v.Keep = v.keptGiven(false)
		return v
	}
	v.Fault = key.check(pv, r)
	v.Record = &Recorded{
		Terms: r.Terms, Claim: ClaimRef{types.NamespacedName{Namespace: r.Namespace.Name, Name: r.Claim.Name}, r.Claim.UID},
		claimLabels: labelsOf(r.Claim.Labels), namespaceLabels: labelsOf(r.Namespace.Labels),
		claimDigest: digestOf(&r.Claim), namespaceDigest: digestOf(&r.Namespace),
		labelsCut: r.Claim.LabelsCut || r.Namespace.LabelsCut, inherited: r.Volume != pv.UID,
	}
	v.Record.shareText(v.Claim)
	v.ownKeep = keepRequestOf(pv, v.Retained())
	v.Keep = v.keptGiven(asksToKeep(r.Claim.Labels, r.Claim.Annotations))
	return v
}

// shareText has a record use the memory of equal text in its volume, and in other records.
func (r *Recorded) shareText(volumesClaim ClaimRef) {
	if r.Claim == volumesClaim {
		// The strings are equal, but were decoded separately.
		r.Claim = volumesClaim
	}
	for i, term := range r.Policies {
		r.Policies[i].Name, r.Policies[i].UID = object.Intern(term.Name), object.Intern(term.UID)
	}
}

// Retained says whether Belay has set the volume to Retain.
func (v *Volume) Retained() bool {
	return v.trusted() && v.Reclaim == corev1.PersistentVolumeReclaimRetain
}

// Unclaimed says whether the volume's claim has gone, or it has none yet.
func (v *Volume) Unclaimed() bool {
	return v.Claim.UID == "" || v.Phase == corev1.VolumeReleased || v.Phase == corev1.VolumeFailed
}

func (v *Volume) trusted() bool { return v.Record != nil && v.Fault == nil }

// Objects returns the volume and its claim with their names and labels alone, for a forecast of whether they are protected.
func (v *Volume) Objects(c *Claim) (volume, claim *object.Object) {
	return object.NewObject(object.KindVolume, &metav1.ObjectMeta{Name: v.Name, UID: v.UID, Labels: v.labels.asMap()}),
		object.NewObject(object.KindClaim, &metav1.ObjectMeta{Namespace: v.Claim.Namespace, Name: v.Claim.Name, UID: c.UID, Labels: c.labels.asMap()})
}

// Claim is what decisions read of a PersistentVolumeClaim.
type Claim struct {
	UID types.UID
	// Volume is the name of the volume that it is bound to, or asks for.
	Volume      string
	Terminating bool

	ephemeral bool
	keep      bool
	labels    Labels
	digest    digest
}

// NewClaim reads a claim.
func NewClaim(pvc *corev1.PersistentVolumeClaim) *Claim {
	s := snapshotClaim(pvc)
	// The claim of an ephemeral volume is named POD-VOLUME. A Pod also owns a StatefulSet's claim in a scale-down, but that is named TEMPLATE-POD.
	owner := metav1.GetControllerOfNoCopy(pvc)
	ownedByPod := owner != nil && owner.APIVersion == "v1" && owner.Kind == "Pod"
	return &Claim{
		UID: pvc.UID, Volume: pvc.Spec.VolumeName, Terminating: pvc.DeletionTimestamp != nil, keep: asksToKeep(pvc.Labels, pvc.Annotations),
		ephemeral: ownedByPod && strings.HasPrefix(pvc.Name, owner.Name+"-"), labels: labelsOf(pvc.Labels), digest: digestOf(&s),
	}
}

// Namespace is what decisions read of a Namespace.
type Namespace struct {
	Terminating bool

	labels Labels
	digest digest
}

// NewNamespace reads a namespace.
func NewNamespace(ns *corev1.Namespace) *Namespace {
	s := snapshot(&ns.ObjectMeta)
	return &Namespace{Terminating: ns.DeletionTimestamp != nil, labels: labelsOf(ns.Labels), digest: digestOf(&s)}
}
