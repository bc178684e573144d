package change

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cli/safetext"
)

// Program is what a command runs.
type Program int

// The programs.
const (
	Kubectl Program = iota
	Helm
	Belay
)

// Shell says how the user's commands reach the cluster that was examined.
type Shell struct {
	// Flags are kubectl's, each as --name=value.
	Flags []string
	// Belay is how the user calls it: belay, or kubectl belay.
	Belay []string
}

// Command is an operation, as it is typed in one shell. In JSON it is that text.
type Command struct {
	Operation Operation
	shell     Shell
}

// Commands writes operations for this shell.
func (s Shell) Commands(operations ...Operation) []Command {
	commands := make([]Command, len(operations))
	for i, operation := range operations {
		commands[i] = Command{operation, s}
	}
	return commands
}

// HelmFlags translates the flags. It fails if Helm lacks one, since its command might then reach another cluster.
func (s Shell) HelmFlags() (flags []string, ok bool) {
	spelling := map[string]string{"--kubeconfig": "--kubeconfig", "--context": "--kube-context", "--server": "--kube-apiserver"}
	for _, flag := range s.Flags {
		name, value, _ := strings.Cut(flag, "=")
		if spelling[name] == "" {
			return nil, false
		}
		flags = append(flags, spelling[name]+"="+value)
	}
	return flags, true
}

// Words is the program and its arguments.
func (c Command) Words() []string {
	program, args := c.Operation.line()
	switch program {
	case Helm:
		flags, _ := c.shell.HelmFlags()
		return slices.Concat([]string{"helm"}, args, flags)
	case Belay:
		if len(c.shell.Belay) == 0 {
			return slices.Concat([]string{"belay"}, args, c.shell.Flags)
		}
		return slices.Concat(c.shell.Belay, args, c.shell.Flags)
	}
	return slices.Concat([]string{"kubectl"}, c.shell.Flags, args)
}

// String is a line for a POSIX shell.
func (c Command) String() string {
	line := safetext.Command(c.Words()...)
	if removal, piped := c.Operation.(RemoveSpecFinalizer); piped {
		return safetext.Command("printf", "%s", string(removal.Body())) + " | " + line
	}
	return line
}

// MarshalText makes the command a string in JSON.
func (c Command) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// args names objects of one namespace. Each is TYPE/NAME, so that a name that starts with a dash can't pass for a flag.
func args(verb string, targets []Target, flags ...string) []string {
	words := []string{verb}
	for _, t := range targets {
		words = append(words, t.typeName+"/"+t.Name)
	}
	return slices.Concat(words, inNamespace(targets[0].Namespace), flags)
}

func inNamespace(namespace string) []string {
	if namespace == "" {
		return nil
	}
	return []string{"-n", namespace}
}

// Look is a Manual that shows something of an object, such as its log.
func Look(verb string, t Target, flags ...string) Manual {
	return RunKubectl(args(verb, []Target{t}, flags...)...)
}

func (m Manual) line() (Program, []string) { return m.Program, m.Args }

func (d Delete) line() (Program, []string) {
	var flags []string
	if d.EndsForeground {
		flags = append(flags, "--cascade=background")
	}
	if d.Immediately {
		flags = append(flags, "--grace-period=0", "--force")
	}
	if !d.Wait {
		flags = append(flags, "--wait=false")
	}
	return Kubectl, args("delete", d.Targets, flags...)
}

// PatchStep is one step of a JSON patch.
type PatchStep struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

// Steps take the finalizer out, and fail rather than take another if the list has changed.
func (r RemoveFinalizer) Steps() []PatchStep {
	path := fmt.Sprint("/metadata/finalizers/", r.Position)
	return []PatchStep{{"test", path, r.Finalizer}, {"remove", path, ""}}
}

func (r RemoveFinalizer) line() (Program, []string) {
	patch, _ := json.Marshal(r.Steps()) // Strings always encode.
	return Kubectl, args("patch", r.Targets, "--type=json", "-p", string(patch))
}

// Body is the request to the finalize subresource, the only way to change that list. It
// replaces the metadata too, so its resourceVersion makes it fail if anything has changed.
func (r RemoveSpecFinalizer) Body() []byte {
	body := corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: *r.Namespace.ObjectMeta.DeepCopy()}
	body.ManagedFields = nil
	body.Spec.Finalizers = slices.DeleteFunc(slices.Clone(r.Namespace.Spec.Finalizers), func(f corev1.FinalizerName) bool { return f == r.Finalizer })
	encoded, _ := json.Marshal(body) // An API type always encodes.
	return encoded
}

func (r RemoveSpecFinalizer) line() (Program, []string) {
	return Kubectl, []string{"replace", "--raw", "/api/v1/namespaces/" + r.Namespace.Name + "/finalize", "-f", "-"}
}

func (p Patch) line() (Program, []string) {
	var flags []string
	if p.Subresource != "" {
		flags = append(flags, "--subresource="+p.Subresource)
	}
	if p.Merge {
		flags = append(flags, "--type=merge")
	}
	return Kubectl, args("patch", []Target{p.Target}, append(flags, "-p", p.Body)...)
}

func (l Label) line() (Program, []string) {
	return Kubectl, args("label", []Target{l.Target}, "--overwrite", l.Key+"="+l.Value)
}

func (a Annotate) line() (Program, []string) {
	return Kubectl, args("annotate", []Target{a.Target}, "--overwrite", a.Key+"="+a.Value)
}

func (s ScaleUp) line() (Program, []string) {
	return Kubectl, args("scale", []Target{s.Target}, "--replicas=1")
}

func (t Taint) line() (Program, []string) {
	taint := t.Taint.ToString()
	if t.Remove {
		taint += "-"
	}
	return Kubectl, []string{"taint", "node", t.Node, taint}
}

func (c CreateAccount) line() (Program, []string) {
	return Kubectl, []string{"create", "serviceaccount", "-n", c.Namespace, c.Name}
}

// scoped gives kubectl's name for a kind of RBAC object in a namespace, or with none for its cluster-wide twin.
func scoped(kind, namespace string) string {
	if namespace == "" {
		return "cluster" + kind
	}
	return kind
}

func (c CreateRole) line() (Program, []string) {
	resources := c.Resource.String()
	if c.WithStatus {
		resources += "," + resources + "/status"
	}
	words := []string{"create", scoped("role", c.Namespace), c.Name, "--verb=" + strings.Join(c.Verbs, ","), "--resource=" + resources}
	return Kubectl, append(words, inNamespace(c.Namespace)...)
}

func (c CreateBinding) line() (Program, []string) {
	words := []string{
		"create", scoped("rolebinding", c.Namespace), c.Name,
		"--" + scoped("role", c.Namespace) + "=" + c.Name, "--serviceaccount=" + c.Account.Namespace + ":" + c.Account.Name,
	}
	return Kubectl, append(words, inNamespace(c.Namespace)...)
}

func (r Revoke) line() (Program, []string) {
	words := []string{"delete"}
	if r.Bound {
		words = append(words, scoped("rolebinding", r.Namespace)+"/"+r.Name)
	}
	return Kubectl, slices.Concat(words, []string{scoped("role", r.Namespace) + "/" + r.Name}, inNamespace(r.Namespace))
}

func (h HelmRollback) line() (Program, []string) {
	return Helm, []string{"rollback", h.Record.Release, strconv.Itoa(h.Record.Revision), "-n", h.Record.Namespace}
}

func (h HelmUninstall) line() (Program, []string) {
	return Helm, []string{"uninstall", h.Record.Release, "--keep-history", "-n", h.Record.Namespace}
}
