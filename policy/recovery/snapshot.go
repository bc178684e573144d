package recovery

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// A volume's annotations may take 256 KiB together, and so may its claim's. These limits, in bytes
// of JSON, make sure that a record fits: a claim with huge metadata must not lose its disk for that.
const (
	metadataLimit = 48 << 10
	ownersLimit   = 8
	specLimit     = 16 << 10
)

// Snapshot is the metadata with which a claim or a namespace is made again.
type Snapshot struct {
	Name        string            `json:"name"`
	UID         types.UID         `json:"uid"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// AnnotationsCut says that the largest annotations didn't fit, and LabelsCut that the labels didn't.
	AnnotationsCut bool `json:"annotationsCut,omitempty"`
	LabelsCut      bool `json:"labelsCut,omitempty"`
}

// ClaimSnapshot is all that it takes to make a claim again.
type ClaimSnapshot struct {
	Snapshot
	Owners []metav1.OwnerReference          `json:"owners,omitempty"`
	Spec   corev1.PersistentVolumeClaimSpec `json:"spec"`
}

func snapshot(m *metav1.ObjectMeta) Snapshot {
	s := Snapshot{Name: m.Name, UID: m.UID, Labels: maps.Clone(m.Labels), Annotations: maps.Clone(m.Annotations)}
	maps.DeleteFunc(s.Labels, func(key, _ string) bool { return object.IsStampLabel(key) || key == v1alpha1.LabelTeardown })
	maps.DeleteFunc(s.Annotations, func(key, _ string) bool { return isBookkeeping(key) })
	tooLarge := func() bool { return len(encode(&s)) > metadataLimit }
	if !tooLarge() {
		return s
	}
	size := func(key string) int { return len(key) + len(s.Annotations[key]) }
	largestFirst := slices.SortedFunc(maps.Keys(s.Annotations), func(a, b string) int { return cmp.Or(size(b)-size(a), cmp.Compare(a, b)) })
	largestFirst = slices.DeleteFunc(largestFirst, func(key string) bool { return key == v1alpha1.AnnotationKeep && keepIs("true", s.Annotations) })
	// Each round drops twice as many, so that thousands of small annotations take few rounds.
	for batch := 1; len(largestFirst) > 0 && tooLarge(); batch *= 2 {
		dropped := min(batch, len(largestFirst))
		for _, key := range largestFirst[:dropped] {
			delete(s.Annotations, key)
		}
		largestFirst, s.AnnotationsCut = largestFirst[dropped:], true
	}
	if tooLarge() {
		s.Labels, s.LabelsCut = nil, true
	}
	return s
}

// isBookkeeping says whether an annotation is about the one object, and would be false on its successor.
func isBookkeeping(key string) bool {
	switch key {
	case corev1.LastAppliedConfigAnnotation, "volume.beta.kubernetes.io/storage-provisioner",
		v1alpha1.AnnotationBindings, v1alpha1.AnnotationOrphaning, v1alpha1.AnnotationCascadeStarted:
		return true
	}
	return strings.HasPrefix(key, "pv.kubernetes.io/") || strings.HasPrefix(key, "volume.kubernetes.io/")
}

func snapshotClaim(claim *corev1.PersistentVolumeClaim) ClaimSnapshot {
	s := ClaimSnapshot{Owners: claim.OwnerReferences[:min(len(claim.OwnerReferences), ownersLimit)], Spec: claim.Spec}
	s.Spec.VolumeName = ""
	if len(encode(&s)) > specLimit {
		s.Owners, s.Spec = nil, corev1.PersistentVolumeClaimSpec{
			AccessModes: slices.Compact(slices.Sorted(slices.Values(claim.Spec.AccessModes))), StorageClassName: claim.Spec.StorageClassName, VolumeMode: claim.Spec.VolumeMode,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()}},
		}
	}
	s.Snapshot = snapshot(&claim.ObjectMeta)
	return s
}

// newMetadata leaves out the label that overrode protection, so that the new object is protected again.
func (s Snapshot) newMetadata() metav1.ObjectMeta {
	m := metav1.ObjectMeta{Name: s.Name, Labels: maps.Clone(s.Labels), Annotations: maps.Clone(s.Annotations)}
	delete(m.Labels, v1alpha1.LabelAllowDelete)
	return m
}

// NewNamespace returns the claim's namespace as it is to be made again.
func (r *Record) NewNamespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: r.Namespace.newMetadata()}
}

// NewClaim returns the claim as it is to be made again on a volume, without its owners.
func (r *Record) NewClaim(volume *corev1.PersistentVolume, name string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: r.Claim.newMetadata(), Spec: *r.Claim.Spec.DeepCopy()}
	claim.Namespace, claim.Name, claim.Spec.VolumeName = r.Namespace.Name, name, volume.Name
	if claim.Spec.StorageClassName == nil {
		// Left out, the class would become the cluster's default.
		claim.Spec.StorageClassName = new(volume.Spec.StorageClassName)
	}
	return claim
}

// Objects returns the claim and its namespace as they were last recorded, for asking whether they were protected.
func (r *Record) Objects() (claim, namespace *object.Object) {
	asObject := func(kind schema.GroupKind, in string, s Snapshot) *object.Object {
		return object.NewObject(kind, &metav1.ObjectMeta{Namespace: in, Name: s.Name, UID: s.UID, Labels: s.Labels, Annotations: s.Annotations})
	}
	return asObject(object.KindClaim, r.Namespace.Name, r.Claim.Snapshot), asObject(object.KindNamespace, "", r.Namespace)
}
