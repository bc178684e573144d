package route

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names under which Kubernetes' controller manager usually deletes objects.
const (
	NamespaceController = "system:serviceaccount:kube-system:namespace-controller"
	Collector           = "system:serviceaccount:kube-system:generic-garbage-collector"
	// ControllerManager is both of them, where controllers have no ServiceAccounts of their own.
	ControllerManager = "system:kube-controller-manager"
)

// Callers recognises the controller manager by its usernames. The zero value knows the usual ones.
type Callers struct {
	// ControllerManagers lists further usernames, each of which counts as ControllerManager does.
	ControllerManagers []string
}

// Managers lists the names that may stand for the namespace controller and the garbage collector alike.
func (c Callers) Managers() []string {
	return append([]string{ControllerManager}, c.ControllerManagers...)
}

// Names lists every name of the controller manager.
func (c Callers) Names() []string {
	return append([]string{NamespaceController, Collector}, c.Managers()...)
}

// ControlPlane says whether a user is the namespace controller or the garbage collector.
func (c Callers) ControlPlane(user string) bool { return slices.Contains(c.Names(), user) }

// Note is the end of a hold's refusal, and is empty for a caller that is known.
//
// A webhook can't tell an unknown controller manager from a person. But the namespace controller
// copies the refusals that it gets into the namespace's conditions, where [Noted] finds its name.
func (c Callers) Note(user string) string {
	if c.ControlPlane(user) {
		return ""
	}
	return fmt.Sprintf(" (delete requested by %q)", user)
}

var note = regexp.MustCompile(`\(delete requested by ("(?:[^"\\]|\\.)*")\)`)

// Noted returns the user that a [Callers.Note] in a text names, or is empty.
func Noted(text string) string {
	match := note.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	user, _ := strconv.Unquote(match[1])
	return user
}

// workloadControllers matches the parts of Kubernetes that delete Pods and ReplicaSets in a rollout, or to free a node.
const workloadControllers = `^system:(node:.*|kube-scheduler|serviceaccount:kube-system:(pod-garbage-collector|[a-z-]*-controller))$`

var workloadController = regexp.MustCompile(workloadControllers)

// WorkloadControllerCondition is [Callers.ReplacesPods] as a matchCondition.
const WorkloadControllerCondition = `request.kind.kind in ["Pod", "ReplicaSet"] && request.userInfo.username.matches("` + workloadControllers + `")`

// ReplacesPods says whether a delete by name is part of a rollout, a preemption or a node's clean-up.
func (c Callers) ReplacesPods(user string, kind schema.GroupKind) bool {
	return (kind.Kind == "Pod" || kind.Kind == "ReplicaSet") && workloadController.MatchString(user) && !c.ControlPlane(user)
}

// ScalesStatefulSets says whether a user is the StatefulSet controller.
func (c Callers) ScalesStatefulSets(user string) bool {
	return user == "system:serviceaccount:kube-system:statefulset-controller" || slices.Contains(c.Managers(), user)
}
