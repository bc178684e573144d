package diagnose

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
)

// ownerReferenceManager is who made o a dependent of that owner.
func ownerReferenceManager(o *kube.Object, owner types.UID) string {
	for _, entry := range o.ManagedFields {
		var fields struct {
			Metadata struct {
				OwnerReferences map[string]struct{} `json:"f:ownerReferences"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if _, owns := fields.Metadata.OwnerReferences[`k:{"uid":"`+string(owner)+`"}`]; owns {
			return entry.Manager
		}
	}
	return ""
}
