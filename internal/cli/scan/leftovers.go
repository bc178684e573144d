package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// These keep a fix short enough to read before pasting it.
const (
	maxCommands = 10
	maxTargets  = 20
)

// leftovers groups objects by what left them behind. It is safe for concurrent use.
type leftovers struct {
	mu     sync.Mutex
	groups map[leftoverKey]*leftoverGroup
}

type leftoverKey struct {
	summary   string
	source    kube.Ref
	confirmed bool
}

type leftoverGroup struct {
	*leftover.Leftover
	objects []leftObject
	// releaseNamespace is that of the Helm release which has gone.
	releaseNamespace string
}

type leftObject struct {
	kube.Ref
	finalized bool
}

// add ignores an object for which l is nil.
func (all *leftovers) add(o *kube.Object, l *leftover.Leftover) {
	if l == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.groups == nil {
		all.groups = map[leftoverKey]*leftoverGroup{}
	}
	key := leftoverKey{l.Summary, l.Source, l.Confirmed}
	if all.groups[key] == nil {
		all.groups[key] = &leftoverGroup{Leftover: l, releaseNamespace: o.Annotations[leftover.HelmReleaseNamespace]}
	}
	all.groups[key].objects = append(all.groups[key].objects, leftObject{o.Ref(), len(finalizers.Awaited(&o.Object)) > 0})
}

func (s *scanner) leftBehind(ctx context.Context, all *leftovers) []*Finding {
	groups := slices.Collect(maps.Values(all.groups))
	for _, g := range groups {
		slices.SortFunc(g.objects, func(a, b leftObject) int { return a.Compare(b.Ref) })
	}
	slices.SortFunc(groups, func(a, b *leftoverGroup) int {
		return cmp.Or(cmp.Compare(a.Cause, b.Cause), a.objects[0].Compare(b.objects[0].Ref))
	})
	var findings []*Finding
	for _, g := range groups {
		f := &Finding{
			Section: LeftBehind, Cause: string(g.Cause), Confirmed: g.Confirmed, Evidence: g.Evidence,
			Summary: fmt.Sprintf("%s, and left %s", g.Summary, display.Count(len(g.objects), "object", "objects")),
		}
		for _, o := range g.objects {
			f.Objects = append(f.Objects, o.Ref)
		}
		fix := s.deleteFix(g.objects)
		fix.Cost, fix.RestsOnGuess = g.Cost, !g.Confirmed
		f.Fixes = []why.Fix{fix}
		if g.Cure.Text != "" {
			f.cures = append(f.cures, g.Cure)
		} else if g.Cause == leftover.HelmReleaseGone {
			f.cures = s.helmOwnership(ctx, g)
		}
		findings = append(findings, f)
	}
	return findings
}

// deleteFix puts finalized objects first and access last, since the operator that
// finalizes one leftover may be another. Each command waits for its objects to go.
func (s *scanner) deleteFix(objects []leftObject) why.Fix {
	turn := func(o leftObject) int {
		if o.finalized {
			return -1
		}
		return policy.Wave(o.GroupKind())
	}
	objects = slices.Clone(objects)
	slices.SortStableFunc(objects, func(a, b leftObject) int { return cmp.Compare(turn(a), turn(b)) })
	fix, covered := why.Fix{Risk: why.RiskTradeoff}, 0
	for covered < len(objects) && len(fix.Commands) < maxCommands {
		var targets []*kube.Object
		for first := objects[covered]; covered < len(objects) && len(targets) < maxTargets; covered++ {
			o := objects[covered]
			if o.Namespace != first.Namespace || turn(o) != turn(first) {
				break
			}
			targets = append(targets, s.target(o.Ref))
		}
		fix.Commands = append(fix.Commands, s.examiner.KubectlOnAll("delete", targets))
	}
	fix.Summary = "If nothing needs them, delete them." + remainder(covered, len(objects))
	if len(objects) == 1 {
		fix.Summary = "If nothing needs it, delete it."
	}
	return fix
}

// target gives a listed object in the form that a suggested command needs.
func (s *scanner) target(ref kube.Ref) *kube.Object {
	kind, _ := s.client.Kind(ref.GroupKind())
	o := &kube.Object{Kind: kind, Version: kind.Versions[0]}
	o.Object.Ref = policy.Ref{Kind: kind.GroupKind, Namespace: ref.Namespace, Name: ref.Name}
	return o
}

func remainder(covered, total int) string {
	if covered == total {
		return ""
	}
	return fmt.Sprintf(" This covers the first %d; scan again for the rest.", covered)
}
