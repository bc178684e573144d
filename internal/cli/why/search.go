package why

import (
	"context"
	"slices"

	"belay.dev/belay/internal/kube"
)

// maxSuspects bounds the access reviews for one finalizer.
const maxSuspects = 20

// everyone lists the workloads, the loose Pods of one namespace, and the accounts that none of these runs as.
func (x *Examiner) everyone(ctx context.Context, namespace string) []suspect {
	all := x.workloadsIn(ctx, "")
	workloads := all.items
	if namespace != "" {
		if all.partial {
			// A tenant may read in their own namespace what they may not across the cluster.
			workloads = slices.Concat(filter(workloads, func(w workload) bool { return w.Namespace != namespace }), x.workloadsIn(ctx, namespace).items)
		}
		workloads = slices.Concat(workloads, x.loosePods(ctx, namespace))
	}
	var suspects []suspect
	used, g := map[account]bool{}, x.readGrants(ctx)
	for _, w := range workloads {
		suspects, used[w.account()] = append(suspects, suspect{ref: w.Ref, workload: &w, account: w.account()}), true
	}
	for _, a := range g.accounts {
		if !used[a] {
			suspects = append(suspects, suspect{ref: a.ref(), account: a})
		}
	}
	return suspects
}

// withPods replaces each bare account by a loose Pod that runs as it, if there is one.
// Looking only there spares a list of every Pod in the cluster.
func (x *Examiner) withPods(ctx context.Context, suspects []suspect) []suspect {
	for i, s := range suspects {
		if s.workload != nil {
			continue
		}
		if pods := filter(x.loosePods(ctx, s.account.namespace), func(w workload) bool { return w.account() == s.account }); len(pods) > 0 {
			suspects[i].ref, suspects[i].workload = pods[0].Ref, &pods[0]
		}
	}
	return suspects
}

// seesEveryone says that no workload or role is hidden, so that a controller that was not found is not there.
func (x *Examiner) seesEveryone(ctx context.Context) bool {
	err := x.readGrants(ctx).err
	if err != nil {
		x.cluster.Note("the cluster's roles and their bindings", err)
	}
	return err == nil && !x.workloadsIn(ctx, "").partial
}

// suspects lists those against whom there is any evidence, with their access to o.
func (x *Examiner) suspects(ctx context.Context, o *kube.Object, c clues) []suspect {
	g := x.readGrants(ctx)
	var suspects []suspect
	for _, s := range x.everyone(ctx, o.Namespace) {
		if c.weigh(&s, g.naming(s.account, o.Kind, "update", "patch")); s.strength > unrelated && !g.isBelay(s.account) {
			suspects = append(suspects, s)
		}
	}
	// With an operator in each of many tenants' namespaces, the object's own must be among those that are reviewed.
	near, far := partition(suspects, func(s suspect) bool { return s.ref.Namespace == o.Namespace })
	slices.SortStableFunc(far, func(a, b suspect) int {
		if a.ownNamespaceOnly != b.ownNamespaceOnly {
			return compareBool(a.ownNamespaceOnly, b.ownNamespaceOnly)
		}
		return int(b.strength - a.strength)
	})
	suspects = append(near, far...)
	suspects = x.withPods(ctx, suspects[:min(maxSuspects, len(suspects))])
	for i, s := range suspects {
		suspects[i].access = x.accessOf(ctx, s.account, o)
	}
	return suspects
}
