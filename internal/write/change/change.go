// Package change has the operations that fixes are made of. Each is a value, which can be
// written as the command that a person would run, or be carried out by package write.
package change

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// Operation is one step of a fix. Only this package's types are operations.
type Operation interface {
	// line gives the program and the arguments that make the step.
	line() (Program, []string)
}

// Target is the object that an operation was decided on.
type Target struct {
	// The mark's UID is a precondition. It may be empty for an operation that destroys nothing.
	object.Mark
	Resource schema.GroupVersionResource
	// typeName is how kubectl is told the kind.
	typeName string
}

// On names an object that has been read.
func On(o *kube.Object) Target {
	t := Target{Mark: object.Mark{Ref: o.Object.Ref, UID: o.UID}, Resource: o.Kind.At(o.Version), typeName: o.Kind.Resource()}
	// Only this version can be used while a conversion webhook is down.
	if o.Version != o.Kind.Versions[0] {
		t.typeName = o.Kind.Plural + "." + o.Version + "." + o.Kind.Group
	}
	return t
}

// OnAll names objects that have been read.
func OnAll(objects []*kube.Object) []Target {
	targets := make([]Target, len(objects))
	for i, o := range objects {
		targets[i] = On(o)
	}
	return targets
}

// BuiltIn names an object of one of Kubernetes' own kinds, in version v1.
func BuiltIn(ref kube.Ref, uid types.UID) Target {
	return Target{
		Mark:     object.Mark{Ref: object.Ref{Kind: ref.GroupKind(), Namespace: ref.Namespace, Name: ref.Name}, UID: uid},
		Resource: object.Resource(nil, ref.GroupKind()).WithVersion("v1"), typeName: strings.ToLower(ref.Kind),
	}
}

// Delete deletes objects of one namespace, in the background.
type Delete struct {
	Targets []Target
	// Wait has the command return only when they have gone.
	Wait bool
	// EndsForeground spells the propagation out, for objects that a foreground deletion keeps.
	EndsForeground bool
	// Immediately gives no grace period.
	Immediately bool
}

// RemoveFinalizer takes a finalizer off terminating objects of one namespace.
type RemoveFinalizer struct {
	Targets   []Target
	Finalizer string
	// Position is the finalizer's index in each object's list, by which kubectl removes it.
	Position int
}

// RemoveSpecFinalizer takes a finalizer out of a terminating Namespace's spec.
type RemoveSpecFinalizer struct {
	Namespace *corev1.Namespace
	Finalizer corev1.FinalizerName
}

// Patch changes fields of an object.
type Patch struct {
	Target Target
	// Body is a strategic merge patch or, with Merge, a JSON merge patch.
	Body        string
	Merge       bool
	Subresource string
}

// Label sets a label.
type Label struct {
	Target     Target
	Key, Value string
}

// Annotate sets an annotation.
type Annotate struct {
	Target     Target
	Key, Value string
}

// ScaleUp gives a workload one replica.
type ScaleUp struct{ Target Target }

// Taint puts a taint on a Node, or removes it.
type Taint struct {
	Node   string
	Taint  corev1.Taint
	Remove bool
}

// CreateAccount creates a ServiceAccount.
type CreateAccount struct{ Namespace, Name string }

// CreateRole creates a Role or, with no namespace, a ClusterRole.
type CreateRole struct {
	Namespace, Name string
	Verbs           []string
	Resource        schema.GroupResource
	// WithStatus covers the resource's status too.
	WithStatus bool
}

// CreateBinding binds the role of its own name and namespace to a ServiceAccount.
type CreateBinding struct {
	Namespace, Name string
	Account         types.NamespacedName
}

// Revoke deletes what a CreateRole made and, if Bound, its CreateBinding too.
type Revoke struct {
	Namespace, Name string
	Bound           bool
}

// HelmRollback brings an uninstalled release back from its last record.
type HelmRollback struct{ Record helm.Record }

// HelmUninstall undoes a HelmRollback, and keeps the history.
type HelmUninstall struct{ Record helm.Record }

// Manual is a command for a person to run, such as one that shows a log. It is never carried out.
type Manual struct {
	Program Program
	Args    []string
}

// RunKubectl is a Manual that runs kubectl.
func RunKubectl(args ...string) Manual { return Manual{Kubectl, args} }

// RunBelay is a Manual that runs Belay.
func RunBelay(args ...string) Manual { return Manual{Belay, args} }
