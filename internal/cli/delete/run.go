package delete

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

const (
	pollEvery = 500 * time.Millisecond
	// maxPolled bounds the requests of one poll: it ends once it has found so many objects still there.
	maxPolled = 20
	// A refused delete is sent again so often, and given up once it has been refused
	// lastRetries times with nothing else left to wait for.
	retryEvery  = 2 * time.Second
	lastRetries = 3
	// followGrace is how long an object may take to begin its deletion after its owner's. The garbage
	// collector learns of a new kind within 30 seconds. After that the forecast is taken to be wrong.
	followGrace = 45 * time.Second
	// maxRounds bounds the search for finalized objects that the clean-up itself has created.
	maxRounds = 3
	// maxExplained bounds the output at a timeout.
	maxExplained = 3
)

const (
	outcomeGone        = "gone"
	outcomeTerminating = "terminating"
)

var errTimeout = errors.New("timed out")

// run is one call of Run.
type run struct {
	*Deletion
	out *display.Printer
	// waiting is what the present stage still waits for.
	waiting []*Step
}

// Run carries the plan out, and waits until the objects have gone. With a timeout of zero it waits for ever.
func (d *Deletion) Run(ctx context.Context, timeout time.Duration, out *display.Printer) error {
	r, bounded := &run{Deletion: d, out: out}, ctx
	if timeout > 0 {
		var cancel func()
		bounded, cancel = context.WithTimeoutCause(ctx, timeout, errTimeout)
		defer cancel()
	}
	// A cluster that can't say who the user is leaves that out of the receipt.
	d.User, _ = d.client.API.Username(ctx)
	d.StartedAt = time.Now().UTC()
	defer func() { d.FinishedAt = time.Now().UTC() }()
	err := r.stages(bounded)
	d.Done = err == nil
	if d.Done {
		r.settle(ctx)
		r.conclude()
		return nil
	}
	if ctx.Err() != nil || !errors.Is(context.Cause(bounded), errTimeout) {
		return err
	}
	r.explain(ctx)
	return fmt.Errorf("timed out after %s with %s left in this stage; what was deleted stays deleted, and running this again goes on from there",
		timeout, display.Count(len(r.waiting), "object", "objects"))
}

func (r *run) stages(ctx context.Context) error {
	planned := r.planned()
	stages, afterEarly := byStage(planned), false
	for _, steps := range stages {
		early := slices.ContainsFunc(steps, func(s *Step) bool { return s.early })
		if afterEarly && !early {
			if err := r.deleteNewlyFinalized(ctx, steps[0].Stage-1); err != nil {
				return err
			}
		}
		afterEarly = early
		r.out.Linef("Stage %d of %d", steps[0].Stage, len(stages))
		if err := r.stage(ctx, steps); err != nil {
			return err
		}
	}
	return r.await(ctx, slices.DeleteFunc(planned, func(s *Step) bool { return !s.named }), func(*Step, *kube.Object) bool { return true })
}

// byStage splits steps that are in order.
func byStage(steps []*Step) (stages [][]*Step) {
	for i, s := range steps {
		if i == 0 || s.Stage != steps[i-1].Stage {
			stages = append(stages, nil)
		}
		stages[len(stages)-1] = append(stages[len(stages)-1], s)
	}
	return stages
}

// deleteNewlyFinalized deletes the finalized objects that have appeared in a Namespace or under a CRD since the plan was made,
// such as a last backup. They would go with it anyway, but without their operator.
func (r *run) deleteNewlyFinalized(ctx context.Context, stage int) error {
	for range maxRounds {
		if len(r.containers) == 0 {
			return nil
		}
		c, err := r.client.Again(ctx)
		if err != nil {
			return err
		}
		var selection Selection
		for _, container := range r.containers {
			if o, err := c.Find(ctx, container.Ref()); err == nil && o.UID == container.UID {
				selection.targets = append(selection.targets, o)
			}
		}
		again, err := Prepare(ctx, c, selection, r.options)
		if err != nil {
			return errors.Join(errors.New("the deletion stops before its Namespaces and CRDs"), errors.Unwrap(err), ctx.Err())
		}
		// By name, so as not to fight a controller that creates an object again.
		known := map[kube.Ref]bool{}
		for _, s := range r.Steps {
			known[s.Object] = true
		}
		late := slices.DeleteFunc(again.Steps, func(s *Step) bool { return s.object == nil || !s.early || known[s.Object] })
		if len(late) == 0 {
			return nil
		}
		for _, steps := range byStage(late) {
			for _, s := range steps {
				s.Stage = stage
			}
			r.Steps = append(r.Steps, steps...)
			if err := r.stage(ctx, steps); err != nil {
				return err
			}
		}
	}
	return nil
}

// stage sends its deletes, and waits until the operators have done their part. It doesn't wait for the control
// plane's finalizers, which may need a later stage: a claim stays for as long as an operator's Pod mounts it.
func (r *run) stage(ctx context.Context, steps []*Step) error {
	began := time.Now()
	awaited := slices.DeleteFunc(slices.Clone(steps), func(s *Step) bool { return s.Action != actionDelete && !s.object.Finalized() })
	return r.await(ctx, awaited, func(s *Step, live *kube.Object) bool {
		if !live.Terminating() {
			return s.Action == actionDelete || time.Since(began) < followGrace
		}
		return object.IsContainer(s.object.Kind) || len(live.FinalizersBy(object.ByOperator, object.ByBelay)) > 0
	})
}

