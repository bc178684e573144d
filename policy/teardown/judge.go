package teardown

import (
	"cmp"
	"maps"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

var (
	kindEndpoints     = schema.GroupKind{Kind: "Endpoints"}
	kindEndpointSlice = schema.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}
)

// Judge works out, from a survey of the namespace, what is held and what for.
//
// Each policy gives its own reasons to hold an object, and the object stays until none is left. So a
// second policy never cancels a first. Where the reasons would make objects wait for each other, the weakest give way.
func (t Teardown) Judge(survey Survey, now time.Time) Verdict {
	j := newJudgement(t, survey, now)
	for _, p := range t.Policies {
		wait := j.waitOf(p)
		j.holdListed(p, wait)
		if p.Spec.HoldNeeded {
			j.holdNeeded(p, wait)
		}
	}
	for _, p := range t.Protections {
		j.holdProtected(p)
	}
	j.stopPruners()
	j.holdNetworkPolicies()
	return j.verdict(j.breakCycles())
}

// judgement is one Verdict while it is worked out.
type judgement struct {
	Teardown
	survey Survey
	now    time.Time

	byRef map[object.Ref]*object.Object
	byUID map[types.UID]*object.Object
	// endpoints has the Endpoints and EndpointSlices of each Service, by its name.
	endpoints map[string][]*object.Object

	// general has the reasons that choose their objects by kind and labels, and reasons all those of each held object.
	general []*Reason
	reasons map[object.Ref][]*Reason
	// expired has the reasons whose time is up.
	expired []*Reason
}

func newJudgement(t Teardown, survey Survey, now time.Time) *judgement {
	survey.Objects = t.withoutAliases(survey.Objects)
	survey.Needs = cmp.Or(survey.Needs, &Needs{})
	j := &judgement{
		Teardown: t, survey: survey, now: now, reasons: map[object.Ref][]*Reason{},
		byRef: map[object.Ref]*object.Object{}, byUID: map[types.UID]*object.Object{}, endpoints: map[string][]*object.Object{},
	}
	for _, o := range survey.Objects {
		j.byRef[o.Ref], j.byUID[o.UID] = o, o
		switch o.Kind {
		case kindEndpoints:
			j.endpoints[o.Name] = append(j.endpoints[o.Name], o)
		case kindEndpointSlice:
			service := o.Labels[discoveryv1.LabelServiceName]
			j.endpoints[service] = append(j.endpoints[service], o)
		}
	}
	return j
}

// withoutAliases drops the second sighting of an object that may be held under another kind.
// An aggregated API may serve RoleBindings again, and under that kind a held one would be awaited for ever.
func (t Teardown) withoutAliases(objects []*object.Object) []*object.Object {
	original := func(o *object.Object) bool { return object.GrantsAccess(o.Kind) || t.listsKind(o.Kind) }
	originals := map[types.UID]bool{}
	for _, o := range objects {
		if o.UID != "" && original(o) {
			originals[o.UID] = true
		}
	}
	return filter(objects, func(o *object.Object) bool { return !originals[o.UID] || original(o) })
}

// waitOf finds a policy's dependents, and the kinds that may hide more.
func (j *judgement) waitOf(p *Policy) Wait {
	wait := Wait{Deadline: j.Namespace.Deleted.Add(p.timeout), Blind: filter(j.survey.Blind, p.mayHideDependents)}
	counted := map[types.UID]bool{}
	for _, o := range j.survey.Objects {
		// Access in a hold list goes only after the other dependents, so its own finalizers can't clear meanwhile.
		heldAccess := object.GrantsAccess(o.Kind) && j.Lists(o)
		finalizer := p.awaits(o)
		if finalizer != "" && !heldAccess && !counted[o.UID] && !j.survey.givenUp(o, j.now) {
			wait.Dependents = append(wait.Dependents, Dependent{Object: o, Finalizer: finalizer})
			counted[o.UID] = o.UID != ""
		}
	}
	return wait
}

func (p *Policy) mayHideDependents(blind BlindSpot) bool {
	wholeGroup := blind.Kind.Kind == ""
	return p.awaited == nil || slices.ContainsFunc(p.AwaitedKinds(), func(kind schema.GroupKind) bool {
		return kind == blind.Kind || (wholeGroup && kind.Group == blind.Kind.Group)
	})
}

// lasts says whether a reason still holds anything, and notes one whose time is up.
func (j *judgement) lasts(r *Reason) bool {
	if r.empty() {
		return false
	}
	if !j.now.Before(r.Deadline) {
		j.expired = append(j.expired, r)
		return false
	}
	return true
}

