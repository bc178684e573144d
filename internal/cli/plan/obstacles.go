package plan

import (
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/policy/object"
)

// Causes that only a forecast has, beside those of package diagnose.
const (
	causeFinalizer      diagnose.Cause = "Finalizer"
	causeOperatorGoes   diagnose.Cause = "OperatorGoesFirst"
	causeAccessGoes     diagnose.Cause = "AccessGoesFirst"
	causeVolumeInUse    diagnose.Cause = "VolumeInUse"
	causeAPIServiceGoes diagnose.Cause = "APIServerGoesFirst"
)

// deadServers finds the webhooks and APIs that will fail the controllers which carry the deletion out.
func (f *Forecast) deadServers(ctx context.Context, refused bool) []*diagnose.Finding {
	var findings []*diagnose.Finding
	add := func(more ...*diagnose.Finding) {
		for _, next := range more {
			if !slices.ContainsFunc(findings, func(known *diagnose.Finding) bool { return known.Summary == next.Summary }) {
				findings = append(findings, next)
			}
		}
	}
	// A webhook selects by kind, namespace and labels, so one object stands for all that share those.
	asked, kinds, namespaces := map[string]bool{}, map[string]bool{}, false
	for _, t := range f.Deletion.All() {
		o := f.World.Detailed(ctx, t.Object)
		key := fmt.Sprintf("%q %q %q %t", o.Kind.Resource(), o.Namespace, labels.Set(o.Labels), len(o.Finalizers) > 0)
		if o.Kind.GroupKind == object.KindNamespace {
			namespaces = true
			for _, blind := range f.World.Survey(ctx, o.Name).Blind {
				if kind, served := f.client.Kind(blind.Kind); served {
					kinds[kind.Resource()] = true
				}
			}
		}
		kinds[o.Kind.Resource()] = true
		if asked[key] {
			continue
		}
		asked[key] = true
		// The delete of a target has been looked at already.
		if !o.Terminating() && (t.Cause != nil || f.request.Ordered) {
			add(f.examiner.DeadWebhooksFor(ctx, o, admissionregistrationv1.Delete)...)
		}
		if len(o.Finalizers) > 0 && !refused {
			add(f.examiner.DeadWebhooksFor(ctx, o, admissionregistrationv1.Update)...)
		}
	}
	if !namespaces {
		return findings
	}
	// The namespace controller must discover every API, and list every kind in the namespace.
	for _, dead := range f.examiner.DeadServers(ctx) {
		switch server := dead.Objects[0]; server.Kind {
		case "APIService":
			add(dead)
		case object.KindDefinition.Kind:
			if kinds[server.Name] {
				add(dead)
			}
		}
	}
	return findings
}
