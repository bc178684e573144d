package founding

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
)

// probe reads something from the cluster and puts it in words.
type probe func(context.Context) (string, error)

// outcome is what a probe must say in each kind of run.
type outcome struct{ without, with string }

func always(text string) outcome { return outcome{text, text} }

// see waits for the outcome and reports it.
func (s *stage) see(subject string, read probe, want outcome) { s.observe(subject, read, want, 0) }

// seeLasting also checks that the outcome lasts, for claims that something stays.
func (s *stage) seeLasting(subject string, read probe, want outcome) {
	s.observe(subject, read, want, 2*time.Second)
}

func (s *stage) observe(subject string, read probe, want outcome, lasting time.Duration) {
	expected := want.without
	if s.WithBelay {
		expected = want.with
	}
	var observed string
	check := func(ctx context.Context) (err error) {
		if observed, err = read(ctx); err == nil && observed != expected {
			return fmt.Errorf("%s: expected %q, but saw %q", subject, expected, observed)
		}
		return err
	}
	s.do(func() error {
		if err := cluster.Await(s.ctx, check); err != nil {
			return err
		}
		for end := time.Now().Add(lasting); time.Now().Before(end); {
			time.Sleep(250 * time.Millisecond)
			if err := check(s.ctx); err != nil {
				return err
			}
		}
		s.Narrator.Saw(subject, observed, observed != want.with)
		return nil
	})
}

// The states of an object.
const (
	present     = "present"
	terminating = "Terminating"
	gone        = "gone"
)

func (s *stage) state(obj client.Object) probe {
	return func(ctx context.Context) (string, error) {
		live, err := s.Cluster.Metadata(ctx, obj)
		switch {
		case err != nil:
			return gone, client.IgnoreNotFound(err)
		case live.DeletionTimestamp != nil:
			return terminating, nil
		}
		return present, nil
	}
}

// complaint says how the operator's latest pass ended.
func complaint(loop *operators.Loop) probe {
	return func(context.Context) (string, error) { return describe(loop.Err()), nil }
}

func describe(err error) string {
	switch {
	case err == nil:
		return none
	case apierrors.IsNotFound(err):
		return "404 Not Found"
	case apierrors.IsForbidden(err):
		return "403 Forbidden"
	case apierrors.IsAlreadyExists(err):
		return "409 Already Exists"
	}
	return err.Error()
}

const none = "none"

func list(items ...string) string {
	if len(items) == 0 {
		return none
	}
	return strings.Join(slices.Sorted(slices.Values(items)), ", ")
}

func hasFinalizer(finalizer string) func(metav1.Object) bool {
	return func(obj metav1.Object) bool { return slices.Contains(obj.GetFinalizers(), finalizer) }
}