// holdAll holds every object that a reason covers.
func (j *judgement) holdAll(r *Reason) {
	if !j.lasts(r) {
		return
	}
	j.general = append(j.general, r)
	for _, o := range j.survey.Objects {
		if r.covers(o) && !o.Terminating() {
			j.reasons[o.Ref] = append(j.reasons[o.Ref], r)
		}
	}
}

// holdListed holds what a policy's hold list selects, until all of that policy's dependents have gone.
func (j *judgement) holdListed(p *Policy, wait Wait) {
	if len(p.hold) == 0 {
		return
	}
	others := explicit
	if p.awaited == nil && p.awaitsAnyFinalizer() {
		others = wildcard
	}
	keepsAccess := func(o *object.Object) bool { return object.GrantsAccess(o.Kind) && p.keeps(o) }
	keepsOther := func(o *object.Object) bool { return !object.GrantsAccess(o.Kind) && p.keeps(o) }
	j.holdAll(&Reason{Policy: p.Name, Wait: wait, strength: listedAccess, covers: keepsAccess, keepsAll: p.keepsAll})
	j.holdAll(&Reason{Policy: p.Name, Wait: wait, strength: others, covers: keepsOther})
}

// holdNeeded holds what each of a policy's dependents needs, until that dependent has gone.
func (j *judgement) holdNeeded(p *Policy, wait Wait) {
	needers := map[need][]Dependent{}
	for _, dependent := range wait.Dependents {
		held := map[need]bool{}
		for _, n := range j.survey.Needs.of[dependent.Object.Ref] {
			for _, o := range j.withWhatItRestsOn(j.byRef[n.on], dependent.Object) {
				held[need{o.Ref, n.strength}] = true
			}
		}
		for n := range held {
			needers[n] = append(needers[n], dependent)
		}
	}
	for _, n := range slices.SortedFunc(maps.Keys(needers), compareNeeds) {
		j.hold(n.on, &Reason{Policy: p.Name, Wait: Wait{Dependents: needers[n], Deadline: wait.Deadline}, strength: n.strength, covers: anyObject})
	}

	// Dependents that can't be seen, or whose operator Belay has no right to find, keep at least their access.
	unseen := Wait{Blind: wait.Blind, Deadline: wait.Deadline}
	switch err := j.survey.Needs.Err; {
	case err == nil || len(wait.Dependents) == 0:
	case apierrors.IsForbidden(err):
		unseen.Dependents = wait.Dependents
	default:
		j.holdAll(&Reason{Policy: p.Name, Wait: Wait{Unknown: err, Deadline: wait.Deadline}, covers: anyObject})
	}
	j.holdAll(&Reason{Policy: p.Name, Wait: unseen, strength: wildcard, covers: func(o *object.Object) bool { return object.GrantsAccess(o.Kind) }})
}

func compareNeeds(a, b need) int {
	return cmp.Or(cmp.Compare(a.on.String(), b.on.String()), cmp.Compare(a.strength, b.strength))
}

func anyObject(*object.Object) bool { return true }

func (j *judgement) hold(ref object.Ref, r *Reason) {
	if j.lasts(r) {
		j.reasons[ref] = append(j.reasons[ref], r)
	}
}

// withWhatItRestsOn lists a needed object, its native owners at any depth, and a Service's endpoints. The garbage collector
// would take it with an owner, and nothing makes endpoints again in a terminating namespace. The list stops at the
// dependent itself, which may be nil, and leaves out what is already going.
func (j *judgement) withWhatItRestsOn(needed, dependent *object.Object) (all []*object.Object) {
	for queue := []*object.Object{needed}; len(queue) > 0; queue = queue[1:] {
		o := queue[0]
		if o == nil || o == dependent || o.Terminating() || slices.Contains(all, o) {
			continue
		}
		all = append(all, o)
		for _, reference := range o.OwnerReferences {
			queue = append(queue, j.byUID[reference.UID])
		}
		if o.Kind == object.KindService {
			queue = append(queue, j.endpoints[o.Name]...)
		}
	}
	return all
}

