package founding

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
)

var secretDeletedTwice = Scenario{
	Letter: "C", Name: "SecretDeletedTwice", Title: "A finalizer that trips over its own work",
	Story: `A database operator needs several passes to clean up. It deletes the password
Secret on each, and takes the second pass's "not found" for an error.`,
	play: func(s *stage) {
		s.policy("passwords", `
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: $NAME}
spec:
  children:
    kinds: [{kind: Secret}]
    namespaceSelector: {matchLabels: {$RUN}}
  owner:
    group: example.com
    kind: Database
    from: {name: {field: name, pattern: "^(.+)-passwords$"}}
  childFinalizer: Hold`)

		home, ns := s.namespace("database-operator"), s.namespace("shop")
		loop := s.operator(&operators.Passwords{Namespace: ns.Name}, home.Name, "",
			cluster.Rule("example.com", "databases", "list", "update"), cluster.Rule("", "secrets", "create", "delete"))
		defer stop(loop)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "orders-passwords"}}
		s.say("The Database orders is created. Its operator adds a finalizer and a Secret.")
		db := s.database(ns.Name, "orders")
		s.see("Secret orders-passwords", s.state(secret), always(present))
		s.awaitOwner(db)

		s.say("kubectl delete database orders -n %s", ns.Name)
		s.delete(db)
		s.see("Secret orders-passwords", s.state(secret), always(gone))
		s.see("the operator's error", complaint(loop), outcome{without: "404 Not Found", with: none})
		s.seeLasting("Database orders", s.state(db), outcome{without: terminating, with: gone})

		if !s.WithBelay {
			s.say("The Database is created again under the same name.")
			s.see("the API server's answer", func(ctx context.Context) (string, error) {
				return describe(s.Cluster.Client.Create(ctx, cluster.Database.New(ns.Name, "orders"))), nil
			}, outcome{without: "409 Already Exists"})
			return
		}
		s.say("The Database is created again under the same name, and gets a new Secret.")
		db = s.database(ns.Name, "orders")
		s.awaitOwner(db)
		s.seeLasting("Secret orders-passwords", s.state(secret), always(present))

		s.say("kubectl delete namespace %s", ns.Name)
		s.delete(ns)
		s.see("the namespace and all in it", s.state(ns), always(gone))
	},
}
