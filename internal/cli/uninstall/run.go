package uninstall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

const (
	concurrency = 16
	// maxPasses ends a contest with something that puts policies or stamps back.
	maxPasses = 10
	// maxFailedPasses outlasts the moment for which the API server still calls a deleted webhook.
	maxFailedPasses = 3
	pause           = time.Second
	shownErrors     = 10
)

type uninstaller struct {
	sharers  kept.Sharers
	client   *kube.Reader
	writer   *write.Writer
	out      *display.Printer
	progress kube.Progress
	// copies has the objects that the user may not patch, and whose stamps do nothing.
	copies map[kube.Ref]bool
}

// Run starts from a survey, and goes on until another finds nothing.
func Run(ctx context.Context, c *kube.Reader, s *Survey, out *display.Printer, progress kube.Progress) error {
	u := &uninstaller{client: c, writer: write.New(c.API, concurrency), out: out, progress: progress, copies: map[kube.Ref]bool{}}
	if err := u.askProtection(ctx, s); err != nil {
		return err
	}
	for passes, failed := 1, 0; ; passes++ {
		if errs := u.pass(ctx, s); len(errs) > 0 {
			if failed++; failed == maxFailedPasses || ctx.Err() != nil {
				return u.giveUp(ctx, errs)
			}
		}
		// A running service needs a moment to learn that its policies are gone.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		out.Linef("Checking what is left")
		var err error
		if s, err = Look(ctx, c); err != nil {
			return err
		}
		s.stamped = slices.DeleteFunc(s.stamped, func(o *kube.Object) bool { return u.copies[o.Ref()] })
		// Somebody else's finalizer may keep a policy for a while, but it no longer does anything.
		s.policies = slices.DeleteFunc(s.policies, func(o *kube.Object) bool { return o.Terminating() && !stamped(o) })
		if s.Empty() && len(s.unlisted) == 0 {
			u.conclude(s)
			return nil
		}
		if left := slices.Concat(s.policies, s.configurations, s.stamped, s.volumes.bound); passes == maxPasses && len(left) > 0 {
			return fmt.Errorf("%s keeps coming back: stop whatever writes it, such as a GitOps sync, and run this again", left[0])
		}
	}
}

// pass keeps an order that is safe to interrupt. Once the policies are being deleted a
// running service deletes and stamps nothing, and their finalizers keep the record of
// the stamped kinds until those are clean.
func (u *uninstaller) pass(ctx context.Context, s *Survey) []error {
	live := slices.DeleteFunc(slices.Clone(s.policies), (*kube.Object).Terminating)
	if errs := u.each(ctx, "Deleting", "policy", "policies", live, u.delete); len(errs) > 0 {
		return errs
	}
	if errs := u.each(ctx, "Deleting", "admission configuration", "admission configurations", s.configurations, u.delete); len(errs) > 0 {
		return errs
	}
	var mu sync.Mutex
	errs := u.each(ctx, "Removing the stamps from", "object", "objects", s.stamped, func(ctx context.Context, o *kube.Object) error {
		err := u.strip(ctx, o)
		// Controllers copy labels and annotations to kinds on which Belay has no rights, as a Deployment's does to ReplicaSets.
		if apierrors.IsForbidden(err) && !s.recorded[o.Kind.GroupKind] && !slices.ContainsFunc(o.Finalizers, object.OwnFinalizer) {
			mu.Lock()
			defer mu.Unlock()
			u.copies[o.Ref()] = true
			return nil
		}
		return err
	})
	errs = append(errs, u.each(ctx, "Giving back", "volume", "volumes", s.volumes.bound, u.giveBack)...)
	// Until the policies were deleted, stamps could be added behind the survey.
	errs = append(errs, s.unlisted...)
	if len(errs) > 0 || len(live) > 0 {
		return errs
	}
	return u.each(ctx, "Removing the finalizer from", "policy", "policies", s.policies, u.strip)
}

func (u *uninstaller) each(ctx context.Context, doing, one, many string, objects []*kube.Object, act func(context.Context, *kube.Object) error) []error {
	if len(objects) == 0 {
		return nil
	}
	u.out.Linef("%s %s", doing, display.Count(len(objects), one, many))
	var (
		mu    sync.Mutex
		errs  []error
		done  int
		group errgroup.Group
	)
	group.SetLimit(concurrency)
	for _, o := range objects {
		group.Go(func() error {
			err := act(ctx, o)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				errs = append(errs, err)
			}
			done++
			u.progress(done, len(objects))
			return nil
		})
	}
	_ = group.Wait()
	return errs
}

// current acts on an object, and after a conflict on its present state.
func (u *uninstaller) current(ctx context.Context, o *kube.Object, act func(*object.Object) error) error {
	stale := false
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if stale {
			if o, err = u.client.Get(ctx, o.Kind, o.Namespace, o.Name); kube.Absent(err) {
				return nil
			} else if err != nil {
				return err
			}
		}
		stale = true
		return act(&o.Object)
	})
}

func (u *uninstaller) delete(ctx context.Context, o *kube.Object) error {
	return u.writer.DeleteRequested(ctx, o.Kind.At(o.Version), &o.Object)
}

func (u *uninstaller) strip(ctx context.Context, o *kube.Object) error {
	return u.current(ctx, o, func(have *object.Object) error {
		// A kept child gets the keep annotation, so that it is still kept if Belay is installed again.
		want := *ownership.Unstamped(have)
		want.Labels, want.Annotations = maps.Clone(want.Labels), maps.Clone(want.Annotations)
		maps.DeleteFunc(want.Labels, func(key, _ string) bool { return object.IsStampLabel(key) })
		maps.DeleteFunc(want.Annotations, func(key, _ string) bool { return isStampAnnotation(key) })
		want.Finalizers = slices.DeleteFunc(slices.Clone(have.Finalizers), object.OwnFinalizer)
		_, err := u.writer.Patch(ctx, o.Kind.At(o.Version), have, &want)
		return err
	})
}

func (u *uninstaller) giveUp(ctx context.Context, errs []error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, err := range errs[:min(shownErrors, len(errs))] {
		u.out.Line(display.Red.Text("  %s", err))
	}
	return errors.New("not finished after " + display.Count(len(errs), "failure", "failures") + "; mend the cause and run this again")
}

func (u *uninstaller) conclude(s *Survey) {
	s.printBlind(u.out)
	if len(u.copies) == 0 {
		u.out.Line(display.Green.Text("Belay is uninstalled: no policy, webhook, finalizer or stamp is left."))
		return
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(u.copies)), kube.Ref.Compare)
	u.out.Line(display.Green.Text("Belay is uninstalled: no policy, webhook or finalizer is left."))
	u.out.Linef("Copies of its labels or annotations may remain on %s that you may not patch, such as %s. They do nothing; an admin's run removes them.",
		display.Count(len(u.copies), "object", "objects"), first)
}
