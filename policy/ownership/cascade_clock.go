package ownership

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// WithCascadeStart returns the owner with the record of when its cascade's wait began.
// The UID in it keeps a copy of the annotation from counting on another object.
func WithCascadeStart(owner *object.Object, start time.Time) *object.Object {
	if start.IsZero() {
		out := *owner
		out.Annotations = maps.Clone(owner.Annotations)
		delete(out.Annotations, v1alpha1.AnnotationCascadeStarted)
		return &out
	}
	return object.WithAnnotation(owner, v1alpha1.AnnotationCascadeStarted, string(owner.UID)+" "+start.UTC().Format(time.RFC3339Nano))
}

// started reads when a cascade's wait began: from its scheduled children if it has any, or else from the owner.
func started(owner *object.Object, steps []Step, now time.Time) time.Time {
	var earliest time.Time
	for _, step := range steps {
		if due := step.Decision.Due; !due.IsZero() && (earliest.IsZero() || due.Before(earliest)) {
			earliest = due
		}
	}
	if !earliest.IsZero() {
		return earliest
	}
	text, own := strings.CutPrefix(owner.Annotations[v1alpha1.AnnotationCascadeStarted], string(owner.UID)+" ")
	start, err := time.Parse(time.RFC3339Nano, text)
	if !own || err != nil || start.After(now) {
		return time.Time{}
	}
	return later(start, owner.Deleted)
}

// timed says whether the wait for a child counts against the timeout. It doesn't while childFinalizer: Hold
// is all that keeps the child, since the owner can't go then either, nor before the child's namespace is deleted.
func timed(awaited Step, c object.Cluster) bool {
	child := awaited.Child
	if child.Terminating() {
		return !awaited.Decision.Held || len(child.Finalizers) > 1 || object.IsContainer(child.Kind)
	}
	return c.Cached(object.Mark{Ref: object.NamespaceRef(child.Namespace)}).Terminating()
}

// Timeout is the longest timeout of the named policies or, if none of them exists, of all that enforce the owner's kind.
func (s *Set) Timeout(owner schema.GroupKind, names []string) time.Duration {
	var named, all time.Duration
	for _, p := range s.byOwner[owner] {
		if slices.Contains(names, p.Name) {
			named = max(named, p.timeout)
		}
		if s.enforces(p) {
			all = max(all, p.timeout)
		}
	}
	return cmp.Or(named, all, spec.DefaultTimeout)
}
