package founding

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
)

var sharedConfigMap = Scenario{
	Letter: "B", Name: "SharedConfigMap", Title: "Keys that outlive their owner",
	Story: `Three custom resources share one ConfigMap, and each adds a key to it.
Kubernetes deletes the ConfigMap with its last owner, but knows nothing of keys.`,
	play: func(s *stage) {
		s.policy("shared-keys", `
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: $NAME}
spec:
  children:
    kinds: [{kind: ConfigMap}]
    namespaceSelector: {matchLabels: {$RUN}}
  owner:
    group: example.com
    kind: Widget
    from: {ownerReferences: true}
  sharedKeys: "[owner.spec.key]"`)

		ns := s.namespace("widgets").Name
		widget := func(name string) client.Object {
			w := cluster.Widget.New(ns, name)
			w.Object["spec"] = map[string]any{"key": name + ".conf"}
			s.create(w)
			return w
		}
		a, b, c := widget("a"), widget("b"), widget("c")
		shared := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "shared"}}
		defer stop(s.operator(operators.Sharer{ConfigMap: client.ObjectKeyFromObject(shared)}, ns, ns,
			cluster.Rule("example.com", "widgets", "list"), cluster.Rule("", "configmaps", "get", "create", "update", "delete"),
		))
		keys := func(ctx context.Context) (string, error) {
			err := s.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(shared), shared)
			return list(slices.Collect(maps.Keys(shared.Data))...), err
		}
		const all = "a.conf, b.conf, c.conf"
		s.say("The Widgets a, b and c are created. Their operator fills the ConfigMap.")
		s.see("keys", keys, always(all))
		for _, owner := range []client.Object{a, b, c} {
			s.awaitOwner(owner)
		}

		s.say("kubectl delete widget a -n %s", ns)
		s.delete(a)
		s.see("Widget a", s.state(a), always(gone))
		s.seeLasting("keys", keys, outcome{without: all, with: "b.conf, c.conf"})

		s.say("kubectl delete widget b -n %s --cascade=foreground", ns)
		s.delete(b, client.PropagationPolicy(metav1.DeletePropagationForeground))
		s.see("Widget b", s.state(b), always(gone))
		s.seeLasting("keys", keys, outcome{without: all, with: "c.conf"})

		s.say("kubectl delete widget c -n %s", ns)
		s.delete(c)
		s.see("Widget c", s.state(c), always(gone))
		s.see("the ConfigMap", s.state(shared), always(gone))
	},
}
