package why

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/family"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

const (
	// maxBranches bounds both the output and the requests for a namespace with thousands of stuck objects.
	maxBranches = 10
	// settling is how long controllers get before their silence is suspicious.
	settling = 15 * time.Second
)

// Options adjusts an explanation.
type Options struct {
	// Operator, if not nil, replaces the search for the controller behind a finalizer.
	Operator *Operator
	// Probe allows dry runs, which confirm that a webhook blocks.
	Probe bool
	// ClusterFlags go into each suggested command, so that it reaches the cluster that was examined.
	ClusterFlags []string
	// Program is how the user calls Belay: belay, or kubectl belay.
	Program []string
}

// inquiry is one run of Explain. It reads each thing once.
type inquiry struct {
	Options
	client *kube.Reader

	// open holds the objects on the way to the present one; closed, those already explained.
	open, closed map[types.UID]bool
	contents     memo[string, listing]
	workloads    memo[string, []workload]
	admission    memo[struct{}, []webhook]
	grants       memo[struct{}, *grants]
	probes       memo[string, *Finding]
	graph        memo[struct{}, *family.Graph]
}

type listing struct {
	objects  []*kube.Object
	failures []kube.Failure
}

type memo[K comparable, V any] map[K]V

func (m *memo[K, V]) get(key K, load func() V) V {
	if *m == nil {
		*m = memo[K, V]{}
	}
	value, known := (*m)[key]
	if !known {
		value = load()
		(*m)[key] = value
	}
	return value
}

// Explain says why an object is still there.
func Explain(ctx context.Context, c *kube.Reader, kind kube.Kind, namespace, name string, options Options) (*Report, error) {
	q := &inquiry{Options: options, client: c, open: map[types.UID]bool{}, closed: map[types.UID]bool{}}
	report := &Report{Findings: []*Finding{}}
	o, err := c.Get(ctx, kind, namespace, name)
	switch {
	case kube.ConversionFailed(err):
		report.Object = kube.RefTo(policy.Ref{Kind: kind.GroupKind, Namespace: namespace, Name: name})
		c.Note(report.Object.String(), err)
		report.Findings = found(q.conversionWebhook(ctx, kind, err))
	case err != nil:
		return nil, err
	case o.Terminating():
		report.Object, report.TerminatingSince = o.Ref(), began(o)
		report.Findings = q.blockers(ctx, []*kube.Object{o})
	default:
		report.Object = o.Ref()
		if ns := q.terminatingNamespace(ctx, o.Namespace); ns != nil {
			report.Findings = q.explainEach(ctx, []*kube.Object{ns})
		}
	}
	report.Fixes, report.BlindSpots = collectFixes(report.Findings), c.BlindSpots()
	return report, ctx.Err()
}

