package operator

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Answer is what the evidence says about the operator behind one object's finalizer.
type Answer struct {
	Attribution graph.Attribution
	// Suspects has the likeliest first. Under Gone it may have an account that nothing runs as.
	Suspects []Suspect
	// Likely says that the first suspect is the best guess, also where that is too little to refuse a delete:
	// an operator that has lost its rights is only a candidate.
	Likely bool
	// Lookalikes resemble the operator, but have rights that were written for another job.
	Lookalikes []Lookalike
	// Hidden is not nil if a workload or a role could not be read, so that the operator may have been missed.
	Hidden error
}

// Lookalike is a suspect that has been ruled out.
type Lookalike struct {
	Suspect
	// Reason completes "it looks similar but".
	Reason string
}

// judge chooses among weighed suspects whose rights on an object in that namespace are known.
func (c clues) judge(namespace string, weighed []Suspect) Answer {
	answer := Answer{Attribution: graph.Gone}
	var suspects []Suspect
	programRuns := c.programRuns(namespace, weighed)
	for _, s := range weighed {
		if reason := c.ruledOut(namespace, s, programRuns); reason != "" {
			answer.Lookalikes = append(answer.Lookalikes, Lookalike{s, reason})
		} else {
			suspects = append(suspects, s)
		}
	}
	if len(suspects) == 0 {
		return answer
	}
	slices.SortStableFunc(suspects, func(a, b Suspect) int { return -compareSuspects(namespace, a, b) })
	// Anyone can give a workload the name of a field manager, so one without rights never displaces one on which all else agrees.
	convinces := func(s Suspect) bool { return s.Workload != nil && c.agreeOn(s) }
	if !suspects[0].writes && slices.ContainsFunc(suspects, convinces) {
		suspects = filter(suspects, func(s Suspect) bool { return s.writes })
	}
	best := suspects[0]
	// Peers do the same work as the best. Rivals may do it in its place.
	var peers, rivals []Suspect
	for _, s := range suspects[1:] {
		switch {
		case isPeer(s, best):
			peers = append(peers, s)
		case c.isRival(namespace, s, best):
			rivals = append(rivals, s)
		}
	}
	answer.Suspects = slices.Concat([]Suspect{best}, peers, rivals)
	convincing := best.writes || best.strength >= setFinalizer || (best.strength == hasRole && best.likeness > 0)
	inDoubt := c.mayOnlyHandOn(best) || c.mayBeBystander(namespace, best)
	answer.Likely = convincing && !inDoubt && len(rivals) == 0

	switch {
	case !slices.ContainsFunc(answer.Suspects, func(s Suspect) bool { return !s.outside() }):
		answer.Attribution = graph.Outside
	case answer.Likely && best.Workload == nil:
		answer.Attribution = graph.Gone
	case answer.Likely && c.agreeOn(best) && best.seen:
		answer.Attribution = graph.Observed
	case answer.Likely && c.agreeOn(best) && c.entitled(namespace, best, suspects):
		answer.Attribution = graph.SingledOut
	default:
		answer.Attribution = graph.Candidates
	}
	return answer
}

// outside says that the suspect acts from outside the cluster. The control plane's
// controllers use accounts in kube-system, which no Pod runs as. An add-on's account there has lost its workload.
func (s Suspect) outside() bool {
	ofControlPlane := s.Account.Namespace == metav1.NamespaceSystem && !slices.ContainsFunc(s.roles, grant.ofAddOn)
	return s.Workload == nil && s.writes && (s.User != "" || ofControlPlane)
}

// ruledOut says why a suspect is not the operator, or is empty.
func (c clues) ruledOut(namespace string, s Suspect, programRuns bool) string {
	confined := len(s.roles) > 0 && !slices.ContainsFunc(s.roles, func(g grant) bool { return g.namespace() != s.Account.Namespace })
	anotherTenants := confined && namespace != "" && s.Account.Namespace != namespace
	switch {
	case !s.writes && anotherTenants:
		return "may change " + c.resource.String() + " only in its own namespace"
	case !s.writes && s.reads && s.strength < setFinalizer:
		return "may only read " + c.resource.String()
	case !s.writes && len(s.roles) == 0 && c.isCompanion(s):
		return "is installed beside " + c.manager + " for another job, and has no role for " + c.resource.String()
	case c.onlyHandsOn(s):
		return "has its rights only to hand them on to " + c.manager
	case c.handedOn(namespace, s):
		return "has its rights only to hand them on to a controller in namespace " + namespace
	case c.hasAnotherJob(s), programRuns && !c.isProgramFor(namespace, s):
		return "is not the " + c.program + " that removes this finalizer"
	}
	return ""
}

