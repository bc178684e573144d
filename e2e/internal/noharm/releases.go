package noharm

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
)

// labelNeeded is on the Secrets that a ProtectionPolicy covers, and on the Databases that need them.
const labelNeeded = "example.com/needed"

// helmRelease has real Helm uninstall an operator and its resource just before the story's deletion.
// Works says whether the resource's finalizer is ever cleared.
func helmRelease(name string, works bool) func(*stage) {
	return func(s *stage) {
		release := helm.Release{Cluster: s.Cluster, Namespace: s.home.Name, Name: name}
		s.setUp = append(s.setUp, func(ctx context.Context) error {
			return release.Install(ctx,
				"{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+name+"}}",
				"{apiVersion: v1, kind: Secret, metadata: {name: "+name+"}}",
				"{apiVersion: example.com/v1, kind: Database, metadata: {name: "+name+", finalizers: ["+operatorFinalizer+"]}}")
		})
		if works {
			s.finalize(s.Cluster, cluster.Database.New(s.home.Name, name), afterPasses(3))
		}
		s.before = append(s.before, func(ctx context.Context) error {
			_, err := release.Run(ctx, "uninstall", "--ignore-not-found")
			return err
		})
	}
}

// protectedSecret is needed by a Database beside it, so the deletion of their namespace is allowed and must finish.
func protectedSecret(name string, works bool) func(*stage) {
	return func(s *stage) {
		named := metav1.ObjectMeta{Namespace: s.home.Name, Name: name, Labels: map[string]string{labelNeeded: "true"}}
		database := finalized(cluster.Database.New(s.home.Name, name))
		database.SetLabels(named.Labels)
		s.create(&corev1.Secret{ObjectMeta: named}, database)
		if works {
			s.finalize(s.Cluster, database, afterPasses(3))
		}
	}
}