// await sends the deletes that have not been accepted yet, and polls until no object is left for which waits is true.
// A refusal is tried again, since it may last only until another object has gone.
func (r *run) await(ctx context.Context, steps []*Step, waits func(*Step, *kube.Object) bool) error {
	unsent := slices.DeleteFunc(slices.Clone(steps), func(s *Step) bool { return s.Action != actionDelete || s.sent || s.abandoned })
	r.waiting = slices.Clone(steps)
	var retry time.Time
	for retries := lastRetries; ; {
		if len(unsent) > 0 && time.Now().After(retry) {
			if len(unsent) == len(r.waiting) {
				retries--
			}
			unsent, retry = r.send(ctx, unsent), time.Now().Add(retryEvery)
		}
		r.poll(ctx, waits)
		unsent = slices.DeleteFunc(unsent, func(s *Step) bool { return s.Outcome == outcomeGone || s.Outcome == outcomeTerminating })
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case len(r.waiting) == 0:
			return nil
		case retries <= 0 && len(unsent) == len(r.waiting):
			return r.giveUp(unsent)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollEvery):
		}
	}
}

// send returns the steps whose delete was not accepted. Owners come first among the steps.
func (r *run) send(ctx context.Context, steps []*Step) (refused []*Step) {
	errs := make([]error, len(steps))
	var group errgroup.Group
	group.SetLimit(concurrency)
	inFlight := map[types.UID]bool{}
	for i, s := range steps {
		if slices.ContainsFunc(s.owners, func(owner types.UID) bool { return inFlight[owner] }) {
			_ = group.Wait()
			clear(inFlight)
		}
		inFlight[s.UID] = true
		group.Go(func() error {
			errs[i] = r.deleteOne(ctx, s)
			return nil
		})
	}
	_ = group.Wait()
	for i, s := range steps {
		switch {
		case errs[i] == nil:
			s.sent, s.Outcome = true, ""
			r.out.Linef("  %s: deleting", s.Object)
			continue
		case ctx.Err() == nil && s.Outcome == "":
			s.Outcome = "refused: " + errs[i].Error()
			r.out.Linef("  %s: %s", s.Object, s.Outcome)
		}
		refused = append(refused, s)
	}
	return refused
}

func (r *run) deleteOne(ctx context.Context, s *Step) error {
	// A second delete would replace the propagation policy of the first.
	if s.object.Terminating() {
		return nil
	}
	kind, served := r.client.Kind(s.object.Kind)
	if !served {
		return object.ErrNotServed
	}
	var first error
	// While a conversion webhook is down, an object can be deleted only in the version that it is stored in.
	for _, version := range kind.Versions {
		err := r.writer.DeleteRequested(ctx, kind.At(version), s.object)
		if !kube.ConversionFailed(err) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// poll drops from r.waiting what needs no more waiting. An object that can't be read is taken to be still there.
func (r *run) poll(ctx context.Context, waits func(*Step, *kube.Object) bool) {
	present := 0
	r.waiting = slices.DeleteFunc(r.waiting, func(s *Step) bool {
		if s.Outcome == outcomeGone || present == maxPolled || ctx.Err() != nil {
			return s.Outcome == outcomeGone
		}
		kind, served := r.client.Kind(s.object.Kind)
		live, err := r.client.Find(ctx, s.Object)
		switch {
		// A new object of the same name is someone else's, and stays.
		case err == nil && live.UID != s.object.UID, kube.Absent(err), served && r.client.Withdrawn(ctx, kind, err):
			s.Outcome = outcomeGone
			if s.object.Finalized() || object.IsContainer(s.object.Kind) {
				r.out.Linef("  %s: gone", s.Object)
			}
			return true
		case err == nil && live.Terminating():
			s.Outcome = outcomeTerminating
		}
		if err == nil && !waits(s, live) {
			return true
		}
		present++
		return false
	})
}

// giveUp leaves refused contents to Kubernetes, as the plain delete would. A refused target
// ends the run, since a later stage may take the operator that it still needs.
func (r *run) giveUp(refused []*Step) error {
	var named []kube.Ref
	for _, s := range refused {
		if s.named {
			named = append(named, s.Object)
		} else {
			s.abandoned = true
			r.out.Linef("  %s: left to go with its Namespace or CRD", s.Object)
		}
	}
	if len(named) > 0 {
		return fmt.Errorf("the delete of %s was refused, so the later stages were not begun", display.Names(named, maxExplained))
	}
	return nil
}

// explain prints belay why for the first few objects that the run was waiting for.
func (r *run) explain(ctx context.Context) {
	for _, s := range r.waiting[:min(len(r.waiting), maxExplained)] {
		c, err := r.client.Again(ctx)
		var report *diagnose.Report
		if err == nil {
			kind, _ := c.Kind(s.object.Kind)
			report, err = diagnose.Explain(ctx, c, kind, s.Object.Namespace, s.Object.Name, r.options)
		}
		r.out.Line()
		if err != nil {
			r.out.Linef("%s can't be explained: %s", s.Object, err)
			continue
		}
		r.Why = append(r.Why, report)
		why.Explanation{Report: report}.Print(r.out)
	}
}
