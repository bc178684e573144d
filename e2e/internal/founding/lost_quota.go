package founding

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/policy/v1alpha1"
)

var lostQuota = Scenario{
	Letter: "E", Name: "LostQuota", Title: "Children that nobody keeps track of",
	Story: `A cluster-wide Tenant gets a Namespace, a ResourceQuota in it and one more in a
common namespace. Its operator loses track of the quotas and sets no
ownerReferences.`,
	play: func(s *stage) {
		s.policy("tenants", `
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: $NAME}
spec:
  children:
    kinds: [{kind: Namespace}, {kind: ResourceQuota}]
    namespaceSelector: {matchLabels: {$RUN}}
  owner:
    group: example.com
    kind: Tenant
    from: {name: {label: example.com/tenant}}`)

		common := s.namespace("common").Name
		tenant := cluster.Tenant.New("", s.name("tenant"))
		tenant.SetLabels(s.labels())
		s.create(tenant)
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant.GetName()}}
		s.deleteLater(ns)
		answers := &firstAnswers{}
		loop := s.operator(operators.Provisioner{Labels: s.labels(), Common: common, Created: answers.add}, common, "",
			cluster.Rule("example.com", "tenants", "list"), cluster.Rule("", "namespaces", "create"), cluster.Rule("", "resourcequotas", "create"))
		defer stop(loop)
		ownerLabel := v1alpha1.LabelOwnerPrefix + string(tenant.GetUID())
		both := list(common+"/quota", ns.Name+"/quota")
		all := s.quotas(client.MatchingLabels{operators.TenantLabel: tenant.GetName()})

		s.say("The Tenant is created. Its operator creates the children, then the quotas again and again.")
		s.see("quotas", all, always(both))
		s.see("the operator's error", complaint(loop), always("409 Already Exists"))
		s.see("quotas changed by the repeats", s.changedSince(answers), always(none))
		s.say("kubectl get resourcequotas -A -l %s", ownerLabel)
		s.see("listed as the Tenant's", s.quotas(client.HasLabels{ownerLabel}), outcome{without: none, with: both})
		s.see("labelled from their first moment", answers.labelled(ownerLabel), outcome{without: none, with: both})
		s.awaitOwner(tenant)

		s.say("kubectl delete tenant %s", tenant.GetName())
		s.delete(tenant)
		s.see("the Tenant", s.state(tenant), always(gone))
		s.seeLasting("its Namespace", s.state(ns), outcome{without: present, with: gone})
		s.see("quotas", all, outcome{without: both, with: none})
	},
}

func (s *stage) quotas(selector client.ListOption) probe {
	return func(ctx context.Context) (string, error) {
		var quotas corev1.ResourceQuotaList
		err := s.Cluster.Client.List(ctx, &quotas, selector)
		var names []string
		for _, quota := range quotas.Items {
			names = append(names, quota.Namespace+"/"+quota.Name)
		}
		return list(names...), err
	}
}

// firstAnswers keeps the quotas as the API server returned them on creation.
type firstAnswers struct {
	mu     sync.Mutex
	quotas []*corev1.ResourceQuota
}

func (a *firstAnswers) add(quota *corev1.ResourceQuota) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quotas = append(a.quotas, quota)
}

func (a *firstAnswers) where(test func(*corev1.ResourceQuota) bool) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	var names []string
	for _, quota := range a.quotas {
		if test(quota) {
			names = append(names, quota.Namespace+"/"+quota.Name)
		}
	}
	return list(names...)
}

func (a *firstAnswers) labelled(label string) probe {
	return func(context.Context) (string, error) {
		return a.where(func(quota *corev1.ResourceQuota) bool { return metav1.HasLabel(quota.ObjectMeta, label) }), nil
	}
}

func (s *stage) changedSince(a *firstAnswers) probe {
	return func(ctx context.Context) (string, error) {
		return a.where(func(first *corev1.ResourceQuota) bool {
			live, err := s.Cluster.Metadata(ctx, first)
			return err != nil || live.UID != first.UID || !maps.Equal(live.Labels, first.Labels) ||
				!maps.Equal(live.Annotations, first.Annotations) || !slices.Equal(live.Finalizers, first.Finalizers)
		}), nil
	}
}
