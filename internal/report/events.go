package report

import (
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Reason is the reason of an Event.
type Reason struct{ name, severity string }

// The reasons.
var (
	Cascaded          = Reason{"Cascaded", corev1.EventTypeNormal}
	CascadeTimeout    = Reason{"CascadeTimeout", corev1.EventTypeWarning}
	CascadePaused     = Reason{"CascadePaused", corev1.EventTypeWarning}
	ChildrenRecreated = Reason{"ChildrenRecreated", corev1.EventTypeWarning}
	StuckDeletion     = Reason{"StuckDeletion", corev1.EventTypeWarning}
	Spared            = Reason{"Spared", corev1.EventTypeWarning}
	Pruned            = Reason{"Pruned", corev1.EventTypeNormal}
	PrunePaused       = Reason{"PrunePaused", corev1.EventTypeWarning}
	Contested         = Reason{"Contested", corev1.EventTypeWarning}
	Unreadable        = Reason{"Unreadable", corev1.EventTypeWarning}
	Held              = Reason{"Held", corev1.EventTypeNormal}
	HoldCycle         = Reason{"HoldCycle", corev1.EventTypeWarning}
	HoldTimeout       = Reason{"HoldTimeout", corev1.EventTypeWarning}
	Released          = Reason{"Released", corev1.EventTypeNormal}
	WouldCascade      = Reason{"WouldCascade", corev1.EventTypeNormal}
	WouldPrune        = Reason{"WouldPrune", corev1.EventTypeNormal}
	DeleteRefused     = Reason{"DeleteRefused", corev1.EventTypeWarning}
	WouldRefuse       = Reason{"WouldRefuse", corev1.EventTypeNormal}
	WouldHold         = Reason{"WouldHold", corev1.EventTypeNormal}
)

// Events records Kubernetes Events, and logs each one too.
type Events struct {
	Recorder events.EventRecorder
	Log      logr.Logger
}

// OnObject records an event on a user's object.
func (e Events) OnObject(kinds object.Kinds, o *object.Object, reason Reason, note string) {
	e.record(&corev1.ObjectReference{
		APIVersion: kinds[o.Kind].Resource.GroupVersion().String(), Kind: o.Kind.Kind,
		Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion,
	}, reason, note)
}

// OnPolicy records an event on a policy of any kind. The recorder folds events of
// one reason into a series, unless they have different subjects.
func (e Events) OnPolicy(kind *policykind.Kind, p metav1.Object, subject string, reason Reason, note string) {
	e.record(&corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: kind.Name, Name: p.GetName(), UID: p.GetUID(), FieldPath: subject,
	}, reason, note)
}

func (e Events) record(on *corev1.ObjectReference, reason Reason, note string) {
	// The API server refuses a note of more than a kilobyte.
	const longest = 1000
	if len(note) > longest {
		note = strings.ToValidUTF8(note[:longest], "") + "…"
	}
	e.Log.Info("Event", "reason", reason.name, "kind", on.Kind, "namespace", on.Namespace, "name", on.Name, "note", note)
	e.Recorder.Eventf(on, nil, reason.severity, reason.name, reason.name, "%s", note)
}
