package why

import (
	"encoding/json"
	"fmt"
	"slices"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/kube"
)

// maxTargets keeps a command short enough to read before pasting it.
const maxTargets = 20

func (q *inquiry) kubectl(args ...string) string {
	return safetext.Command(slices.Concat([]string{"kubectl"}, q.ClusterFlags, args)...)
}

func (q *inquiry) kubectlOn(verb string, o *kube.Object, args ...string) string {
	return q.kubectlOnAll(verb, []*kube.Object{o}, args...)
}

// kubectlOnAll takes objects of one namespace. It writes each as TYPE/NAME, so
// that a name that starts with a dash can't pass for a flag.
func (q *inquiry) kubectlOnAll(verb string, objects []*kube.Object, args ...string) string {
	words := []string{verb}
	for _, o := range objects[:min(maxTargets, len(objects))] {
		resource := o.Kind.Resource()
		if o.Version != o.Kind.Versions[0] {
			resource = o.Kind.Plural + "." + o.Version + "." + o.Kind.Group
		}
		words = append(words, resource+"/"+o.Name)
	}
	if namespace := objects[0].Namespace; namespace != "" {
		words = append(words, "-n", namespace)
	}
	return q.kubectl(append(words, args...)...)
}

type patchStep struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

func jsonPatch(steps ...patchStep) string {
	patch, _ := json.Marshal(steps) // Strings always encode.
	return string(patch)
}

// removal takes out one finalizer, and fails rather than take another if the list has changed.
func removal(o *kube.Object, finalizer string) []patchStep {
	path := fmt.Sprint("/metadata/finalizers/", slices.Index(o.Finalizers, finalizer))
	return []patchStep{{"test", path, finalizer}, {"remove", path, ""}}
}

// force is the last resort for one finalizer of objects that are stuck alike.
func (q *inquiry) force(group []*kube.Object, finalizer, leak string) Fix {
	fix := Fix{
		Risk:     RiskForce,
		Summary:  fmt.Sprintf("Remove finalizer %s from %s by force.", finalizer, names(group)),
		Cost:     leak,
		Commands: []string{q.kubectlOnAll("patch", group, "--type=json", "-p", jsonPatch(removal(group[0], finalizer)...))},
	}
	if len(group) > maxTargets {
		fix.Summary += fmt.Sprintf(" This covers the first %d; ask again for the rest.", maxTargets)
	}
	return fix
}
