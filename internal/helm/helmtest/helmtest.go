// Package helmtest writes Helm's records for tests on files.
package helmtest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"belay.dev/belay/internal/helm"
)

// Record is one revision of a release.
type Record struct {
	helm.Name
	// StoredIn is the release's own namespace, unless it is set.
	StoredIn string
	Status   helm.Status
	// UninstallBegan is a time as in RFC 3339, or empty.
	UninstallBegan string
	Manifest       string
	// Hook is the manifest of a hook, if it is not empty. HookEvent is pre-install, unless it is set.
	Hook, HookEvent string
}

// YAML gives the Secret in which Helm would store it.
func (r Record) YAML() string {
	type hook struct {
		Manifest string   `json:"manifest"`
		Events   []string `json:"events"`
	}
	stored, _ := json.Marshal(map[string]any{
		"name": r.Name.Name, "namespace": r.Namespace, "version": 1, "info": map[string]string{"status": string(r.Status), "deleted": r.UninstallBegan},
		"manifest": r.Manifest, "hooks": []hook{{r.Hook, []string{cmp.Or(r.HookEvent, "pre-install")}}},
	})
	if r.StoredIn == "" {
		r.StoredIn = r.Namespace
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: %q},
  metadata: {name: sh.helm.release.v1.%[2]s.v1, namespace: %[3]s, labels: {owner: helm, name: %[2]s, version: "1", status: %[4]s}}}`,
		base64.StdEncoding.EncodeToString(stored), r.Name.Name, r.StoredIn, r.Status)
}
