package snapshot

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// needs is what the answers read of every object of a kind: by themselves, and for the cluster's policies and the ready-made ones.
type needs struct {
	fields map[schema.GroupKind][]object.FieldPath
	keys   object.KeysByKind
}

func needsOf(ctx context.Context, c *kube.Reader) needs {
	n := needs{fields: builtInFields(), keys: object.KeysByKind{}}
	// A failure is noted as a blind spot.
	in, _ := world.Policies(ctx, c)
	in.Kinds = c.Served()
	n.add(policy.Compile(in))
	for _, policies := range readyMade() {
		n.add(policies)
	}
	return n
}

// readyMade compiles each shipped file. A scan reads what those policies do, in order to find what they would have prevented.
var readyMade = sync.OnceValue(func() (sets []*policy.Set) {
	for _, file := range readymade.All() {
		policies, _ := file.Ownership() // The shipped files are tested to decode.
		sets = append(sets, policy.Compile(policy.Input{Ownership: policies}))
	}
	return sets
})

func (n needs) add(policies *policy.Set) {
	for kind, keys := range policies.Watched() {
		n.keys.Add(kind, keys)
	}
	for kind, paths := range policies.Fields() {
		for _, path := range paths {
			if key, named := path.Annotation(); named {
				var keys object.Keys
				keys.Annotations.Add(key)
				n.keys.Add(kind, keys)
			} else if mayKeep(kind, path) {
				n.fields[kind] = append(n.fields[kind], path)
			}
		}
	}
}

// mayKeep is false for a Secret's data, and for all of a spec, a status or a ConfigMap's data at once,
// even if a policy reads that. What such a policy decides is a blind spot of the snapshot.
func mayKeep(kind schema.GroupKind, path object.FieldPath) bool {
	switch {
	case len(path.Steps) == 0 || path.Steps[0] == "metadata":
		return false
	case path.PresenceOnly:
		return true
	case path.Steps[0] == object.AnyKey, kind == object.KindSecret && path.Steps[0] == "data":
		return false
	}
	isSection := slices.Contains([]string{"spec", "status", "data", "binaryData"}, path.Steps[0])
	namesAField := len(path.Steps) > 1 && path.Steps[1] != object.AnyKey
	return !isSection || namesAField
}

// annotationsOfAnyKind are read whatever the policies are, beside Belay's own.
var annotationsOfAnyKind = slices.Concat(leftover.Annotations, graph.Keys().Annotations.Sorted(), []string{corev1.BetaStorageClassAnnotation})

// annotation says whether an answer reads that annotation. A copy of the object would undo all else, so it never counts.
func (n needs) annotation(kind schema.GroupKind, key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	own := domain == "belay.dev" || strings.HasSuffix(domain, ".belay.dev")
	named := slices.Contains(n.keys[kind].Annotations.Sorted(), key) && key != corev1.LastAppliedConfigAnnotation
	return own || named || slices.Contains(annotationsOfAnyKind, key)
}

// listed gives the fields as the snapshot's header has them.
func (n needs) listed(served object.Kinds) map[string][]string {
	all := map[string][]string{}
	for kind := range served {
		var paths []string
		for _, path := range n.fields[kind] {
			paths = append(paths, path.String())
		}
		if len(paths) > 0 {
			slices.Sort(paths)
			all[kind.String()] = slices.Compact(paths)
		}
	}
	return all
}
