package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
)

// The reasons of the problems that NoteWrite records.
const (
	ReasonWriteRefused = "WriteRefused"
	ReasonProtected    = "Protected"
)

const onceUnprotected = "the object is deleted once it is no longer protected"

// problemLifetime outlasts every controller's back-off, so a problem that isn't reported again in this time has ended.
const problemLifetime = 15 * time.Minute

// Problem is a part of a policy's work that fails. It shows in the policy's Degraded condition.
type Problem struct {
	// Reason is one word in CamelCase.
	Reason string
	// Message names the object, the cause and the next step.
	Message string
}

// subject is what a problem is about. An object has at most one under each kind of policy.
type subject struct {
	kind   *policykind.Kind
	object object.Ref
}

type problem struct {
	Problem
	policies []string
	reported time.Time
}

// NoteWrite takes the outcome of a write that was made for some policies. A refusal
// becomes their problem, and nil clears it. A conflict or an outage changes nothing.
func (s *StatusStore) NoteWrite(kind *policykind.Kind, policies []string, ref object.Ref, err error) {
	var status apierrors.APIStatus
	var protected *inventory.ProtectedError
	switch {
	case err == nil:
		s.ClearProblem(kind, ref)
	case errors.As(err, &protected):
		s.SetProblem(kind, policies, ref, ReasonProtected, protected.Error()+": "+onceUnprotected)
	case errors.As(err, &status) && isRefusal(err):
		words, next := status.Status().Message, "mend the admission rule or webhook that refuses it, or exempt Belay from it"
		if apierrors.IsForbidden(err) {
			s.Refused()
			if strings.Contains(words, "by ProtectionPolicy") {
				next = onceUnprotected
			}
			// An admission rule answers 403 too, and only the words tell the authorizer from it.
			if strings.Contains(words, " cannot ") && strings.Contains(words, " in API group ") {
				next = "grant the right in a ClusterRole labelled belay.dev/aggregate-to-belay=true"
			}
		}
		s.SetProblem(kind, policies, ref, ReasonWriteRefused, fmt.Sprintf("%s: the API server refuses Belay's write (%.700s): %s", ref, words, next))
	}
}

// isRefusal says whether the same request would fail again until somebody acts. A webhook that is down gives a 500.
func isRefusal(err error) bool {
	return !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsTooManyRequests(err) &&
		!apierrors.IsTimeout(err) && !apierrors.IsServerTimeout(err) && !apierrors.IsServiceUnavailable(err)
}

// SetProblem records what is wrong with an object, for some policies of one kind. It has to be repeated while it lasts.
func (s *StatusStore) SetProblem(kind *policykind.Kind, policies []string, ref object.Ref, reason, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, is := s.problems[subject{kind, ref}], problem{Problem{reason, message}, slices.Clone(policies), s.clock.Now()}
	s.problems[subject{kind, ref}] = is
	if was.Problem != is.Problem || !slices.Equal(was.policies, is.policies) {
		s.Changed()
	}
}

// ClearProblem says that an object is in order again, or has gone.
func (s *StatusStore) ClearProblem(kind *policykind.Kind, ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.problems[subject{kind, ref}]; ok {
		delete(s.problems, subject{kind, ref})
		s.Changed()
	}
}

// Problems lists a policy's problems, in an order that is the same each time.
func (s *StatusStore) Problems(kind *policykind.Kind, name string) []Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	var problems []Problem
	now := s.clock.Now()
	for about, p := range s.problems {
		if now.Sub(p.reported) > problemLifetime {
			delete(s.problems, about)
		} else if about.kind == kind && slices.Contains(p.policies, name) {
			problems = append(problems, p.Problem)
		}
	}
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Message, b.Message))
	})
	return problems
}
