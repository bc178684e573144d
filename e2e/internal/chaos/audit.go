package chaos

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// auditLog is the API server's record of deletes. Only it knows which of them passed because Belay gave no answer.
type auditLog struct{ dir string }

func newAuditLog() (auditLog, error) {
	dir, err := os.MkdirTemp("", "belay-chaos-audit-")
	if err != nil {
		return auditLog{}, err
	}
	const policy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [{"level": "Metadata", "verbs": ["delete"]}]}`
	return auditLog{dir}, os.WriteFile(filepath.Join(dir, "policy.json"), []byte(policy), 0o600)
}

func (a auditLog) flags() []string {
	return []string{"--audit-policy-file=" + filepath.Join(a.dir, "policy.json"), "--audit-log-path=" + filepath.Join(a.dir, "audit.log")}
}

func (a auditLog) remove() error { return os.RemoveAll(a.dir) }

// unasked lists the objects whose delete succeeded after the call to Belay's protection had failed.
func (a auditLog) unasked() (map[ref]bool, error) {
	text, err := os.ReadFile(filepath.Join(a.dir, "audit.log"))
	return unaskedIn(text), err
}

func unaskedIn(log []byte) map[ref]bool {
	kindOf, unasked := map[string]string{}, map[ref]bool{}
	for kind, resource := range kinds {
		kindOf[resource.Resource] = kind
	}
	for line := range bytes.Lines(log) {
		var event struct {
			ObjectRef      struct{ Resource, Namespace, Name string }
			ResponseStatus struct{ Code int }
			Annotations    map[string]string
		}
		// A kill of the API server may cut a line short.
		if json.Unmarshal(line, &event) != nil || event.ResponseStatus.Code >= 300 {
			continue
		}
		for key, webhook := range event.Annotations {
			if strings.HasPrefix(key, "failed-open.") && (webhook == "protect.belay.dev" || webhook == "helm.protect.belay.dev") {
				unasked[ref{kindOf[event.ObjectRef.Resource], event.ObjectRef.Namespace, event.ObjectRef.Name}] = true
			}
		}
	}
	return unasked
}
