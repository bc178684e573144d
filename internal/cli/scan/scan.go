// Package scan looks through a cluster for deletions that will hang and for
// objects that were left behind. It only reads, and needs nothing of Belay's.
package scan

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// Request says what to scan.
type Request struct {
	// Namespace means that one and the servers that its deletions pass through or, if empty, the whole cluster.
	Namespace string
	Ignore    Exceptions
	Options   diagnose.Options
}

// scanner is one run of Run.
type scanner struct {
	Request
	client   *kube.Reader
	examiner *diagnose.Examiner
	// policies are the cluster's own, which may already prevent a finding.
	policies *policy.Set
	stored   policy.Input
	// namespaces is nil until one is needed.
	namespaces map[string]*object.Object
	ignored    map[Ignored]bool
}

// Run scans. For a namespace that has gone, it finds the cluster-scoped objects which that left behind.
func Run(ctx context.Context, c *kube.Reader, request Request) (*Report, error) {
	request.Options.Probe = false
	s := &scanner{Request: request, client: c, examiner: diagnose.NewExaminer(c, request.Options), ignored: map[Ignored]bool{}}
	report := &Report{namespace: s.Namespace}
	var own *kube.Object
	if s.Namespace != "" {
		// A tenant may not be allowed to read their own Namespace, which is no reason to stop.
		var err error
		own, err = c.Find(ctx, kube.RefTo(object.NamespaceRef(s.Namespace)))
		report.namespaceGone = kube.Absent(err)
	}
	// A failure is noted as a blind spot.
	var err error
	s.stored, err = world.Policies(ctx, c)
	report.policiesUnknown = err != nil
	s.stored.Kinds = c.Served()
	s.policies = policy.Compile(s.stored)

	var findings []*Finding
	if report.namespaceGone {
		findings = s.leftByNamespace(ctx)
	} else {
		findings = s.everything(ctx, own)
	}
	report.Findings = append([]*Finding{}, s.withoutIgnored(findings)...)
	slices.SortStableFunc(report.Findings, func(a, b *Finding) int {
		return cmp.Compare(slices.Index(sections, a.Section), slices.Index(sections, b.Section))
	})
	report.Ignored = slices.SortedFunc(maps.Keys(s.ignored), func(a, b Ignored) int { return cmp.Or(a.Object.Compare(b.Object), cmp.Compare(a.Cause, b.Cause)) })
	report.UnusedIgnores, report.BlindSpots, report.stored = s.Ignore.unused(s.Namespace), c.BlindSpots(), s.stored
	return report, ctx.Err()
}

// everything judges each object as its page arrives and then drops it, so memory grows with the findings only.
// Own is the scanned Namespace, or nil.
func (s *scanner) everything(ctx context.Context, own *kube.Object) []*Finding {
	var (
		census finalizers.Census
		left   leftovers
		custom customKinds
		finder = leftover.NewBulk(s.client, s.Namespace)
	)
	visit := func(o *kube.Object) bool {
		census.Add(o)
		custom.add(o)
		left.add(o, finder.Of(ctx, o))
		return false
	}
	if own != nil {
		visit(own)
	}
	s.client.NoteUndiscovered()
	// Events are many, and expire by themselves.
	kinds := slices.DeleteFunc(s.client.Kinds(), func(k kube.Kind) bool { return k.GroupKind == schema.GroupKind{Kind: "Event"} })
	_, failures := s.client.List(ctx, kube.Query{Namespace: s.Namespace, Kinds: kinds, Keep: visit})
	return slices.Concat(
		s.deadServers(ctx), s.finalizers(ctx, census.Groups()),
		s.unfinishedUninstalls(ctx, finder), s.leftBehind(ctx, &left), s.unusedDefinitions(ctx, &custom, failures),
	)
}

func (s *scanner) leftByNamespace(ctx context.Context) []*Finding {
	var left leftovers
	finder := leftover.NewBulk(s.client, "")
	s.client.NoteUndiscovered()
	kinds := slices.DeleteFunc(s.client.Kinds(), func(k kube.Kind) bool { return k.Namespaced })
	s.client.List(ctx, kube.Query{Kinds: kinds, Keep: func(o *kube.Object) bool {
		if l := finder.Of(ctx, o); l != nil && l.Source.Namespace == s.Namespace {
			left.add(o, l)
		}
		return false
	}})
	return s.leftBehind(ctx, &left)
}

// deadServers finds the webhooks and APIs whose failure blocks deletions.
func (s *scanner) deadServers(ctx context.Context) []*Finding {
	var findings []*Finding
	for _, f := range s.examiner.DeadServers(ctx) {
		findings = append(findings, &Finding{
			Section: WillHang, Cause: string(f.Cause), Confirmed: f.Confirmed, Summary: f.Summary, Objects: f.Objects,
			Evidence: evidence(f.Because...), Fixes: diagnose.Fixes([]*diagnose.Finding{f}),
		})
	}
	return findings
}
