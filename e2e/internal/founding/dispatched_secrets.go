package founding

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
)

var dispatchedSecrets = Scenario{
	Letter: "A", Name: "DispatchedSecrets", Title: "Secrets that outlive their source",
	Story: `A dispatcher copies credentials into every user's namespace. An ownerReference
can't cross namespaces, so nothing removes the copies when their source goes.`,
	play: func(s *stage) {
		const enabled = "user.kubeflow.org/enabled"
		s.policy("dispatched-secrets", `
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: $NAME}
spec:
  children:
    kinds: [{kind: Secret}]
    namespaceSelector: {matchLabels: {$RUN}}
  owner:
    kind: ConfigMap
    namespaceSelector: {matchLabels: {$RUN}}
    from: {name: {annotation: example.com/source}}`)

		home := s.namespace("dispatcher").Name
		users := []string{s.namespace("team-blue", enabled).Name, s.namespace("team-green", enabled).Name, s.namespace("team-red", enabled).Name}
		source := func(name string) client.Object {
			cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name, Labels: s.labels()}, Data: map[string]string{"user": name}}
			s.create(cm)
			return cm
		}
		storage, tracking := source("storage"), source("tracking")
		defer stop(s.operator(
			operators.Dispatcher{Home: home, Sources: s.labels(), Targets: client.MatchingLabels{runLabel: s.id, enabled: "true"}}, home, "",
			cluster.Rule("", "namespaces", "list"), cluster.Rule("", "configmaps", "list"), cluster.Rule("", "secrets", "list", "create"),
		))
		copiesOf := func(source client.Object) probe {
			return func(ctx context.Context) (string, error) {
				var secrets corev1.SecretList
				err := s.Cluster.Client.List(ctx, &secrets, client.MatchingFields{"metadata.name": source.GetName()})
				var namespaces []string
				for _, secret := range secrets.Items {
					if secret.Annotations[operators.SourceAnnotation] == home+"/"+source.GetName() {
						namespaces = append(namespaces, secret.Namespace)
					}
				}
				return list(namespaces...), err
			}
		}
		s.say("Two ConfigMaps, storage and tracking, are the sources. The dispatcher copies each.")
		s.see("copies of storage", copiesOf(storage), always(list(users...)))
		s.see("copies of tracking", copiesOf(tracking), always(list(users...)))
		s.awaitOwner(storage)

		s.say("kubectl delete configmap storage -n %s", home)
		s.delete(storage)
		s.see("ConfigMap storage", s.state(storage), always(gone))
		s.seeLasting("copies of storage", copiesOf(storage), outcome{without: list(users...), with: none})
		s.see("copies of tracking", copiesOf(tracking), always(list(users...)))
	},
}
