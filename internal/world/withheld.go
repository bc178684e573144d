package world

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// noteWithheld records a blind spot for whatever the policies read and a snapshot has left out.
func noteWithheld(c *kube.Reader, policies *policy.Set) {
	d := c.Discovery()
	if d.Origin != cluster.FromSnapshot {
		return
	}
	fields := policies.Fields()
	for kind, keys := range policies.Watched() {
		if _, served := c.Kind(kind); !served {
			continue
		}
		for _, key := range d.Withheld[kind.String()] {
			named := slices.Contains(keys.Annotations.Sorted(), key)
			if named || slices.ContainsFunc(fields[kind], func(path object.FieldPath) bool { return readsAnnotation(path, key) }) {
				c.Note("the annotation "+key+" of "+kind.Kind+" objects", cluster.ErrNotInFiles)
			}
		}
		for _, path := range fields[kind] {
			if !inSnapshot(d, kind, path) {
				c.Note("the field "+path.String()+" of "+kind.Kind+" objects", cluster.ErrNotInFiles)
			}
		}
	}
}

func readsAnnotation(path object.FieldPath, key string) bool {
	readsKeys := slices.Equal(path.Steps, []string{"metadata", "annotations", object.EachItem})
	return readsKeys || path.Covers(object.FieldPath{Steps: []string{"metadata", "annotations", key}, PresenceOnly: true})
}

// inSnapshot takes the metadata to be whole.
func inSnapshot(d cluster.Discovery, kind schema.GroupKind, path object.FieldPath) bool {
	if len(path.Steps) == 0 {
		return path.PresenceOnly
	}
	// A key may have dots, so both paths are compared as they read back from text.
	asListed := object.ParseFieldPath(path.String())
	return slices.ContainsFunc(slices.Concat([]string{"apiVersion", "kind", "metadata"}, d.Fields[kind.String()]), func(kept string) bool {
		return object.ParseFieldPath(kept).Covers(asListed)
	})
}
