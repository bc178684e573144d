package why

import (
	"encoding/json"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
)

// managedMetadata is the part of a managedFields entry that says which finalizers and ownerReferences it set.
type managedMetadata struct {
	Finalizers      map[string]struct{} `json:"f:finalizers"`
	OwnerReferences map[string]struct{} `json:"f:ownerReferences"`
}

// FieldManager is who added the finalizer: by default, the name of their program.
func FieldManager(o *kube.Object, finalizer string) string {
	return managerOf(o, func(m managedMetadata) bool {
		_, owns := m.Finalizers["v:"+strconv.Quote(finalizer)]
		return owns
	})
}

// ownerReferenceManager is who made o a dependent of that owner.
func ownerReferenceManager(o *kube.Object, owner types.UID) string {
	return managerOf(o, func(m managedMetadata) bool {
		_, owns := m.OwnerReferences[`k:{"uid":"`+string(owner)+`"}`]
		return owns
	})
}

func managerOf(o *kube.Object, owns func(managedMetadata) bool) string {
	for _, entry := range o.ManagedFields {
		var fields struct {
			Metadata managedMetadata `json:"f:metadata"`
		}
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && owns(fields.Metadata) {
			return entry.Manager
		}
	}
	return ""
}
