package delete

import (
	"context"
	"slices"
	"time"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
)

// settleFor is how long the end of a run waits for what goes with the targets, before it lists that as remaining.
const settleFor = 10 * time.Second

// settle finds out what has become of every object of the plan, and keeps the remnants that are really there.
func (r *run) settle(ctx context.Context) {
	planned := r.planned()
	gone := map[string]bool{}
	for _, s := range planned {
		if s.Outcome == outcomeGone && s.Object.Group == "" && s.Object.Kind == "Namespace" {
			gone[s.Object.Name] = true
		}
	}
	for _, s := range planned {
		if gone[s.Object.Namespace] {
			s.Outcome = outcomeGone
		}
	}

	began := time.Now()
	// An error here only leaves an outcome unknown, which is listed below.
	bounded, cancel := context.WithTimeout(ctx, 3*settleFor)
	defer cancel()
	_ = r.await(bounded, planned, func(*Step, *kube.Object) bool { return time.Since(began) < settleFor })

	r.Remains = slices.DeleteFunc(r.Remains, func(remnant Remnant) bool {
		live, err := r.client.Find(ctx, remnant.Object)
		return kube.Absent(err) || err == nil && live.UID != remnant.UID
	})
	for _, s := range planned {
		if s.Outcome != outcomeGone {
			r.Remains = append(r.Remains, Remnant{s.Object, s.UID, "it has not gone yet, although " + s.Reason})
		}
	}
}

// conclude says what remains. It says "Done" only if nothing does.
func (r *run) conclude() {
	if len(r.Remains) > 0 {
		r.out.Linef("What you asked for has gone, and %s:", display.Count(len(r.Remains), "object remains", "objects remain"))
		for _, remnant := range r.Remains {
			r.out.Linef("  %s: %s", remnant.Object, remnant.Reason)
		}
	}
	switch {
	case r.Next != "":
		r.out.Linef("The release's dependents have gone. Helm removes the rest:")
		r.out.Linef("  %s", r.Next)
	case len(r.Remains) == 0:
		r.out.Linef("Done.")
	}
}
