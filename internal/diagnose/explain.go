package diagnose

import (
	"context"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

const (
	// maxBranches bounds both the output and the requests for a namespace with thousands of stuck objects.
	maxBranches = 10
	// settling is how long controllers get before their silence is suspicious.
	settling = 15 * time.Second
)

// Explain says why an object is still there.
func Explain(ctx context.Context, c *kube.Reader, kind kube.Kind, namespace, name string, options Options) (*Report, error) {
	x := NewExaminer(c, options)
	report := &Report{Findings: []*Finding{}, At: c.Now()}
	o, err := c.Get(ctx, kind, namespace, name)
	switch {
	case kube.ConversionFailed(err):
		report.Object = kube.RefTo(object.Ref{Kind: kind.GroupKind, Namespace: namespace, Name: name})
		c.Note(report.Object.String(), err)
		report.Findings = found(x.conversionWebhook(ctx, kind, err))
	case err != nil:
		return nil, err
	case o.Terminating():
		report.Object, report.UID, report.TerminatingSince = o.Ref(), o.UID, Began(o)
		report.Findings = append(x.blockers(ctx, []*kube.Object{o}), found(x.awaitedByHelm(ctx, o))...)
	default:
		report.Object, report.UID = o.Ref(), o.UID
		report.Findings = append(report.Findings, x.live(ctx, o)...)
	}
	report.Fixes, report.BlindSpots = Fixes(report.Findings), c.BlindSpots()
	return report, ctx.Err()
}

// explainEach gives one finding for each terminating object, or for each group of them that is stuck alike.
func (x *Examiner) explainEach(ctx context.Context, objects []*kube.Object) []*Finding {
	var findings []*Finding
	groups := groupAlike(objects)
	for i, group := range groups {
		if i == maxBranches {
			rest := slices.Concat(groups[i:]...)
			return append(findings, confirmed(causeMore, "also terminating, and not examined: %s", names(rest)).about(rest...).aside())
		}
		o := group[0]
		switch above, done := x.explained[o.UID]; {
		case x.open[o.UID]:
			findings = append(findings, confirmed(causeCycle, "%s closes a cycle: it is what waits here", o).about(o))
		case done:
			f := confirmed(causeTerminating, "%s terminating, as explained above", subject(group, "is", "are")).about(group...)
			f.above = above
			findings = append(findings, f)
		default:
			f := confirmed(causeTerminating, "%s terminating for %s", subject(group, "has been", "have been"), x.age(Began(o)))
			findings = append(findings, f.about(group...).because(x.blockers(ctx, group)...))
		}
	}
	return findings
}

// groupAlike joins objects that wait for the same operators. Those that the
// control plane or Belay keeps each have a cause of their own.
func groupAlike(objects []*kube.Object) [][]*kube.Object {
	var groups [][]*kube.Object
	index := map[string]int{}
	for _, o := range objects {
		key := o.Ref().Group + "/" + o.String()
		if !slices.Contains(examinedSingly, o.Kind.GroupKind) && len(o.FinalizersBy(object.ByOperator)) == len(o.Finalizers) {
			key = fmt.Sprintf("%q %q %q", o.Kind.Resource(), o.Namespace, o.Finalizers)
			for _, finalizer := range o.Finalizers {
				key += fmt.Sprintf(" %q", operator.FieldManager(o.ManagedFields, finalizer))
			}
		}
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], o)
	}
	return groups
}

// blockers explains a group of objects that are stuck alike. It never comes back
// empty: a terminating object that is still there waits for something.
func (x *Examiner) blockers(ctx context.Context, group []*kube.Object) (findings []*Finding) {
	o := group[0]
	for _, member := range group {
		x.open[member.UID] = true
	}
	defer func() {
		for _, member := range group {
			delete(x.open, member.UID)
			x.explained[member.UID] = findings
		}
	}()

	if len(o.Finalizers) > 0 {
		findings = found(x.BlockedUpdate(ctx, o), x.brokenVersion(ctx, o))
		x.unwritable[o.UID] = len(findings) > 0
	}
	switch o.Kind.GroupKind {
	case object.KindNamespace:
		findings = slices.Concat(findings, x.heldAsNeeded(ctx, o), x.namespace(ctx, o))
	case podKind:
		findings = slices.Concat(findings, found(x.kubelet(ctx, o)), x.finalizers(ctx, group))
	default:
		findings = append(findings, x.finalizers(ctx, group)...)
	}
	if len(findings) > 0 {
		return findings
	}
	f := x.unexplained(o, "it has no finalizer left, so its final delete may have been refused or lost")
	return found(x.offerDelete(ctx, f, group, Fix{Risk: RiskSafe, Summary: "Delete " + names(group) + " again."}, change.Delete{}))
}

// unexplained is the end of a chain at which nothing wrong was found.
func (x *Examiner) unexplained(o *kube.Object, suspicion string) *Finding {
	if len(x.cluster.BlindSpots()) > 0 {
		return guess(causeUnknown, "the cause may be in a blind spot; or else %s", suspicion)
	}
	if x.cluster.Now().Sub(Began(o)) < settling {
		return guess(CauseInProgress, "the deletion has only just begun")
	}
	return guess(causeUnknown, "%s", suspicion)
}

// Began is when the deletion was asked for. The deletionTimestamp of a graceful one is its deadline instead.
func Began(o *kube.Object) time.Time { return o.Deleted.UTC().Add(-o.GracePeriod) }
