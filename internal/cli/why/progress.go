package why

import (
	"fmt"
	"slices"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
)

// progress is what a Fixer has done so far, and so what it may do next. It does no I/O.
type progress struct {
	// offered has the fixes that are not offered again, by their commands.
	offered map[string]bool
	// helped has the stuck objects for which a fix was carried out, and treated their causes.
	helped  map[kube.Ref]bool
	treated map[string]bool
	// unconfirmed has the causes with a fix short of force that this run could not carry out.
	unconfirmed map[string]bool
	// mended says that a fix short of force was carried out, and restored that it brought an operator back.
	mended, restored bool
}

func newProgress() progress {
	return progress{offered: map[string]bool{}, helped: map[kube.Ref]bool{}, treated: map[string]bool{}, unconfirmed: map[string]bool{}}
}

func keyOf(fix diagnose.Fix) string { return fmt.Sprint(fix.Commands) }

// untried lists a cause's fixes that can be carried out and have not been offered: those by force, or the others.
func (p *progress) untried(cause *diagnose.RootCause, forcing bool) []diagnose.Fix {
	return slices.DeleteFunc(cause.Fixes(), func(fix diagnose.Fix) bool {
		byForce := fix.Risk == diagnose.RiskForce
		if byForce && !p.mayForce(cause, fix) {
			return true
		}
		return !fix.Automatic() || byForce != forcing || p.offered[keyOf(fix)]
	})
}

// mayForce is false while the object may still go unaided. What was mended needs time, so after
// that only a finalizer that nobody is left to remove, or a Pod on a dead node, is forced.
func (p *progress) mayForce(cause *diagnose.RootCause, fix diagnose.Fix) bool {
	switch cause.Cause {
	case diagnose.CauseInProgress:
		return false
	case diagnose.CauseOperatorGone:
		return !p.restored
	case diagnose.CauseNodeDown:
		if _, deletesPod := fix.Commands[0].Operation.(change.Delete); deletesPod {
			return !p.treated[cause.Key()] || !p.mended
		}
	}
	return !p.mended
}

func (p *progress) markOffered(fix diagnose.Fix) { p.offered[keyOf(fix)] = true }

func (p *progress) markUnconfirmed(cause *diagnose.RootCause) { p.unconfirmed[cause.Key()] = true }

func (p *progress) awaitsConfirmation(cause *diagnose.RootCause) bool {
	return p.unconfirmed[cause.Key()]
}

// markDone sets the cause's other fixes aside: they are alternatives, and each costs more than the one that was chosen.
func (p *progress) markDone(cause *diagnose.RootCause, fix diagnose.Fix) {
	if fix.Prepares {
		return
	}
	p.treated[cause.Key()] = true
	for _, o := range cause.Stuck {
		p.helped[o] = true
	}
	p.mended, p.restored = p.mended || fix.Risk != diagnose.RiskForce, p.restored || usesHelm(fix)
	for _, other := range cause.Fixes() {
		p.markOffered(other)
	}
}

// worthWaiting says whether anything may still finish unaided, given that there is no fix left to carry out.
func (p *progress) worthWaiting(causes []*diagnose.RootCause) bool {
	return slices.ContainsFunc(causes, func(cause *diagnose.RootCause) bool {
		if len(p.helped) == 0 {
			return cause.Cause == diagnose.CauseInProgress
		}
		helped := slices.ContainsFunc(cause.Stuck, func(o kube.Ref) bool { return p.helped[o] })
		return helped && (p.treated[cause.Key()] || p.restored || !cause.Lasting())
	})
}
