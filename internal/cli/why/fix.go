package why

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/internal/write/change"
)

// ErrUnfinished says that something is still stuck after all that could be done.
var ErrUnfinished = errors.New("the deletion has not finished")

// Fixer finishes deletions: it carries out the safest fix of each root cause, waits, and undoes what was temporary.
type Fixer struct {
	Cluster *kube.Reader
	Options diagnose.Options
	Out     *display.Printer
	// Ask puts a question to the user. Nil stands for --yes, which agrees to a fix but confirms no guess.
	Ask func(question string) (bool, error)
	// Force allows the fixes that skip a clean-up.
	Force bool
	// Timeout bounds the wait after each fix; zero waits for ever.
	Timeout time.Duration
	// RunHelm runs a command of Helm's. It is nil if Helm can't be run as the same user.
	RunHelm func(ctx context.Context, words []string) error

	progress
	changes *write.Changes
	// undo has the fixes that were begun, the earliest first.
	undo []diagnose.Fix
}

// look is one answer: what is in the way, or that nothing is left.
type look struct {
	causes []*diagnose.RootCause
	done   bool
}

// Finish works on the deletion of one object, which has been explained. It returns the last explanation.
func (f *Fixer) Finish(ctx context.Context, first Explanation) (Explanation, error) {
	if !first.Pending() {
		return first, fmt.Errorf("%s is not being deleted, so there is nothing to finish", first.Object)
	}
	last, ended := first, endOf(ctx, f.Cluster, first)
	err := f.run(ctx, look{causes: first.RootCauses()}, ended, func(fresh *kube.Reader) (look, error) {
		next, err := explainAgain(ctx, f.Cluster, fresh, first, f.Options)
		if err != nil {
			return look{}, err
		}
		last = next
		return look{causes: next.RootCauses(), done: next.Gone}, nil
	})
	return last, err
}

// FinishAll works on each root cause of a list in turn. It returns the last list.
func (f *Fixer) FinishAll(ctx context.Context, first *List) (*List, error) {
	last := first
	err := f.run(ctx, look{causes: first.Causes, done: len(first.Items) == 0}, func() bool { return false }, func(c *kube.Reader) (look, error) {
		next, done, err := listAgain(ctx, c, first, f.Options)
		if err != nil {
			return look{}, err
		}
		last = next
		return look{causes: next.Causes, done: done}, nil
	})
	return last, err
}

// run asks the cheap question, ended, every second, and takes a whole look only after a pause or at the end.
func (f *Fixer) run(ctx context.Context, now look, ended func() bool, again func(*kube.Reader) (look, error)) (err error) {
	f.changes, f.progress = write.New(f.Cluster.API, 1).Changes(), newProgress()
	defer func() { err = errors.Join(err, f.undoAll(ctx)) }()
	pace, since := pacer{}, time.Now()
	for !now.done {
		acted, err := f.act(ctx, now.causes)
		if err != nil {
			return err
		}
		if acted {
			pace, since = pacer{}, time.Now()
			f.Out.Linef("Waiting for the deletion.")
		} else if !f.worthWaiting(now.causes) {
			return ErrUnfinished
		}
		// Nothing is done on an old answer, so a look that fails is only repeated.
		for {
			if f.Timeout > 0 && time.Since(since) > f.Timeout {
				return fmt.Errorf("%w within %s", ErrUnfinished, f.Timeout)
			}
			if err := pace.wait(ctx, ended); err != nil {
				return err
			}
			fresh, err := f.Cluster.Again(ctx)
			if err == nil {
				now, err = again(fresh)
			}
			if err == nil {
				break
			}
			if ctx.Err() == nil {
				f.Out.Linef("warning: %s", err)
			}
		}
	}
	return nil
}

// act carries out at most one fix, since each may change what the others have to do. Force comes after all else.
func (f *Fixer) act(ctx context.Context, causes []*diagnose.RootCause) (bool, error) {
	for _, forcing := range slices.Compact([]bool{false, f.Force}) {
		for _, cause := range causes {
			for _, fix := range f.untried(cause, forcing) {
				agreed, err := f.offer(cause, fix)
				if err != nil {
					return false, err
				}
				if agreed {
					return true, f.carryOut(ctx, cause, fix)
				}
			}
		}
	}
	return false, nil
}

