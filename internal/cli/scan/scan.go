// Package scan looks through a cluster for deletions that will hang and for
// objects that were left behind. It only reads, and needs nothing of Belay's.
package scan

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// scanner is one run of Run.
type scanner struct {
	client   *kube.Reader
	examiner *why.Examiner
	// namespace is empty for the whole cluster.
	namespace string
	// policies are the cluster's own, which may already prevent a finding.
	policies *policy.Set
	stored   policy.Input
	// namespaces is nil until one is needed.
	namespaces map[string]*policy.Object
}

// Run covers one namespace and the servers that its deletions pass through or, with an empty name, the whole cluster.
func Run(ctx context.Context, c *kube.Reader, namespace string, options why.Options) (*Report, error) {
	options.Probe = false
	s := &scanner{client: c, examiner: why.NewExaminer(c, options), namespace: namespace}
	var own *kube.Object
	if namespace != "" {
		var err error
		// A tenant may not be allowed to read their own Namespace, which is no reason to stop.
		if own, err = c.Find(ctx, kube.Ref{Kind: policy.KindNamespace.Kind, Name: namespace}); kube.Absent(err) {
			return nil, err
		}
	}
	// A failure is noted as a blind spot.
	s.stored, _ = graph.Policies(ctx, c)
	s.stored.Kinds = c.Served()
	s.policies = policy.Compile(s.stored)

	// Each object is judged as its page arrives and then dropped, so memory grows with the findings only.
	var (
		census finalizers.Census
		left   leftovers
		custom customKinds
		finder = leftover.NewBulk(c, namespace)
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
	c.NoteUndiscovered()
	// Events are many, and expire by themselves.
	kinds := slices.DeleteFunc(c.Kinds(), func(k kube.Kind) bool { return k.GroupKind == schema.GroupKind{Kind: "Event"} })
	_, failures := c.List(ctx, kube.Query{Namespace: namespace, Kinds: kinds, Keep: visit})

	findings := slices.Concat(s.deadServers(ctx), s.finalizers(ctx, census.Groups()), s.leftBehind(ctx, &left), s.unusedDefinitions(ctx, &custom, failures))
	slices.SortStableFunc(findings, func(a, b *Finding) int {
		return cmp.Compare(slices.Index(sections, a.Section), slices.Index(sections, b.Section))
	})
	return &Report{Findings: append([]*Finding{}, findings...), BlindSpots: c.BlindSpots(), namespace: namespace, stored: s.stored}, ctx.Err()
}

// deadServers finds the webhooks and APIs whose failure blocks deletions.
func (s *scanner) deadServers(ctx context.Context) []*Finding {
	var findings []*Finding
	for _, f := range s.examiner.DeadServers(ctx) {
		findings = append(findings, &Finding{
			Section: WillHang, Cause: string(f.Cause), Confirmed: f.Confirmed, Summary: f.Summary, Objects: f.Objects,
			Evidence: evidence(f.Because...), Fixes: why.Fixes([]*why.Finding{f}),
		})
	}
	return findings
}
