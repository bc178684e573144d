package operator

import "slices"

// This file has the finalizers whose remover Belay knows by name. A GitOps tool has several
// programs with the same rights on its kinds, and any of them, or a manifest, sets the finalizer.

// isProgram says that a suspect's name, or that of something that it runs, has the known program's in it.
func (c clues) isProgram(s Suspect) bool {
	matches := func(name string) bool { return containsWords(name, c.program) }
	return c.program != "" && (matches(s.name()) || s.runs(matches))
}

// isProgramFor is isProgram for a suspect that has a role for the kind in a namespace.
// Another installation's copy may change the objects there too, but only as it may change everything.
func (c clues) isProgramFor(namespace string, s Suspect) bool {
	return c.isProgram(s) && slices.ContainsFunc(s.roles, func(g grant) bool { return g.inForce(namespace) })
}

// programRuns says that one of the suspects is a workload that runs the known program for a namespace.
func (c clues) programRuns(namespace string, suspects []Suspect) bool {
	return slices.ContainsFunc(suspects, func(s Suspect) bool { return s.Workload != nil && c.isProgramFor(namespace, s) })
}

// hasAnotherJob says that a suspect is named as a controller, a UI or the like, but not as the known program.
func (c clues) hasAnotherJob(s Suspect) bool {
	if c.program == "" || c.isProgram(s) || s.outside() || s.strength == removedFinalizer {
		return false
	}
	return s.auxiliary() || endsIn(s.name(), controllerWords)
}

// mayBeBystander says that the remover is known by name, and that too little shows a suspect to be it.
func (c clues) mayBeBystander(namespace string, s Suspect) bool {
	if c.program == "" || s.outside() || s.strength == removedFinalizer {
		return false
	}
	setItItself := c.isProgram(s) && s.strength == setFinalizer
	return !setItItself && !c.isProgramFor(namespace, s)
}
