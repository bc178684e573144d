package ownership

import "fmt"

// keepReason says what keeps the child from going with the claims that end now; empty means nothing does.
func (e *evaluation) keepReason() string {
	switch {
	case e.child.Kept():
		return "it is annotated to be kept"
	case e.set.exempt(e.child):
		return "Belay never deletes the system's namespaces, or its own namespace and contents"
	case len(e.unreadable) > 0:
		return e.unreadable[0]
	}
	for _, cs := range e.states {
		if reason := e.keptBy(cs); reason != "" {
			return reason
		}
	}
	return ""
}

func (e *evaluation) keptBy(cs *claimState) string {
	switch {
	case !cs.marked() && cs.State != Kept:
		return ""
	case cs.doubt != nil:
		return cs.doubt.Error()
	case len(cs.policies) == 0:
		return fmt.Sprintf("it also names %s, which no policy covers", cs.mark)
	case !e.enforced(cs):
		return fmt.Sprintf("%s claims it under a policy in Audit mode", cs.mark)
	case cs.ending() || cs.State.over():
		return ""
	}
	return cs.keeps()
}

func (cs *claimState) keeps() string {
	switch cs.State {
	case Kept:
		return fmt.Sprintf("its owner %s was deleted with --cascade=orphan, or keepIf was true or failed", cs.Owner)
	case Copied:
		return "it is a copy of another object"
	case Pending:
		return fmt.Sprintf("its claim by %s is pending", cs.mark)
	case Orphaned:
		if cs.Final {
			return fmt.Sprintf("the deletion of its owner %s was not approved, or may have been an orphaning one", cs.Owner)
		}
		return fmt.Sprintf("its owner %s vanished unseen", cs.Owner)
	case Scheduled:
		return fmt.Sprintf("its owner %s is deleted, and the delay has not passed", cs.Owner)
	}
	return fmt.Sprintf("%s still claims it", cs.Owner)
}