// offer shows a fix, and says whether to carry it out.
func (f *Fixer) offer(cause *diagnose.RootCause, fix diagnose.Fix) (bool, error) {
	f.markOffered(fix)
	f.Out.Heading("%s keeps %s", cause.Cause, display.Names(cause.Stuck, namesShown))
	PrintFindings(f.Out, []*diagnose.Finding{cause.Finding})
	printFix(f.Out, "Fix:", fix)
	if obstacle := f.obstacle(cause, fix); obstacle != "" {
		f.Out.Line(display.Yellow.Text("Not done: %s.", obstacle))
		if fix.Risk != diagnose.RiskForce {
			f.markUnconfirmed(cause)
		}
		return false, nil
	}
	if f.Ask == nil {
		return true, nil
	}
	return f.Ask(question(fix))
}

// obstacle says why a fix can't be carried out in this run, and is empty if it can.
func (f *Fixer) obstacle(cause *diagnose.RootCause, fix diagnose.Fix) string {
	switch {
	case fix.Risk == diagnose.RiskForce && f.Ask == nil && f.awaitsConfirmation(cause):
		return "the safer fix above comes first; run without --yes to choose"
	case usesHelm(fix) && f.RunHelm == nil:
		return "helm is not on the PATH, or would not act as this user; run the command yourself"
	case f.Ask != nil:
		return ""
	case fix.Assumes != "":
		return "only you can tell whether " + fix.Assumes + "; run without --yes to confirm that"
	case fix.RestsOnGuess && fix.Risk != diagnose.RiskForce:
		return "--yes confirms no guess; run without it, or name the controller with --operator"
	}
	return ""
}

func question(fix diagnose.Fix) string {
	switch {
	case fix.Assumes != "" && fix.RestsOnGuess:
		return "Do this, because the guess above is right and " + fix.Assumes + "?"
	case fix.Assumes != "":
		return "Do this, because " + fix.Assumes + "?"
	case fix.RestsOnGuess:
		return "Do this, because the guess above is right?"
	}
	return "Do this?"
}

func usesHelm(fix diagnose.Fix) bool {
	return slices.ContainsFunc(fix.Commands, func(c change.Command) bool {
		_, rollsBack := c.Operation.(change.HelmRollback)
		return rollsBack
	})
}

func (f *Fixer) carryOut(ctx context.Context, cause *diagnose.RootCause, fix diagnose.Fix) error {
	f.markDone(cause, fix)
	for i, command := range fix.Commands {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A request that is cut off may succeed all the same, and its result would then never be undone.
		if err := f.make(context.WithoutCancel(ctx), command); err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
		if i == 0 {
			f.undo = append(f.undo, fix)
		}
	}
	return nil
}

func (f *Fixer) make(ctx context.Context, command change.Command) error {
	switch op := command.Operation.(type) {
	case change.HelmRollback:
		if err := f.stillUninstalled(ctx, op.Record); err != nil {
			return err
		}
		return f.RunHelm(ctx, command.Words())
	case change.HelmUninstall:
		// The rollback may have brought kinds back.
		fresh, err := f.Cluster.Again(ctx)
		if err != nil {
			return err
		}
		if err := diagnose.NewExaminer(fresh, f.Options).SafeToUninstall(ctx, op.Record); err != nil {
			return err
		}
		return f.RunHelm(ctx, command.Words())
	}
	return f.changes.Make(ctx, command.Operation)
}

// stillUninstalled fails if the release has been installed again since it was examined. A rollback would then downgrade it.
func (f *Fixer) stillUninstalled(ctx context.Context, record helm.Record) error {
	history, err := helm.ReadHistory(ctx, f.Cluster.API, record.Namespace, record.Release)
	if err != nil {
		return err
	}
	if latest, stored := history.Latest(); !stored || latest.UID != record.UID || latest.Status != helm.Uninstalled {
		return errors.New("the release has changed since it was examined")
	}
	return nil
}

// undoAll goes on after an interruption, and after a failure.
func (f *Fixer) undoAll(ctx context.Context) error {
	failed := 0
	for _, fix := range slices.Backward(f.undo) {
		for _, command := range fix.Afterwards {
			if err := f.make(context.WithoutCancel(ctx), command); err != nil {
				failed++
				f.Out.Line(display.Red.Text("Not undone: %s. When it is time, run:", err))
				printCommands(f.Out, []change.Command{command})
			} else {
				f.Out.Linef("Undone: %s", command)
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%s not undone", display.Count(failed, "temporary change was", "temporary changes were"))
	}
	return nil
}
