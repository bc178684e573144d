package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

const orphansLeft = "Its children may stay behind as orphans, which `belay orphans` lists."

// loadWorld returns nil if it can't be loaded.
func (x *Examiner) loadWorld(ctx context.Context) *world.World {
	return x.world.get(func() *world.World {
		g, err := world.Load(ctx, x.cluster, nil)
		if err != nil {
			x.cluster.Note("Belay's policies", err)
		}
		return g
	})
}

// graph returns the model of deletion, or nil if the world can't be loaded.
func (x *Examiner) graph(ctx context.Context) *world.Graph {
	return x.model.get(func() *world.Graph {
		w := x.loadWorld(ctx)
		if w == nil {
			return nil
		}
		return w.Graph(ctx, x.Finder(ctx), x.cluster.Now())
	})
}

// belayFinalizer also says what removing the finalizer by force would leak.
func (x *Examiner) belayFinalizer(ctx context.Context, o *kube.Object, finalizer string) (f *Finding, leak string) {
	waits := false
	switch finalizer {
	case v1alpha1.FinalizerCascade:
		f, leak = confirmed(causeBelayCascade, "finalizer %s keeps it until its children are gone", finalizer), orphansLeft
		waits = x.cascade(ctx, o, f)
		if waits && len(o.OtherFinalizers()) > 0 {
			leak = ""
		}
	case v1alpha1.FinalizerChild:
		f, leak = confirmed(causeBelayChild, "finalizer %s lets Belay order its deletion", finalizer),
			"Nothing leaks, but its owner's operator may no longer find it."
		waits = x.heldChild(ctx, o, f)
	default:
		f, leak = confirmed(causeBelayPolicy, "finalizer %s keeps the policy until its stamps are removed", finalizer),
			"Its stamps and finalizers stay on children and owners, until `belay uninstall`."
		f.because(x.notReady(ctx, o))
	}
	if down := x.belayDown(ctx); down != nil {
		f.because(down)
		leak = cmp.Or(leak, orphansLeft)
	} else if forbidden := x.belayForbidden(ctx, o); forbidden != nil {
		f.because(forbidden)
	} else if !waits && !x.unwritable[o.UID] {
		f.because(x.unexplained(o, "Belay is behind, or lacks a right; its policies' Ready conditions say which").fix(Fix{
			Risk: RiskSafe, Summary: "Read the policies' conditions, then Belay's log.", Commands: x.Commands(change.RunKubectl("get", "belay", "-o", "wide")),
		}))
	}
	return f, leak
}

// cascade adds to f what the cascade waits for, and says whether there is anything.
func (x *Examiner) cascade(ctx context.Context, o *kube.Object, f *Finding) bool {
	g := x.loadWorld(ctx)
	if g == nil {
		return false
	}
	owner := &o.Object
	c := g.Set.Cascade(owner, world.Sorted(g.Children(owner)), g.View, x.cluster.Now())
	switch {
	case c.Err != nil:
		x.cluster.Note("the children of "+o.String(), c.Err)
	case len(c.Undecided) > 0:
		f.because(confirmed(causeBelayCascade, "%s until %s is removed",
			count(len(c.Undecided), "child stays", "children stay"), strings.Join(owner.OtherFinalizers(), " and ")))
	}
	var reported []*Finding
	if len(c.Now) > 0 {
		reported = x.reported(ctx, c.Policies, object.Mark{Ref: owner.Ref, UID: owner.UID})
		f.because(confirmed(causeBelayCascade, "Belay has yet to delete or trim %s", count(len(c.Now), "child", "children")).because(reported...))
	}
	if len(c.Awaited) == 0 {
		waitsForFinalizers := len(c.Undecided) > 0 && c.Err == nil && len(c.Now) == 0
		return len(reported) > 0 || waitsForFinalizers
	}
	awaited := confirmed(causeBelayCascade, "it waits for %s", count(len(c.Awaited), "child", "children"))
	if len(c.Later) > 0 {
		awaited.Summary += fmt.Sprintf(", with %d more to follow", len(c.Later))
	}
	if !c.Deadline.IsZero() {
		awaited.Summary += ", until " + clock(c.Deadline)
	}
	if x.cluster.Now().Before(c.Deadline) {
		f.fix(Fix{
			Risk: RiskTradeoff, Summary: "Wait until " + clock(c.Deadline) + ", when Belay deletes the remaining children and lets " + o.String() + " go.",
			Cost: "A child that is still stuck then stays, perhaps without the access that its finalizer needs.",
		})
	}
	f.because(awaited.because(x.explainEach(ctx, x.awaitedObjects(ctx, c.Awaited))...))
	return true
}

// awaitedObjects reads the children that are going, or for one that is left to its namespace, that.
func (x *Examiner) awaitedObjects(ctx context.Context, steps []ownership.Step) []*kube.Object {
	var objects []*kube.Object
	seen := map[kube.Ref]bool{}
	for _, step := range steps {
		ref := kube.RefTo(step.Child.Ref)
		if !step.Child.Terminating() {
			ref = namespaceRef(ref.Namespace)
		}
		if seen[ref] || len(seen) == maxTargets {
			continue
		}
		seen[ref] = true
		if o := x.lookUp(ctx, ref); o != nil && o.Terminating() {
			objects = append(objects, o)
		}
	}
	return objects
}

func (x *Examiner) heldChild(ctx context.Context, o *kube.Object, f *Finding) bool {
	g := x.loadWorld(ctx)
	if g == nil {
		return false
	}
	child := &o.Object
	if d, _ := g.Set.Ownership.Decide(child, g.View, ownership.Circumstances{Now: x.cluster.Now()}); !d.Held {
		return false
	}
	var owners []ownership.Step
	stored, _ := ownership.ReadBinding(child)
	for _, claim := range stored.Claims {
		if owner := g.Cached(object.Mark{Ref: claim.Owner, UID: claim.UID}); owner != nil && len(owner.OtherFinalizers()) > 0 {
			owners = append(owners, ownership.Step{Child: owner})
		}
	}
	// An owner that is being explained waits for this child in turn, but that is no deadlock.
	outside := slices.DeleteFunc(x.awaitedObjects(ctx, owners), func(o *kube.Object) bool { return x.open[o.UID] })
	f.because(confirmed(causeBelayChild, "childFinalizer: Hold keeps it, with no deadline, until its owner's other finalizers have cleared").
		because(x.explainEach(ctx, outside)...))
	return true
}

func (x *Examiner) notReady(ctx context.Context, o *kube.Object) *Finding {
	stored, err := kube.Whole[v1alpha1.OwnershipPolicy](ctx, x.cluster, o.Ref())
	if err != nil {
		x.cluster.Note(o.String(), err)
		return nil
	}
	if ready := meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status == metav1.ConditionFalse {
		return confirmed(causeBelayPolicy, "it last reported %s: %s", ready.Reason, ready.Message)
	}
	return nil
}
