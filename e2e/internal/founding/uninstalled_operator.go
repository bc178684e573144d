package founding

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
)

var uninstalledOperator = Scenario{
	Letter: "F", Name: "UninstalledOperator", Title: "A Helm uninstall that takes the operator first",
	Story: `One chart has an operator, its RBAC, its credentials and a Database. Helm deletes
the Database last, when nothing is left to clear its finalizer.`,
	play: func(s *stage) {
		s.policy("helm", `
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: $NAME}
spec:
  scope: HelmRelease
  namespaceSelector: {matchLabels: {$RUN}}
  holdNeeded: true`)
		ns, backedUp := s.namespace("shop"), make(chan struct{})
		release, db := helm.Release{Cluster: s.Cluster, Namespace: ns.Name, Name: "db"}, cluster.Database.New(ns.Name, "orders")
		var loop *operators.Loop
		defer func() { stop(loop) }()
		s.say("helm install db")
		s.do(func() error {
			return release.Install(s.ctx, helm.Operator(cluster.Database), helm.Resource(cluster.Database, db.GetName()))
		})
		s.do(func() error {
			as, err := s.Cluster.AsServiceAccount(s.ctx, client.ObjectKey{Namespace: ns.Name, Name: "operator"})
			if err == nil {
				loop = operators.Run(s.ctx, as.Client, operators.Hosted{Namespace: ns.Name, Operator: operators.Backup{Namespace: ns.Name, Done: backedUp}})
				s.undo = append(s.undo, func() error { return s.Cluster.RemoveFinalizer(s.ctx, db, operators.Finalizer) })
			}
			return err
		})
		s.await(db, "the operator's finalizer", hasFinalizer(operators.Finalizer))

		s.say("helm uninstall db")
		var uninstall *helm.Command
		s.do(func() error {
			uninstall = release.Start(s.ctx, "uninstall")
			return nil
		})
		s.see("Database orders", s.state(db), always(terminating))
		s.seeLasting("the operator's Deployment", s.state(release.Parts()[0]), outcome{without: gone, with: present})
		s.see("Helm", progress(uninstall), outcome{without: succeeded, with: waiting})

		s.say("A last backup would be done by now.")
		close(backedUp)
		s.seeLasting("Database orders", s.state(db), outcome{without: terminating, with: gone})
		s.see("the operator's Deployment", s.state(release.Parts()[0]), always(gone))
		s.see("Helm", progress(uninstall), always(succeeded))
	},
}

// The states of a run of Helm.
const waiting, succeeded = "waiting", "succeeded"

func progress(command *helm.Command) probe {
	return func(context.Context) (string, error) {
		if command.Running() {
			return waiting, nil
		}
		_, err := command.Wait()
		return succeeded, err
	}
}
