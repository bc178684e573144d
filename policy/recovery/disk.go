package recovery

import (
	"crypto/sha256"
	"encoding/json"
	"path"

	corev1 "k8s.io/api/core/v1"
)

// DiskOf names a volume's disk as the storage system knows it.
func DiskOf(pv *corev1.PersistentVolume) string {
	switch source := pv.Spec.PersistentVolumeSource; {
	case source.CSI != nil:
		return source.CSI.VolumeHandle + " of " + source.CSI.Driver
	case source.HostPath != nil:
		return path.Clean(source.HostPath.Path)
	case source.Local != nil:
		return path.Clean(source.Local.Path)
	case source.NFS != nil:
		return source.NFS.Server + ":" + path.Clean(source.NFS.Path)
	default:
		// This type always encodes.
		text, _ := json.Marshal(source)
		return string(text)
	}
}

func diskDigest(pv *corev1.PersistentVolume) digest {
	sum := sha256.Sum256([]byte(DiskOf(pv)))
	return digest(sum[:len(digest{})])
}

// nodeLabel is the label of the nodes that have a volume's path. It is zero if that isn't known.
type nodeLabel struct{ key, value string }

func nodeOf(pv *corev1.PersistentVolume) nodeLabel {
	onNode, affinity := pv.Spec.HostPath != nil || pv.Spec.Local != nil, pv.Spec.NodeAffinity
	if !onNode || affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return nodeLabel{}
	}
	for _, r := range affinity.Required.NodeSelectorTerms[0].MatchExpressions {
		if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return nodeLabel{r.Key, r.Values[0]}
		}
	}
	return nodeLabel{}
}

// DiskKey is the same for any two volumes that share a disk. Local paths on different nodes have the same key too.
func (v *Volume) DiskKey() string { return string(v.disk[:]) }

// SharesDisk says whether another volume stands for the same disk, as one does that an admin has made by hand.
// To destroy the disk through this one would then take the other's data.
func (v *Volume) SharesDisk(other *Volume) bool {
	onOtherNodes := v.node.key == other.node.key && v.node.value != other.node.value
	return v.UID != other.UID && v.disk == other.disk && !onOtherNodes
}

// Sharer returns the first of some volumes that stands for the same disk, or nil.
func (v *Volume) Sharer(volumes []*Volume) *Volume {
	for _, other := range volumes {
		if v.SharesDisk(other) {
			return other
		}
	}
	return nil
}

// AsSharer tells of the volume to someone who asks about another one for its disk.
func (v *Volume) AsSharer() string {
	text := "volume " + v.Name + " names the same disk"
	if !v.Unclaimed() {
		text += ", and claim " + v.Claim.String() + " uses it"
	}
	return text
}
