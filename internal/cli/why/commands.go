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

// Kubectl writes a command that reaches the cluster that was examined.
func (x *Examiner) Kubectl(args ...string) string {
	return safetext.Command(slices.Concat([]string{"kubectl"}, x.ClusterFlags, args)...)
}

func (x *Examiner) belayCommand(args ...string) string {
	return safetext.Command(slices.Concat(x.Program, args, x.ClusterFlags)...)
}

func (x *Examiner) kubectlOn(verb string, o *kube.Object, args ...string) string {
	return x.KubectlOnAll(verb, []*kube.Object{o}, args...)
}

// KubectlOnAll takes objects of one namespace. It writes each as TYPE/NAME, so
// that a name that starts with a dash can't pass for a flag.
func (x *Examiner) KubectlOnAll(verb string, objects []*kube.Object, args ...string) string {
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
	return x.Kubectl(append(words, args...)...)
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

// quoted is a JSON string.
func quoted(s string) string {
	encoded, _ := json.Marshal(s) // A string always encodes.
	return string(encoded)
}

// Force is the last resort for an operator's finalizer on objects of one namespace that have the same finalizers.
func (x *Examiner) Force(group []*kube.Object, finalizer string) Fix {
	return x.force(group, finalizer, leaksCleanUp)
}

func (x *Examiner) force(group []*kube.Object, finalizer, leak string) Fix {
	fix := Fix{
		Risk:     RiskForce,
		Summary:  fmt.Sprintf("Remove finalizer %s from %s by force.", finalizer, names(group)),
		Cost:     leak,
		Commands: []string{x.KubectlOnAll("patch", group, "--type=json", "-p", jsonPatch(removal(group[0], finalizer)...))},
	}
	if len(group) > maxTargets {
		fix.Summary += fmt.Sprintf(" This covers the first %d; ask again for the rest.", maxTargets)
	}
	return fix
}
