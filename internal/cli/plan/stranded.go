package plan

import (
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// strandedObjects finds the objects that stay while the controller of their finalizers goes.
func (a *assessment) strandedObjects(ctx context.Context) {
	// The search lists the whole cluster, so it is made only if something goes that could be a controller.
	if !slices.ContainsFunc(a.deletes, func(step Step) bool {
		return step.Object.Group == "apps" || step.Object.Group == "" && step.Object.Kind == "ServiceAccount"
	}) {
		return
	}
	var census finalizers.Census
	terminating := map[kube.Ref]*policy.Object{}
	for _, o := range a.graph.Finalized(ctx) {
		if a.begun[o.UID] {
			continue
		}
		if census.Add(o); o.Terminating() {
			terminating[o.Ref()] = &o.Object
		}
	}
	for _, g := range census.Groups() {
		c := a.examiner.Controller(ctx, g.Sample, g.Finalizer)
		lost := c.Workload
		if a.going[lost].Deleted == nil {
			lost = c.Account
		}
		if a.going[lost].Deleted == nil || c.State == why.ControllerGone {
			continue
		}
		objects := slices.Clone(g.Objects)
		if a.request.Ordered {
			// The caller waits for these. They may be what is left of its own earlier run.
			objects = slices.DeleteFunc(objects, func(o kube.Ref) bool {
				if terminating[o] != nil && !slices.Contains(a.Departing, terminating[o]) {
					a.Departing, a.Operators = append(a.Departing, terminating[o]), append(a.Operators, c.Workload)
				}
				return terminating[o] != nil
			})
		}
		a.strand(Stranded{
			Objects: objects, Loses: lost, Confirmed: c.Finding != nil && c.Finding.Confirmed,
			Reason: fmt.Sprintf("without %s, nothing will remove finalizer %s", lost, g.Finalizer),
		})
	}
}

// strand joins entries that differ only in their objects.
func (a *assessment) strand(s Stranded) {
	if i := slices.IndexFunc(a.Stranded, func(known Stranded) bool { return known.Reason == s.Reason }); i >= 0 {
		a.Stranded[i].Objects = append(a.Stranded[i].Objects, s.Objects...)
	} else if len(s.Objects) > 0 {
		a.Stranded = append(a.Stranded, s)
	}
}

// strandedServers finds the webhooks and APIs that stay registered while their Service goes.
// It returns those that make this very deletion hang.
func (a *assessment) strandedServers(ctx context.Context) []*why.Finding {
	if !slices.ContainsFunc(a.deletes, func(step Step) bool { return step.Object.Group == "" && step.Object.Kind == "Service" }) {
		return nil
	}
	var findings []*why.Finding
	for _, server := range a.examiner.Servers(ctx) {
		service, registration := a.going[server.Service], a.going[server.Object]
		if service.Deleted == nil || registration.Deleted != nil || slices.ContainsFunc(a.Stranded, func(s Stranded) bool {
			return s.Loses == server.Service && slices.Contains(s.Objects, server.Object)
		}) {
			continue
		}
		effect := "every request that it matches fails"
		switch server.Object.Kind {
		case policy.KindDefinition.Kind:
			effect = "its objects can't be converted between versions"
		case "APIService":
			effect = "no namespace can finish its deletion"
			if service.Cause != nil && service.Cause.Kind == policy.KindNamespace {
				findings = append(findings, finding(causeAPIServiceGoes, true, []kube.Ref{server.Object},
					"%s is served from inside %s, whose deletion needs every API to answer", server.Object, kube.RefTo(service.Cause.Ref)))
				a.ownFixes = append(a.ownFixes, why.Fix{
					Risk: why.RiskTradeoff, Summary: "Remove " + server.Object.String() + " first.", Cost: "Nobody can use that API any more.",
					Commands: []string{a.examiner.Kubectl("delete", "apiservice/"+server.Object.Name)},
				})
			}
		}
		a.strand(Stranded{Objects: []kube.Ref{server.Object}, Loses: server.Service, Confirmed: true, Reason: fmt.Sprintf("without %s, %s", server.Service, effect)})
	}
	return findings
}
