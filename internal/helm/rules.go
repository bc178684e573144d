package helm

import (
	"io"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// RoleRules lists the rules of the roles in a record's manifest, which show what kinds its workloads work on.
// It gives none for a record that can't be read.
func RoleRules(kind schema.GroupKind, content Content) []rbacv1.PolicyRule {
	unpacked, err := unpack(kind, content)
	if err != nil {
		return nil
	}
	var stored struct {
		Manifest string `json:"manifest"`
	}
	if jsonv2.UnmarshalRead(io.LimitReader(unpacked, maxRelease), &stored) != nil {
		return nil
	}
	var rules []rbacv1.PolicyRule
	for document := range strings.SplitSeq(stored.Manifest, "\n---") {
		if len(document) > maxDocument || !strings.Contains(document, rbacv1.GroupName) {
			continue
		}
		var role rbacv1.ClusterRole
		if yaml.Unmarshal([]byte(document), &role) == nil && strings.HasSuffix(role.Kind, "Role") {
			rules = append(rules, role.Rules...)
		}
	}
	return rules
}