// explainEach gives one finding for each terminating object, or for each group of them that is stuck alike.
func (q *inquiry) explainEach(ctx context.Context, objects []*kube.Object) []*Finding {
	var findings []*Finding
	groups := groupAlike(objects)
	for i, group := range groups {
		if i == maxBranches {
			rest := slices.Concat(groups[i:]...)
			return append(findings, confirmed(causeMore, "also terminating, and not examined: %s", names(rest)).about(rest...))
		}
		o := group[0]
		switch {
		case q.open[o.UID]:
			findings = append(findings, confirmed(causeCycle, "%s closes a cycle: it is what waits here", o).about(o))
		case q.closed[o.UID]:
			findings = append(findings, confirmed(causeTerminating, "%s is terminating, as explained above", o).about(o))
		default:
			f := confirmed(causeTerminating, "%s terminating for %s", subject(group, "has been", "have been"), display.Age(began(o)))
			findings = append(findings, f.about(group...).because(q.blockers(ctx, group)...))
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
		if gk := o.Kind.GroupKind; gk != podKind && gk != policy.KindNamespace && !slices.ContainsFunc(o.Finalizers, wellKnown) {
			key = fmt.Sprintf("%q %q %q", o.Kind.Resource(), o.Namespace, o.Finalizers)
			for _, finalizer := range o.Finalizers {
				key += fmt.Sprintf(" %q", fieldManager(o, finalizer))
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

// blockers never comes back empty: a terminating object that is still there waits for something.
func (q *inquiry) blockers(ctx context.Context, group []*kube.Object) []*Finding {
	o := group[0]
	q.open[o.UID] = true
	defer func() { delete(q.open, o.UID); q.closed[o.UID] = true }()

	var findings []*Finding
	switch o.Kind.GroupKind {
	case policy.KindNamespace:
		findings = q.namespace(ctx, o)
	case podKind:
		findings = append(found(q.kubelet(ctx, o)), q.finalizers(ctx, group)...)
	default:
		findings = q.finalizers(ctx, group)
	}
	if len(o.Finalizers) > 0 {
		findings = append(found(q.blockedUpdate(ctx, o), q.brokenVersion(ctx, o)), findings...)
	}
	if len(findings) == 0 {
		findings = found(q.unexplained(o, "it has no finalizer left, so its final delete may have been refused or lost").
			fix(Fix{Risk: RiskSafe, Summary: "Delete " + o.String() + " again.", Commands: []string{q.kubectlOn("delete", o, "--wait=false")}}))
	}
	return findings
}

// unexplained is the end of a chain at which nothing wrong was found.
func (q *inquiry) unexplained(o *kube.Object, suspicion string) *Finding {
	if len(q.client.BlindSpots()) > 0 {
		return guess(causeUnknown, "the cause may be in a blind spot; or else %s", suspicion)
	}
	if time.Since(began(o)) < settling {
		return guess(causeInProgress, "the deletion has only just begun")
	}
	return guess(causeUnknown, "%s", suspicion)
}

// contentsOf lists a namespace, or with an empty name the whole cluster.
func (q *inquiry) contentsOf(ctx context.Context, namespace string) listing {
	return q.contents.get(namespace, func() (l listing) {
		l.objects, l.failures = q.client.List(ctx, kube.Query{Namespace: namespace, Keep: func(o *kube.Object) bool {
			if !o.Terminating() {
				o.ManagedFields, o.Annotations = nil, nil
			}
			return namespace != "" || len(o.OwnerReferences) > 0
		}})
		return l
	})
}

// terminatingNamespace is nil for one that lives or can't be read.
func (q *inquiry) terminatingNamespace(ctx context.Context, name string) *kube.Object {
	if name == "" {
		return nil
	}
	if ns := q.lookUp(ctx, namespaceRef(name)); ns != nil && ns.Terminating() {
		return ns
	}
	return nil
}

// lookUp is nil for an object that is gone, and for a blind spot.
func (q *inquiry) lookUp(ctx context.Context, ref kube.Ref) *kube.Object {
	o, err := q.client.Find(ctx, ref)
	if err != nil && !kube.Absent(err) {
		q.client.Note(ref.String(), err)
	}
	return o
}

func namespaceRef(name string) kube.Ref {
	return kube.RefTo(policy.Ref{Kind: policy.KindNamespace, Name: name})
}

func definitionOf(kind kube.Kind) kube.Ref {
	return kube.RefTo(policy.Ref{Kind: policy.KindDefinition, Name: kind.Resource()})
}

// began is when the deletion was asked for. The deletionTimestamp of a graceful one is its deadline instead.
func began(o *kube.Object) time.Time { return o.Deleted.UTC().Add(-o.GracePeriod) }

func partition(objects []*kube.Object, test func(*kube.Object) bool) (yes, no []*kube.Object) {
	for _, o := range objects {
		if test(o) {
			yes = append(yes, o)
		} else {
			no = append(no, o)
		}
	}
	return yes, no
}

func names(objects []*kube.Object) string {
	const shown = 3
	var words []string
	for _, o := range objects[:min(shown, len(objects))] {
		words = append(words, o.String())
	}
	if len(objects) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(objects)-shown)
	}
	return strings.Join(words, ", ")
}

func subject(objects []*kube.Object, singular, plural string) string {
	if len(objects) == 1 {
		return names(objects) + " " + singular
	}
	return names(objects) + " " + plural
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
