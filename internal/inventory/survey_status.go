package inventory

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// A dependent is awaited for this long after its status began to say that it can't create something.
	lockoutGrace = time.Minute
	// What was read of a dependent's status is forgotten once no survey has asked for it for this long.
	lockoutMemory = 10 * time.Minute
)

// lockout is what one version of a dependent's status says.
type lockout struct {
	version string
	// since is when the status began to quote the namespace's refusal; zero if it doesn't.
	since time.Time
}

// findLockedOut finds the dependents whose controller tries to create something in the terminating
// namespace. That can never succeed, and such a controller often gives up only when its access has gone.
func (inv *Inventory) findLockedOut(ctx context.Context, t teardown.Teardown, survey *teardown.Survey, kinds object.Kinds, now time.Time) {
	survey.GivenUp = map[types.UID]time.Time{}
	// One dependent that can still finish keeps an object held, so those after it are read only once it has gone.
	lockedOut := map[types.UID]bool{}
	check := func(wait teardown.Wait) {
		for _, d := range wait.Dependents {
			if _, known := lockedOut[d.Object.UID]; !known && d.Finalizer != "" && !d.Outside {
				since := inv.lockedOutSince(ctx, kinds[d.Object.Kind].Resource, d.Object, now)
				lockedOut[d.Object.UID] = !since.IsZero()
				if !since.IsZero() {
					survey.GivenUp[d.Object.UID] = since.Add(lockoutGrace)
				}
			}
			if !lockedOut[d.Object.UID] {
				return
			}
		}
	}
	verdict := t.Judge(*survey, now)
	for _, wait := range verdict.ByPolicy {
		check(wait)
	}
	for _, held := range verdict.Held {
		for _, reason := range held.Reasons {
			check(reason.Wait)
		}
	}
}

func (inv *Inventory) lockedOutSince(ctx context.Context, resource schema.GroupVersionResource, o *object.Object, now time.Time) time.Time {
	if o.Kind.Group == "" && (o.Kind.Kind == "Secret" || o.Kind.Kind == "ConfigMap") {
		return time.Time{}
	}
	remembered, _ := inv.verdicts.lockouts.Get(o.UID)
	known, _ := remembered.(lockout)
	if known.version != o.ResourceVersion {
		ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		defer cancel()
		whole, err := inv.api.Dynamic.Resource(resource).Namespace(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
		if err != nil || whole.GetUID() != o.UID {
			return known.since
		}
		refusal := fmt.Sprintf("unable to create new content in namespace %s because it is being terminated", o.Namespace)
		switch known.version = whole.GetResourceVersion(); {
		case !quotes(whole.Object["status"], refusal):
			known.since = time.Time{}
		case known.since.IsZero():
			// The status has said so at least since the last write, which a new leader can read too.
			known.since = now
			if written := kube.LastWrite(whole.GetManagedFields()); !written.IsZero() && written.Before(now) {
				known.since = written
			}
		}
	}
	inv.verdicts.lockouts.Set(o.UID, known, lockoutMemory)
	return known.since
}

// quotes says whether any string in a JSON value contains a text.
func quotes(value any, text string) bool {
	switch v := value.(type) {
	case string:
		return strings.Contains(v, text)
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return quotes(item, text) })
	case map[string]any:
		for _, field := range v {
			if quotes(field, text) {
				return true
			}
		}
	}
	return false
}

// excuseForbidden drops the kinds that Belay has no right to list, once the namespace controller, which may
// list them, reports that nothing it has deleted is left. Otherwise narrow rights would hold every namespace.
func (inv *Inventory) excuseForbidden(ctx context.Context, namespace *object.Object, survey *teardown.Survey) {
	forbidden := func(b teardown.BlindSpot) bool { return b.Kind.Kind != "" && apierrors.IsForbidden(b.Err) }
	if !slices.ContainsFunc(survey.Blind, forbidden) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	var live corev1.Namespace
	whole, err := inv.api.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, namespace.Name, metav1.GetOptions{})
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, &live) != nil || live.UID != namespace.UID {
		return
	}
	if onlyHeldObjectsRemain(live.Status.Conditions) {
		survey.Blind = slices.DeleteFunc(survey.Blind, forbidden)
	}
}

var failedKinds = regexp.MustCompile(`(\d+) remaining: `)

// onlyHeldObjectsRemain reads the namespace controller's last pass. A pass that finds a Pod stops there, and says that no
// content remains all the same. So it counts only if Belay refused it something, which shows that it went on, and nothing else failed.
func onlyHeldObjectsRemain(conditions []corev1.NamespaceCondition) bool {
	var empty, refusedByBelayAlone bool
	for _, c := range conditions {
		switch c.Type {
		case corev1.NamespaceContentRemaining:
			empty = c.Status == corev1.ConditionFalse
		case corev1.NamespaceDeletionContentFailure:
			refusals := strings.Count(c.Message, "."+v1alpha1.GroupVersion.Group+`" denied`)
			failed := failedKinds.FindStringSubmatch(c.Message)
			refusedByBelayAlone = failed != nil && failed[1] == strconv.Itoa(refusals)
		}
	}
	return empty && refusedByBelayAlone
}
