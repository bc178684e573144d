package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
)

// leftovers groups objects by what left them behind. It is safe for concurrent use.
type leftovers struct {
	mu     sync.Mutex
	groups map[leftoverKey]*leftoverGroup
}

type leftoverKey struct {
	summary            string
	source             kube.Ref
	confirmed, reclaim bool
}

type leftoverGroup struct {
	*leftover.Leftover
	objects []*kube.Object
}

// add ignores an object for which l is nil.
func (all *leftovers) add(o *kube.Object, l *leftover.Leftover) {
	if l == nil {
		return
	}
	// A cluster may have many leftovers, and only the search for a finalizer's controller reads these.
	if !o.Finalized() {
		o.ManagedFields = nil
	}
	delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.groups == nil {
		all.groups = map[leftoverKey]*leftoverGroup{}
	}
	key := leftoverKey{l.Summary, l.Source, l.Confirmed, l.Reclaim}
	if all.groups[key] == nil {
		all.groups[key] = &leftoverGroup{Leftover: l}
	}
	all.groups[key].objects = append(all.groups[key].objects, o)
}

func (s *scanner) leftBehind(ctx context.Context, all *leftovers) []*Finding {
	groups := slices.Collect(maps.Values(all.groups))
	for _, g := range groups {
		// What the user has accepted must not be among what the fix deletes.
		g.objects = slices.DeleteFunc(g.objects, func(o *kube.Object) bool { return s.ignores(string(g.Cause), o.Ref()) })
		slices.SortFunc(g.objects, func(a, b *kube.Object) int { return a.Ref().Compare(b.Ref()) })
	}
	groups = slices.DeleteFunc(groups, func(g *leftoverGroup) bool { return len(g.objects) == 0 })
	slices.SortFunc(groups, func(a, b *leftoverGroup) int {
		return cmp.Or(cmp.Compare(a.Cause, b.Cause), a.objects[0].Ref().Compare(b.objects[0].Ref()))
	})
	var findings []*Finding
	for _, g := range groups {
		f := &Finding{
			Section: LeftBehind, Cause: string(g.Cause), Confirmed: g.Confirmed, Evidence: g.Evidence,
			Summary: fmt.Sprintf("%s, and left %s", g.Summary, display.Count(len(g.objects), "object", "objects")),
		}
		for _, o := range g.objects {
			f.Objects = append(f.Objects, o.Ref())
		}
		f.Fixes = []diagnose.Fix{s.examiner.RemoveLeftovers(ctx, g.Leftover, g.objects)}
		if g.Cure.Text != "" {
			f.cures = append(f.cures, g.Cure)
		} else if g.Cause == leftover.HelmReleaseGone {
			f.cures = s.helmOwnership(ctx, g)
		}
		findings = append(findings, f)
	}
	return findings
}