func compareSuspects(namespace string, a, b Suspect) int {
	return cmp.Or(compareStanding(namespace, a, b), cmp.Compare(a.likeness, b.likeness))
}

// compareStanding compares everything but how alike the names are.
func compareStanding(namespace string, a, b Suspect) int {
	return cmp.Or(
		cmp.Compare(a.strength, b.strength),
		compareBool(a.writes, b.writes),
		compareBool(a.seen, b.seen),
		compareBool(a.Workload != nil || a.outside(), b.Workload != nil || b.outside()),
		compareBool(!a.auxiliary(), !b.auxiliary()),
		compareBool(a.Account.Namespace == namespace, b.Account.Namespace == namespace))
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// isPeer recognises a second copy of the best suspect, such as its next version under another name.
func isPeer(s, best Suspect) bool {
	return s.writes && best.writes && !s.auxiliary() && !best.auxiliary() && s.twinOf(best)
}

// isRival says whether the evidence leaves room for a suspect that ranks no higher than the best.
func (c clues) isRival(namespace string, s, best Suspect) bool {
	if !best.writes {
		// The fix would widen its rights, so a likelier name is not enough to choose between two that run.
		return compareStanding(namespace, s, best) == 0
	}
	if !s.writes {
		return false
	}
	if s.Workload == nil && !s.outside() {
		// An operator may have handed its rights on to an account beside the object, whose Pods are down just now.
		return best.strength < setFinalizer && best.rights.bindRoles() && s.Account.Namespace == namespace && len(s.roles) > 0
	}
	if compareSuspects(namespace, s, best) == 0 {
		return true
	}
	if s.auxiliary() {
		return false
	}
	if best.strength == removedFinalizer {
		// What was seen in one namespace says little about another that has its own copy of the program.
		hasOwn := s.strength >= setFinalizer && s.Account.Namespace == namespace && best.Account.Namespace != namespace
		return s.strength == removedFinalizer || hasOwn
	}
	if leftOver := best.Workload == nil && !best.outside(); leftOver || best.strength < setFinalizer {
		// With no field manager that points to something running, only a suspect whose names are no match can be set aside.
		return s.likeness >= best.likeness || s.sharesWords || s.likeManager
	}
	// One program may set a finalizer for another to remove.
	betterNamed := c.namedForKind(s) && !c.namedForKind(best)
	sameManager := s.strength == setFinalizer || (s.likeManager && distinctive(c.manager))
	return best.auxiliary() || betterNamed || s.seen || (sameManager && !best.seen)
}

// agreeOn says whether rights, field manager and names all point to a workload, so that its delete may be refused.
func (c clues) agreeOn(s Suspect) bool {
	if !s.writes || s.auxiliary() || len(c.otherController(s)) > 0 {
		return false
	}
	switch {
	case s.seen:
		return true
	case len(s.roles) == 0:
		// Whoever may change everything may also have applied a manifest that has the finalizer.
		return s.strength == setFinalizer && s.sharesWords
	case s.strength == setFinalizer:
		return true
	case Custom(c.kind):
		return s.sharesWords || (c.kindsOwn && c.hasControllerRole(s))
	}
	return s.sharesWords && s.likeManager
}

// entitled says whether something ties a suspect to an object that the object's author can't have made up. A tenant
// chooses finalizers and field managers freely, and could otherwise have any workload with wide rights protected.
func (c clues) entitled(namespace string, s Suspect, suspects []Suspect) bool {
	if namespace == "" || s.Account.Namespace == namespace || c.hasControllerRole(s) {
		return true
	}
	if !Custom(c.kind) {
		return false
	}
	alsoHasRole := func(other Suspect) bool {
		return other.Workload != nil && other.writes && len(other.roles) > 0 && other.Account != s.Account && !other.auxiliary() && !isPeer(other, s)
	}
	aloneWithRole := len(s.roles) > 0 && !slices.ContainsFunc(suspects, alsoHasRole)
	return aloneWithRole || len(sharedWords(s.words(), distinctiveWords(c.kind.Group+" "+c.kind.Kind))) > 0 || c.namedForKind(s)
}

// Operator gives the answer in the graph's terms.
func (a Answer) Operator() graph.Operator {
	operator := graph.Operator{Attribution: a.Attribution}
	for _, s := range a.Suspects {
		if s.Workload != nil {
			operator.Workloads = append(operator.Workloads, s.Workload.Object)
		}
	}
	return operator
}

// requestOn is a request for the object. One for a Namespace is authorized as one inside it.
func (c clues) requestOn(o *object.Object, verb string) Request {
	request := Request{Verb: verb, Resource: c.resource, Namespace: o.Namespace, Name: o.Name}
	if o.Kind == object.KindNamespace {
		request.Namespace = o.Name
	}
	return request
}
