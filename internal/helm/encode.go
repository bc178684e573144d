package helm

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/v1alpha1"
)

// Encode gives the content of a record of that kind which decodes to r, and has those [RoleRules].
// It has only names, so it can stand in for the real record where that one's values and manifests must not be shown.
func Encode(kind schema.GroupKind, r *Release, rules []rbacv1.PolicyRule) (Content, error) {
	stored := storedRelease{Name: r.Name.Name, Namespace: r.Name.Namespace, Version: r.Revision}
	stored.Info.Status, stored.Info.Deleted = r.Status, formatTime(r.UninstallBegan)
	var manifest strings.Builder
	for _, o := range r.Objects {
		manifest.WriteString(o.document())
	}
	// A role with no name is none of the release's objects.
	role, err := json.Marshal(rbacv1.ClusterRole{TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"}, Rules: rules})
	if err != nil {
		return Content{}, err
	}
	manifest.WriteString("---\n" + string(role) + "\n")
	stored.Manifest = manifest.String()
	for _, hook := range r.Hooks {
		h := storedHook{Manifest: hook.document(), Events: hook.Events}
		h.LastRun.StartedAt = formatTime(hook.Started)
		if hook.Running {
			h.LastRun.Phase = "Running"
		}
		stored.Hooks = append(stored.Hooks, h)
	}
	encoded, err := json.Marshal(stored)
	var content Content
	content.Data.Release = base64.StdEncoding.EncodeToString(encoded)
	if kind == kindSecret {
		content.Data.Release = base64.StdEncoding.EncodeToString([]byte(content.Data.Release))
	}
	return content, err
}

// document is a manifest that only names the object. Its version is made up, since no reader looks at it.
func (o Object) document() string {
	named := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name}}
	named.SetGroupVersionKind(o.Kind.WithVersion("v1"))
	if o.Kept {
		named.Annotations = map[string]string{v1alpha1.AnnotationHelmPolicy: "keep"}
	}
	encoded, _ := json.Marshal(named) // An API type always encodes.
	return "---\n" + string(encoded) + "\n"
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}
