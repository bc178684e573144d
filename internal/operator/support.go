package operator

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// Support lists what a workload needs in order to run and to act: its account, its bindings and roles,
// what its Pods mount or read, and its Services, Leases, NetworkPolicies and PriorityClass. A binding or a
// role is left out if others, which are not going, grant all the same rights. Going may be nil.
//
// The workload may be of any kind that has a Pod template. What a command's user may not read is left out.
func (f *Finder) Support(workload *object.Object, going func(*object.Object) bool) ([]*object.Object, error) {
	w, rights, err := f.withGrants(workload)
	if w == nil {
		return nil, err
	}
	named, err := f.named(w)
	if err != nil {
		return nil, err
	}
	related, err := f.related(w, object.KindService, object.KindNetworkPolicy, kindLease, object.KindClaim)
	if err != nil {
		return nil, err
	}
	roles := rights.needed(going, func(lost grant, others grantsIn) bool { return !others(lost.namespace()).cover(lost) })
	return sortedOnce(slices.Concat(named, related, roles)), nil
}

// withGrants reads a workload and its rights. The record is nil with an error, and for a workload that has gone.
func (f *Finder) withGrants(workload *object.Object) (*Record, grants, error) {
	w, err := f.source.Workload(f.ctx, workload)
	if w == nil {
		return nil, nil, unlessHidden(err)
	}
	rbac, err := f.source.RBAC(f.ctx)
	if unlessHidden(err) != nil {
		return nil, nil, err
	}
	return w, rbac.grantsOf(w.Template.Account.Username()), nil
}

func sortedOnce(objects []*object.Object) []*object.Object {
	slices.SortFunc(objects, func(a, b *object.Object) int { return strings.Compare(a.String(), b.String()) })
	return slices.CompactFunc(objects, func(a, b *object.Object) bool { return a.Ref == b.Ref })
}

// related lists the objects of some kinds that serve a workload without its Pods naming them.
func (f *Finder) related(w *Record, kinds ...schema.GroupKind) ([]*object.Object, error) {
	var found []*object.Object
	for _, kind := range kinds {
		if kind == object.KindClaim && len(w.Template.claimTemplates) == 0 {
			continue
		}
		records, err := f.source.List(f.ctx, kind, w.Namespace)
		if unlessHidden(err) != nil {
			return nil, err
		}
		for _, r := range filter(records, w.servedBy) {
			found = append(found, r.Object)
		}
	}
	return found, nil
}

func (r *Record) servedBy(other *Record) bool {
	switch other.Kind {
	case kindLease:
		return r.holds(other)
	case object.KindClaim:
		return r.claimsFromTemplate(other)
	}
	return other.selects(r.Template.Labels)
}

// named reads the objects that a workload's Pods name, and leaves out those that don't exist.
func (f *Finder) named(w *Record) ([]*object.Object, error) {
	refs := []object.Ref{w.Template.Account.Ref()}
	for _, m := range w.Template.mounts {
		refs = append(refs, object.Ref{Kind: *m.kind, Namespace: w.Namespace, Name: m.name})
	}
	if w.Template.priorityClass != "" {
		refs = append(refs, object.Ref{Kind: kindPriorityClass, Name: w.Template.priorityClass})
	}
	var found []*object.Object
	var unread error
	for _, ref := range refs {
		o, err := f.source.Find(f.ctx, ref)
		if unlessHidden(err) != nil {
			// The name is enough to recognise its delete.
			o, unread = &object.Object{Ref: ref}, err
		}
		if o != nil {
			found = append(found, o)
		}
	}
	return found, unread
}

// grantsIn gives the grants that are in force in a namespace, or with an empty name in all.
type grantsIn func(namespace string) grants

// needed lists the bindings and roles without which their holder would lose a grant that is missed, given the others that stay.
func (all grants) needed(going func(*object.Object) bool, missed func(lost grant, others grantsIn) bool) []*object.Object {
	// An operator may have a binding in each of many namespaces, and those can't stand in for one another.
	staying := map[string]grants{}
	through := map[*Record]grants{}
	for _, g := range all {
		goes := slices.ContainsFunc(g.objects(), func(r *Record) bool { return going != nil && going(r.Object) })
		if !goes {
			staying[g.namespace()] = append(staying[g.namespace()], g)
		}
		// What every user may do, such as discovery, is no part of one workload.
		if g.toEveryone() && g.binding.Labels["kubernetes.io/bootstrapping"] == "rbac-defaults" {
			continue
		}
		for _, r := range g.objects() {
			through[r] = append(through[r], g)
		}
	}
	var needed []*object.Object
	for r, lost := range through {
		others := func(namespace string) grants {
			inForce := staying[""]
			if namespace != "" {
				inForce = slices.Concat(inForce, staying[namespace])
			}
			return filter(inForce, func(other grant) bool { return !slices.Contains(other.objects(), r) })
		}
		if slices.ContainsFunc(lost, func(g grant) bool { return missed(g, others) }) {
			needed = append(needed, r.Object)
		}
	}
	return needed
}

// holds says whether one of the workload's Pods holds a Lease. Leader election
// uses the Pod's name as its identity, often followed by "_" or "-" and a random text.
func (r *Record) holds(lease *Record) bool {
	pod, _, _ := strings.Cut(lease.holder, "_")
	if r.Kind == object.KindPod {
		return pod == r.Name
	}
	rest, named := strings.CutPrefix(pod, r.Name+"-")
	if !named {
		return false
	}
	// The next part is an ordinal or generated, unless the Pod is that of a workload with a longer name.
	next, _, _ := strings.Cut(rest, "-")
	if r.Kind == object.KindStatefulSet {
		return isOrdinal(next)
	}
	return !strings.ContainsAny(next, "aeiou") && len(next) >= 5
}

// claimsFromTemplate says whether the StatefulSet made a claim for one of its Pods.
func (r *Record) claimsFromTemplate(claim *Record) bool {
	return slices.ContainsFunc(r.Template.claimTemplates, func(template string) bool {
		ordinal, named := strings.CutPrefix(claim.Name, template+"-"+r.Name+"-")
		return named && isOrdinal(ordinal)
	})
}

func isOrdinal(text string) bool {
	_, err := strconv.ParseUint(text, 10, 32)
	return err == nil
}

func unlessHidden(err error) error {
	if errors.Is(err, ErrHidden) {
		return nil
	}
	return err
}
