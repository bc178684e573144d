package orphans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

const concurrency = 16

// Deletable lists what Delete would take, in the order of a cascade. It fails if
// the list was made without something that could protect a child.
func (l *List) Deletable() ([]*Orphan, error) {
	if l.world.Unsure != nil {
		return nil, fmt.Errorf("nothing can be deleted safely: %w", l.world.Unsure)
	}
	chosen := slices.DeleteFunc(slices.Clone(l.Items), func(o *Orphan) bool { return !o.Deletable })
	slices.SortStableFunc(chosen, func(a, b *Orphan) int { return cmp.Compare(ownership.Wave(a.child.Kind), ownership.Wave(b.child.Kind)) })
	return chosen, nil
}

// Delete decides about each child again, by live reads, and deletes it only as it was listed.
func (l *List) Delete(ctx context.Context, chosen []*Orphan, p *display.Printer) error {
	writer, failed := write.New(l.api, concurrency), 0
	for len(chosen) > 0 && ctx.Err() == nil {
		size := 1
		for size < min(concurrency, len(chosen)) && ownership.Wave(chosen[size].child.Kind) == ownership.Wave(chosen[0].child.Kind) {
			size++
		}
		batch, errs := chosen[:size], make([]error, size)
		var group sync.WaitGroup
		for i, o := range batch {
			group.Go(func() { o.Outcome, errs[i] = l.delete(ctx, writer, o.child) })
		}
		group.Wait()
		for i, o := range batch {
			if errs[i] != nil {
				o.Outcome, failed = "failed: "+errs[i].Error(), failed+1
			}
			p.Linef("%s %s", o.Object, o.Outcome)
		}
		if errors.Is(errors.Join(errs...), inventory.ErrPoliciesChanged) {
			return fmt.Errorf("%w: run this again", inventory.ErrPoliciesChanged)
		}
		chosen = chosen[size:]
	}
	if failed > 0 {
		return fmt.Errorf("%s not be deleted", display.Count(failed, "child could", "children could"))
	}
	return ctx.Err()
}

func (l *List) delete(ctx context.Context, writer *write.Writer, child *object.Object) (outcome string, err error) {
	// A live view remembers its answers, so each child gets a new one.
	confirmed, err := l.world.Live().Decide(child, ownership.Decision{}, ownership.Circumstances{Now: time.Now(), Asked: true})
	switch d := confirmed.Decision(); {
	case err != nil:
		return "", err
	case d.Action != ownership.Delete || !d.Pruned:
		return "skipped: " + cmp.Or(d.Reason, "it has an owner now"), nil
	}
	result, err := writer.Apply(ctx, confirmed, write.Cause{Trigger: write.Request, Reason: confirmed.Decision().Reason})
	switch {
	case apierrors.IsConflict(err):
		return "skipped: it has changed since it was listed", nil
	case err == nil && !result.Deleted:
		return "skipped: it has already gone", nil
	}
	return "deleted", err
}
