package graph

import (
	"cmp"
	"slices"

	"belay.dev/belay/policy/object"
)

// Strands lists what a dependent loses for good: at most one need for each finalizer, and one for its server.
// That is what the deletion takes if the dependent stays, and what may not outlast it if it goes too.
//
// An operator or a server that has several workloads is lost only if every one of them is.
// What a spec names is left out, since most clean-ups finish without it.
func (d *Deletion) Strands(dependent *object.Object) ([]Need, error) {
	needs, err := d.vitalNeeds(dependent)
	goes, failed := d.Named(dependent.Ref)
	err = cmp.Or(err, failed)
	lost := lostAmong(needs, func(need Need) bool {
		needed, failed := d.Named(need.On)
		err = cmp.Or(err, failed)
		return needed != nil && (goes == nil || !d.Outlasts(needed, goes))
	}, d.isTaken)
	return lost, err
}

func (d *Deletion) isTaken(ref object.Ref) bool { return d.taken[ref] != nil }

// lostAmong picks the needs of one dependent that leave it with no operator or no server.
// Early says that a needed object goes too soon, and taken that it goes at all.
func lostAmong(needs []Need, early func(Need) bool, taken func(object.Ref) bool) (lost []Need) {
	var finalizers []string
	byFinalizer := map[string][]Need{}
	for _, need := range needs {
		if need.Role == RoleNamed {
			continue
		}
		if byFinalizer[need.Finalizer] == nil {
			finalizers = append(finalizers, need.Finalizer)
		}
		byFinalizer[need.Finalizer] = append(byFinalizer[need.Finalizer], need)
	}
	for _, finalizer := range finalizers {
		if need := lostByEveryWorkload(byFinalizer[finalizer], early, taken); need != nil {
			lost = append(lost, *need)
		}
	}
	return lost
}

// lostByEveryWorkload returns the first loss if every workload has one, and otherwise nil.
func lostByEveryWorkload(needs []Need, early func(Need) bool, taken func(object.Ref) bool) *Need {
	var workloads []*object.Object
	for _, need := range needs {
		// A need with no workload is that for a server's Service, which all its workloads share.
		if need.Workload == nil && early(need) {
			return &need
		}
		if need.Workload != nil && !slices.Contains(workloads, need.Workload) {
			workloads = append(workloads, need.Workload)
		}
	}
	var first *Need
	for _, workload := range workloads {
		own := slices.DeleteFunc(slices.Clone(needs), func(need Need) bool { return need.Workload != workload })
		loss := lostByWorkload(own, early, taken)
		if loss == nil {
			return nil
		}
		first = cmp.Or(first, loss)
	}
	return first
}

// lostByWorkload returns the need whose loss stops one workload, or nil. The first of its needs is the workload itself.
func lostByWorkload(needs []Need, early func(Need) bool, taken func(object.Ref) bool) *Need {
	stops := early(needs[0])
	// A workload that stays replaces its Pods. One that goes runs for as long as one of them does.
	pods := slices.DeleteFunc(slices.Clone(needs), func(need Need) bool { return need.Role != RolePod || need.On.Kind != object.KindPod })
	if taken(needs[0].On) && len(pods) > 0 {
		stops = !slices.ContainsFunc(pods, func(pod Need) bool { return !early(pod) })
	}
	if stops {
		return &needs[0]
	}
	for _, need := range needs {
		if need.Role == RoleSupport && early(need) {
			return &need
		}
	}
	return nil
}
