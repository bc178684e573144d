package operator

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Indispensable is the part of a workload's support whose delete may be refused, for the sake of those cohorts. Unless
// fresh is set, it may rest on reads that are a minute old. It leaves out what an upgrade or a change of roles removes:
//
//   - a role or a binding that lets it finalize the cohorts, if another that stays does too;
//   - its other roles and its Services, just after the workload itself was changed, unless it is known not to finalize without them;
//   - its Leases and NetworkPolicies, which it can make again or do without.
func (m *Moment) Indispensable(workload *object.Object, cohorts []graph.Finalized, going func(*object.Object) bool, fresh bool, now time.Time) ([]*object.Object, error) {
	f := m.recalled
	if fresh {
		f = m.Finder
	}
	return f.indispensable(workload, cohorts, going, now)
}

func (f *Finder) indispensable(workload *object.Object, cohorts []graph.Finalized, going func(*object.Object) bool, now time.Time) ([]*object.Object, error) {
	w, rights, err := f.withGrants(workload)
	if w == nil {
		return nil, err
	}
	kept, unread := f.named(w)
	upgrading := graph.Workload{Changed: w.Template.changed}.Upgrading(now)
	related := []schema.GroupKind{object.KindClaim}
	if !upgrading {
		related = append(related, object.KindService)
	}
	more, unlisted := f.related(w, related...)

	if w.Template.electsLeader {
		kept = append(kept, rights.lastOf(going, func(g grant) bool { return g.renewsLeases() && g.inForce(w.Namespace) })...)
	}
	if slices.ContainsFunc(cohorts, func(cohort graph.Finalized) bool { return graph.MayPrune(cohort.Object()) }) {
		// A right in just one other namespace can stand in for a wider one, but serves only what is managed there.
		kept = append(kept, filter(rights.lastOf(going, grant.prunes), func(o *object.Object) bool { return o.Namespace == "" || o.Namespace == w.Namespace })...)
	}

	work := f.workOf(cohorts)
	// Access that is granted inside another namespace serves only the objects there.
	rights = filter(rights, func(g grant) bool {
		return g.namespace() == "" || g.namespace() == w.Namespace || work[g.namespace()] != nil
	})
	return sortedOnce(slices.Concat(kept, more, rights.needed(going, func(lost grant, others grantsIn) bool {
		if work.doneBy(lost) {
			return work.lostWith(lost, others)
		}
		return !upgrading && !others(lost.namespace()).cover(lost)
	}))), cmp.Or(unread, unlisted)
}

// lastOf lists the bindings and roles without which no grant that passes a test would stay.
func (all grants) lastOf(going func(*object.Object) bool, test func(grant) bool) []*object.Object {
	passing := filter(all, test)
	return passing.needed(going, func(_ grant, others grantsIn) bool {
		return !slices.ContainsFunc(passing, func(g grant) bool { return len(others(g.namespace())) > 0 })
	})
}

// prunes says that a grant lets a GitOps controller delete what it manages, by itself or as
// another account. Deployments stand for all of that: its roles for its own kinds don't have them.
func (g grant) prunes() bool {
	return g.allowsOnSome("delete", object.Resource(nil, object.KindDeployment)) || g.allowsOnSome("impersonate", object.Resource(nil, object.KindServiceAccount))
}

// renewsLeases says that a grant lets its holder stay the leader. One that loses that right exits, and does nothing more.
func (g grant) renewsLeases() bool { return g.allowsOnSome("update", object.Resource(nil, kindLease)) }

// work has, by namespace, the resources whose objects an operator finalizes.
type work map[string][]schema.GroupResource

func (f *Finder) workOf(cohorts []graph.Finalized) work {
	all := work{}
	for _, cohort := range cohorts {
		if resource := f.source.Resource(cohort.Kind); !slices.Contains(all[cohort.Namespace], resource) {
			all[cohort.Namespace] = append(all[cohort.Namespace], resource)
		}
	}
	return all
}

// inReach says whether a test holds for some resource in some namespace that a grant reaches.
func (all work) inReach(g grant, test func(Request) bool) bool {
	reached := all
	if g.namespace() != "" {
		reached = work{g.namespace(): all[g.namespace()]}
	}
	for namespace, resources := range reached {
		for _, resource := range resources {
			if test(Request{Resource: resource, Namespace: namespace}) {
				return true
			}
		}
	}
	return false
}

func (all work) doneBy(g grant) bool {
	return all.inReach(g, func(r Request) bool { return grants{g}.allowAny(r, "update", "patch") })
}

// lostWith says whether the others lack one of a grant's ways to see or to change the objects.
func (all work) lostWith(lost grant, others grantsIn) bool {
	return all.inReach(lost, func(r Request) bool {
		return slices.ContainsFunc([][]string{{"update", "patch"}, {"list"}, {"watch"}}, func(verbs []string) bool {
			return grants{lost}.allowAny(r, verbs...) && !others(r.Namespace).allowAny(r, verbs...)
		})
	})
}

func (all grants) allowAny(request Request, verbs ...string) bool {
	return slices.ContainsFunc(verbs, func(verb string) bool {
		request.Verb = verb
		return all.allow(request)
	})
}

// Describe gives the state of the workload behind some cohorts. It is zero for one that has gone.
func (f *Finder) Describe(workload *object.Object, cohorts []graph.Finalized) (graph.Workload, error) {
	w, rights, err := f.withGrants(workload)
	if w == nil {
		return graph.Workload{}, err
	}
	work := f.workOf(cohorts)
	return graph.Workload{
		Username: w.Template.Account.Username(), Ready: w.Template.Ready > 0, Wanted: w.Template.Wanted > 0, Changed: w.Template.changed,
		ClusterWide: slices.ContainsFunc(rights, func(g grant) bool { return g.namespace() == "" && !g.toEveryone() && work.doneBy(g) }),
	}, nil
}

// Controls says whether a user is an account with the rights that are written for the controller of a custom kind.
func (f *Finder) Controls(username string, kind schema.GroupKind) (bool, error) {
	if _, isAccount := AccountOf(username); !isAccount || !Custom(kind) {
		return false, nil
	}
	rbac, err := f.source.RBAC(f.ctx)
	if unlessHidden(err) != nil {
		return false, err
	}
	rights := rbac.grantsOf(username)
	return !rights.ofBelay() && len(rights.naming(f.source.Resource(kind), "update", "patch")) > 0, nil
}
