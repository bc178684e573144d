package scan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// definitionsPerCommand keeps a command short enough to read before pasting it.
const definitionsPerCommand = 20

// customKinds collects the CRDs, and counts the objects of every kind. It is safe for concurrent use.
type customKinds struct {
	mu sync.Mutex
	// definitions has the CRDs' names by their API group.
	definitions map[string][]string
	byName      map[string]*kube.Object
	// objects counts by resource, which for a custom kind is the name of its CRD.
	objects map[string]int
}

func (k *customKinds) add(o *kube.Object) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.objects == nil {
		k.definitions, k.byName, k.objects = map[string][]string{}, map[string]*kube.Object{}, map[string]int{}
	}
	k.objects[o.Kind.Resource()]++
	if o.Kind.GroupKind == object.KindDefinition && !o.Terminating() && !o.Kept() && len(o.OwnerReferences) == 0 {
		k.byName[o.Name] = &kube.Object{Object: object.Object{Ref: o.Object.Ref, UID: o.UID}, Kind: o.Kind, Version: o.Version}
		_, group, _ := strings.Cut(o.Name, ".")
		k.definitions[group] = append(k.definitions[group], o.Name)
	}
}

// unusedDefinitions goes by API group, because an operator often installs kinds that only its optional parts read.
func (s *scanner) unusedDefinitions(ctx context.Context, custom *customKinds, failures []kube.Failure) []*Finding {
	var findings []*Finding
	for _, group := range slices.Sorted(maps.Keys(custom.definitions)) {
		// Belay registers its webhooks only while it runs, inside the cluster or not.
		if group == v1alpha1.GroupVersion.Group && s.belayRegistered(ctx) {
			continue
		}
		kinds := slices.DeleteFunc(s.client.Kinds(), func(k kube.Kind) bool { return k.Group != group })
		if len(kinds) == 0 || slices.ContainsFunc(kinds, func(k kube.Kind) bool { return s.examiner.KindController(ctx, k).State != diagnose.ControllerGone }) {
			continue
		}
		names := slices.DeleteFunc(slices.Sorted(slices.Values(custom.definitions[group])), func(name string) bool {
			return s.ignores(causeUnusedDefinition, kube.RefTo(object.Ref{Kind: object.KindDefinition, Name: name}))
		})
		if len(names) == 0 {
			continue
		}
		objects := 0
		f := &Finding{
			Section: LeftBehind, Cause: causeUnusedDefinition,
			Summary:  fmt.Sprintf("no controller is left for %s of %s", display.Count(len(names), "CRD", "CRDs"), group),
			Evidence: []string{"no workload runs with a role that names a kind of that group; a controller outside the cluster can't be seen"},
			Fixes:    []diagnose.Fix{{Risk: diagnose.RiskSafe, Summary: "If the kinds are still wanted, install their controller again."}},
		}
		var empty []*kube.Object
		for _, name := range names {
			ref := kube.RefTo(object.Ref{Kind: object.KindDefinition, Name: name})
			f.Objects, objects = append(f.Objects, ref), objects+custom.objects[name]
			listed := slices.ContainsFunc(kinds, func(k kube.Kind) bool { return k.Resource() == name }) &&
				!slices.ContainsFunc(failures, func(f kube.Failure) bool { return f.Kind.Resource() == name })
			if listed && custom.objects[name] == 0 {
				empty = append(empty, custom.byName[name])
			}
		}
		if len(empty) == len(names) {
			f.Evidence = append(f.Evidence, "no object of those kinds exists")
		} else if objects > 0 {
			f.Evidence = append(f.Evidence, display.Count(objects, "object of those kinds exists", "objects of those kinds exist"))
			f.Fixes = append(f.Fixes, diagnose.Fix{Risk: diagnose.RiskSafe, Summary: "`belay plan crd/NAME` shows what deleting one would take along."})
		}
		// Deleting a CRD deletes its objects, which is too much to offer on a guess.
		if len(empty) > 0 {
			fix := diagnose.Fix{
				Risk: diagnose.RiskTradeoff, Summary: "Delete the CRDs that have no objects.", RestsOnGuess: true,
				Cost: "Manifests of those kinds no longer apply, and an object that is created meanwhile goes too.",
			}
			for batch := range slices.Chunk(empty, definitionsPerCommand) {
				fix.Commands = append(fix.Commands, s.Options.Commands(change.Delete{Targets: change.OnAll(batch), Wait: true})...)
			}
			f.Fixes = append(f.Fixes, fix)
		}
		findings = append(findings, f)
	}
	return findings
}

// belayRegistered is also true if that can't be found out.
func (s *scanner) belayRegistered(ctx context.Context) bool {
	_, err := s.client.Find(ctx, kube.Ref{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration", Name: route.Configuration})
	return !kube.Absent(err)
}
