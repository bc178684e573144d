package ownership

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/expr"
	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// LapseDelay is how long keepWhile must have been false before a prune is due.
const LapseDelay = 30 * time.Second

// Lapse is a claim that may be ended by a prune.
type Lapse struct {
	Owner    object.Ref
	UID      types.UID
	Policies []string
	// Due is when an orphan's grace ends. It is zero where keepWhile is false:
	// that prune is due once the lapse has lasted for LapseDelay.
	Due time.Time
	// Undefined says that the owner went with its CRD, so the prune always needs approval.
	Undefined bool
}

// observeLiving applies keepWhile to a tie whose owner lives.
func (d *evaluation) observeLiving(t *claimState, confirmed bool) error {
	if !t.marked {
		t.policies = nil
		return nil
	}
	if err := d.admitOwner(t); err != nil || !d.enforced(t) {
		return err
	}
	lapsed, err := d.lapsed(t, confirmed)
	switch {
	case err != nil || t.doubt != nil:
		return err
	case !lapsed:
		t.bind(t.owner)
		return nil
	case t.State == Pruned:
		return nil
	case t.State == Bound && slices.Contains(d.PrunedBefore, t.UID):
		t.State = Contested
	}
	if t.State == Contested && d.contest(t) {
		return nil
	}
	if keep, err := d.keepIf(t, t.owner); keep || err != nil {
		return err
	}
	d.lapse(t, Lapse{}, confirmed)
	return nil
}

// lapsed says whether keepWhile is false under every policy of the tie.
func (d *evaluation) lapsed(t *claimState, confirmed bool) (bool, error) {
	for _, p := range t.policies {
		if p.keepWhile == nil {
			return false, nil
		}
		in, err := d.scope(p.keepWhile, t.owner, confirmed)
		if err != nil {
			return false, err
		}
		keep, err := p.keepWhile.Bool(d.cluster, in)
		switch failed := expr.Failed(err); {
		case failed && t.State == Pruned:
			// The owner lives, and may want the child again.
			t.doubt = cmp.Or(t.doubt, policyError(p, err))
			return false, nil
		case failed:
			// This stops prunes only: the owner's deletion doesn't depend on it.
			d.problems = append(d.problems, policyError(p, err).Error())
			return false, nil
		case keep || err != nil:
			return false, err
		}
	}
	return true, nil
}

// contest says whether a contested claim stays so, which it does until its owner changes.
func (d *evaluation) contest(t *claimState) bool {
	version := t.owner.ResourceVersion
	if t.owner.Generation > 0 {
		version = "generation " + strconv.FormatInt(t.owner.Generation, 10)
	}
	switch t.OwnerVersion {
	case "":
		// Belay's own finalizer is about to change the resourceVersion, and must not count as a change.
		if t.owner.Generation > 0 || t.owner.HasFinalizer(v1alpha1.FinalizerCascade) || !d.set.Finalizable(t.owner) {
			t.OwnerVersion = version
		}
	case version:
	default:
		t.bind(t.owner)
		return false
	}
	return true
}

// observeOrphaned applies orphanGrace. Confirmed says that a live read found the owner absent.
func (d *evaluation) observeOrphaned(t *claimState, confirmed bool) {
	if t.State != Orphaned || !t.marked {
		return
	}
	if d.Asked {
		t.ending, t.pruning = confirmed, true
		return
	}
	lapse := Lapse{Due: t.Since, Undefined: t.Undefined}
	for _, p := range t.policies {
		if t.Undefined {
			break
		}
		if p.orphanGrace == 0 {
			return
		}
		if due := t.Since.Add(p.orphanGrace); due.After(lapse.Due) {
			lapse.Due = due
		}
	}
	d.lapse(t, lapse, confirmed && (t.Undefined || !d.Now.Before(lapse.Due)))
}

// spareOrphan gives keepIf its say before an orphan is pruned; the owner is null.
func (d *evaluation) spareOrphan(t *claimState) error {
	if !t.ending {
		return nil
	}
	keep, err := d.keepIf(t, nil)
	if keep {
		t.end(Kept)
	}
	t.ending = !keep && err == nil
	return err
}

// lapse reports a claim as prunable, and ends it if its prune is both allowed and confirmed.
func (d *evaluation) lapse(t *claimState, lapse Lapse, confirmed bool) {
	if t.doubt != nil || d.child.Terminating() || d.child.Kept() || d.set.protected(d.child) || d.inTerminatingNamespace() {
		return
	}
	if confirmed && slices.Contains(d.Prune, t.UID) {
		t.ending, t.pruning = true, true
		return
	}
	lapse.Owner, lapse.UID, lapse.Policies = t.Owner, t.UID, d.policyNames(t)
	d.lapses = append(d.lapses, lapse)
}

// scope collects an expression's objects; live reads the namespace from the API server.
func (d *evaluation) scope(e *expr.Expression, owner *object.Object, live bool) (expr.Scope, error) {
	in := expr.Scope{Child: d.child, Owner: owner}
	if !e.Reads(expr.Namespace) || d.child.Namespace == "" {
		return in, nil
	}
	var err error
	if live {
		in.Namespace, err = d.cluster.Read(object.Mark{Ref: object.NamespaceRef(d.child.Namespace)})
	} else {
		in.Namespace, err = object.NamespaceOf(d.cluster, d.child.Namespace)
	}
	if in.Namespace == nil && err == nil {
		err = fmt.Errorf("namespace %s is not known", d.child.Namespace)
	}
	return in, err
}

func policyError(p *Policy, err error) error { return fmt.Errorf("policy %s: %w", p.Name, err) }