// holdProtected holds what a ProtectionPolicy finds needed, until its dependents have gone, wherever those are.
func (j *judgement) holdProtected(p *protection.Policy) {
	deadline := j.Namespace.Deleted.Add(p.Timeout())
	reason := func(wait Wait, s strength) *Reason {
		wait.Deadline = deadline
		return &Reason{Policy: p.Name, Protection: true, Wait: wait, strength: s, covers: notOverridden}
	}
	for _, n := range j.survey.Protected[p.Name] {
		finalized, others := map[object.Ref][]Dependent{}, map[object.Ref][]Dependent{}
		for _, o := range filter(n.Dependents, func(o *object.Object) bool { return !j.survey.givenUp(o, j.now) }) {
			dependent := Dependent{Object: o, Finalizer: cmp.Or(o.FinalizersBy(object.ByOperator)...), Outside: o.Namespace != j.Namespace.Name}
			into := others
			if o.Finalized() {
				into = finalized
			}
			for _, ref := range j.heldWith(n.Object, o.UID) {
				into[ref] = append(into[ref], dependent)
			}
		}
		for _, ref := range j.heldWith(n.Object, "") {
			j.hold(ref, reason(Wait{Dependents: finalized[ref], Unknown: n.Blind}, explicit))
			j.hold(ref, reason(Wait{Dependents: others[ref]}, nothingStranded))
		}
	}
	for _, blind := range filter(j.survey.Blind, func(b BlindSpot) bool { return p.Covers(b.Kind) }) {
		r := reason(Wait{Blind: []BlindSpot{blind}}, explicit)
		r.covers = func(o *object.Object) bool { return o.Kind == blind.Kind && notOverridden(o) }
		j.holdAll(r)
	}
}

// heldWith names what is held for a protected object's dependent. An object of another namespace counts only towards cycles.
func (j *judgement) heldWith(protected *object.Object, dependent types.UID) (refs []object.Ref) {
	if protected.Namespace != j.Namespace.Name {
		return []object.Ref{protected.Ref}
	}
	for _, o := range j.withWhatItRestsOn(j.byRef[protected.Ref], j.byUID[dependent]) {
		refs = append(refs, o.Ref)
	}
	return refs
}

func notOverridden(o *object.Object) bool { return !protection.Lifted(o) }

// stopPruners takes every reason off the Pods that must not be kept running. While everything is held, none needs to stop yet.
func (j *judgement) stopPruners() {
	if holdsEverything(j.general) {
		return
	}
	for _, pod := range j.pods() {
		if j.survey.Needs.stopAll || j.survey.Needs.stop[pod.Ref] {
			j.reasons[pod.Ref] = nil
		}
	}
}

func (j *judgement) pods() []*object.Object {
	return filter(j.survey.Objects, func(o *object.Object) bool { return o.Kind == object.KindPod })
}

func (j *judgement) holdsPod() bool {
	return slices.ContainsFunc(j.pods(), func(pod *object.Object) bool { return len(j.reasons[pod.Ref]) > 0 })
}

// holdNetworkPolicies keeps the NetworkPolicies until every Pod has gone. The namespace controller does so by itself, unless it
// is refused a Pod: then it goes on to the other kinds. Such a pass may still be under way when the Pod is let go.
func (j *judgement) holdNetworkPolicies() {
	_, heldBefore := j.Namespace.Annotations[v1alpha1.AnnotationHeldBack]
	podsRefused := j.listsKind(object.KindPod) || j.holdsPod() || (heldBefore && j.MayHoldPods())
	if !podsRefused || !j.survey.mayHave(object.KindNetworkPolicy) {
		return
	}
	wait := Wait{Deadline: j.End(), Blind: filter(j.survey.Blind, func(b BlindSpot) bool { return b.Kind == object.KindPod })}
	for _, pod := range j.pods() {
		wait.Dependents = append(wait.Dependents, Dependent{Object: pod, Running: true})
	}
	j.holdAll(&Reason{Wait: wait, forPods: true, strength: nothingStranded, covers: func(o *object.Object) bool { return o.Kind == object.KindNetworkPolicy }})
}

// verdict adds the reasons up.
func (j *judgement) verdict(cycles []Cycle) Verdict {
	v := Verdict{ByPolicy: map[string]Wait{}, Cycles: cycles, general: j.general, reasons: j.reasons, TimedOut: len(j.expired) > 0}
	lasting := slices.Clone(j.general)
	for _, o := range j.survey.Objects {
		if reasons := j.reasons[o.Ref]; len(reasons) > 0 {
			v.Held = append(v.Held, Held{Object: o, Reasons: reasons})
			lasting = append(lasting, reasons...)
		}
	}
	// Held Pods are no cause of the wait. They become one once they have been let go.
	if j.holdsPod() {
		lasting = filter(lasting, func(r *Reason) bool { return !r.forPods })
	}
	v.Release = len(lasting) == 0
	if v.Release {
		v.Wait = sum(j.expired)
		return v
	}
	v.Wait = sum(lasting)
	for _, p := range j.Policies {
		mayHoldPods := p.Spec.HoldNeeded || slices.Contains(p.HeldKinds(), object.KindPod)
		own := filter(lasting, func(r *Reason) bool {
			if r.forPods {
				return mayHoldPods
			}
			return !r.Protection && r.Policy == p.Name
		})
		if len(own) > 0 {
			v.ByPolicy[p.Name] = sum(own)
		}
	}
	return v
}
