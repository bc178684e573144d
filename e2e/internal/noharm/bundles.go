package noharm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/policy/v1alpha1"
)

// bundle is an operator that was applied from plain manifests, with a Database if it is in use.
type bundle struct {
	stage *stage
	// parts has the account first and the Deployment last, as a manifest would.
	parts    []client.Object
	database client.Object
}

func (s *stage) applyBundle(name string, inUse bool) bundle {
	// Its Database is made with the finalizer, so only a name like the kind's tells Belay that this is the operator.
	name += "-database-operator"
	parts, err := cluster.Decode([]byte(helm.NamedOperator(name, cluster.Database)))
	s.setUp = append(s.setUp, func(context.Context) error { return err })
	for _, part := range parts {
		part.SetNamespace(s.home.Name)
	}
	s.create(parts...)
	b := bundle{stage: s, parts: parts}
	if inUse {
		b.database = finalized(cluster.Database.New(s.home.Name, name))
		s.create(b.database)
		release{helm.Release{Cluster: s.Cluster, Namespace: s.home.Name, Name: name}, s}.operate(b.database, afterPasses(3))
	}
	return b
}

// byKubectl deletes in file order, goes on after a refusal, and doesn't retry. Its user then overrides each refusal, and runs it again.
func (b bundle) byKubectl() {
	s := b.stage
	s.before = append(s.before, func(ctx context.Context) (refused error) {
		for _, part := range b.parts {
			err := client.IgnoreNotFound(s.Client.Delete(ctx, fresh(part)))
			if apierrors.IsForbidden(err) {
				overridden := fresh(part)
				// If this write fails, the next run is refused again.
				_ = s.Change(ctx, overridden, func() { overridden.SetLabels(map[string]string{v1alpha1.LabelAllowDelete: "true"}) })
			}
			refused = cmp.Or(refused, err)
		}
		return refused
	})
}

// byFlux deletes custom kinds, then workloads, then RBAC. It goes on after a refusal, and retries.
func (b bundle) byFlux() {
	s, inOrder := b.stage, append(slices.Clone(b.parts), b.database)
	slices.Reverse(inOrder)
	s.before = append(s.before, func(ctx context.Context) (refused error) {
		for _, obj := range inOrder {
			refused = cmp.Or(refused, client.IgnoreNotFound(s.Client.Delete(ctx, fresh(obj))))
		}
		return refused
	})
}

func unusedBundleByKubectl(s *stage) { s.applyBundle("unused", false).byKubectl() }
func usedBundleByKubectl(s *stage)   { s.applyBundle("used", true).byKubectl() }
func usedBundleByFlux(s *stage)      { s.applyBundle("synced", true).byFlux() }

// residentBundle goes only with its namespace.
func residentBundle(s *stage) { s.applyBundle("resident", true) }

// byGuardrails says whether an answer is a refusal by one of the guardrails' policies.
func byGuardrails(answer error) bool {
	return answer != nil && strings.Contains(answer.Error(), "ProtectionPolicy shipped-guardrails")
}

// stranded says whether a story has left an object with an operator's finalizer, which nothing is there to remove.
func (c census) stranded(story string) bool {
	for k, f := range c {
		if k.story() == story && slices.Contains(f.finalizers, operatorFinalizer) {
			return true
		}
	}
	return false
}
