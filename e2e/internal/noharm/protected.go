package noharm

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
)

// labelNeeded is on the Secrets that a ProtectionPolicy covers, and on the Databases that need them.
const labelNeeded = "example.com/needed"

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
