package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

var kindClusterRole = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}

// stored packs JSON as Helm does.
func stored(kind schema.GroupKind, text string) (content Content) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	content.Data.Release = base64.StdEncoding.EncodeToString(packed.Bytes())
	if kind == kindSecret {
		content.Data.Release = base64.StdEncoding.EncodeToString([]byte(content.Data.Release))
	}
	return content
}

func withManifest(manifest string) string {
	return fmt.Sprintf(`{"name": "db", "namespace": "shop", "version": 2, "info": {"status": "deployed", "deleted": ""}, "manifest": %q}`, manifest)
}

func TestWhatAnUninstallDeletes(t *testing.T) {
	text := withManifest(`---
# Source: an empty template
---
{apiVersion: v1, kind: Secret, metadata: {name: plain}}
---
{apiVersion: v1, kind: Secret, metadata: {name: plain, namespace: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: elsewhere, namespace: other}}
---
{apiVersion: v1, kind: Secret, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: skipped, annotations: {helm.sh/resource-policy: delete}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: skipped-too, annotations: {helm.sh/resource-policy: }}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide, namespace: ignored}}
---
{apiVersion: example.com/v1, kind: AllowList, metadata: {name: unserved}, items: [a, b]}
---
{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: listed}}]}
`)
	for _, kind := range StorageKinds {
		g := NewWithT(t)
		release, err := Decode(kind, stored(kind, text))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(release).To(And(HaveField("Name", Name{"shop", "db"}), HaveField("Revision", 2), HaveField("Status", Deployed)))
		g.Expect(release.Deletes(object.Kinds{kindSecret: {Namespaced: true}, kindClusterRole: {}})).To(HaveExactElements(
			object.Ref{Kind: kindSecret, Namespace: "shop", Name: "plain"}, object.Ref{Kind: kindSecret, Namespace: "other", Name: "elsewhere"},
			object.Ref{Kind: kindClusterRole, Name: "wide"}, object.Ref{Kind: kindSecret, Namespace: "shop", Name: "listed"},
		))
	}
}

func TestAnUninstallIsDeletingOnceItsHooksHaveRun(t *testing.T) {
	for _, c := range []struct {
		name, status, event, phase, started string
		deleting                            bool
	}{
		{"deployed", "deployed", PreDelete, "", "", false},
		{"a hook runs", "uninstalling", PreDelete, "Running", "2026-03-01T12:00:00.6Z", false},
		{"the hook has run", "uninstalling", PreDelete, "Succeeded", "2026-03-01T12:00:00.6Z", true},
		{"the hook failed in an earlier uninstall", "uninstalling", PreDelete, "Running", "2026-03-01T12:00:00.4Z", true},
		{"another event's hook", "uninstalling", "post-delete", "Running", "2026-03-01T12:00:00.6Z", true},
	} {
		release, err := Decode(kindSecret, stored(kindSecret, fmt.Sprintf(
			`{"name": "db", "namespace": "shop", "info": {"status": %q, "deleted": "2026-03-01T12:00:00.5Z"}, "hooks": [
			{"manifest": "{apiVersion: batch/v1, kind: Job, metadata: {name: wipe}}", "events": [%q], "last_run": {"phase": %q, "started_at": %q}}]}`,
			c.status, c.event, c.phase, c.started)))
		NewWithT(t).Expect(err).NotTo(HaveOccurred(), c.name)
		NewWithT(t).Expect(release.Deleting()).To(Equal(c.deleting), c.name)
	}
}

func TestADamagedOrHugeRecordIsUnreadableAndNotQuoted(t *testing.T) {
	for want, text := range map[string]string{
		"not a release in Helm's format": `{"version": "hunter2"}`,
		"names no release":               `{"name": "--hunter2", "namespace": "shop"}`,
		"more than 16 MiB":               withManifest(strings.Repeat(" ", maxRelease)),
		"larger than 4 MiB":              withManifest(strings.Repeat("# hunter2\n", maxDocument/8)),
		"not an object in YAML":          withManifest("metadata: hunter2"),
		"more than 10000 objects":        withManifest(strings.Repeat("---\n{}\n", maxObjects+1)),
		"more than 1000 hooks":           `{"hooks": [` + strings.Repeat("{},", maxHooks) + `{}]}`,
	} {
		_, err := Decode(kindSecret, stored(kindSecret, text))
		NewWithT(t).Expect(err).To(And(MatchError(ErrUnreadable), MatchError(ContainSubstring(want)), Not(MatchError(ContainSubstring("hunter2")))))
	}
	_, err := Decode(kindSecret, Content{})
	NewWithT(t).Expect(err).To(MatchError(ErrUnreadable))
}

func TestTheLatestRecordIsTheHighestRevision(t *testing.T) {
	record := func(namespace, name, version, status string) *object.Object {
		return &object.Object{
			Ref:    object.Ref{Kind: kindSecret, Namespace: namespace},
			Labels: map[string]string{"owner": "helm", "name": name, "version": version, "status": status},
		}
	}
	history := HistoryOf("shop", "db", []*object.Object{
		record("shop", "db", "10", "deployed"), record("shop", "db", "9", "uninstalling"), record("shop", "db", "many", "failed"),
		record("other", "db", "11", "failed"), record("shop", "web", "12", "failed"),
	})
	latest, _ := history.Latest()
	NewWithT(t).Expect(history).To(HaveLen(2))
	NewWithT(t).Expect(latest).To(And(HaveField("Revision", 10), HaveField("Status", Deployed)))
}
