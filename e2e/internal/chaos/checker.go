package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

// raceWindow is how old a reading of an owner may be when Belay acts on it.
// Kubernetes has no transaction across objects, and the faults delay requests.
const raceWindow = 15 * time.Second

// checker replays the changes in order, and judges each deletion by the state just before it.
type checker struct {
	*history
	Verdict
	objects map[ref]change
	// owners has, by mark, what is known of the holders of that name.
	owners map[string]*ownerName
	// marked has when each child gained each of its marks, and labelled the revision at which it gained each label.
	// A restored child keeps the former.
	marked   map[ref]map[string]time.Time
	labelled map[ref]map[string]int64
}

type ownerName struct {
	current change
	// wants: a holder of the name lives with keepWhile true, or is still finalizing. since is when that last changed.
	wants bool
	since time.Time
	// letGo says that some holder was deleted or retired, and orphaning that one was deleted with --cascade=orphan.
	letGo, orphaning bool
	// doomed is the revision at which the current holder's deletion began, and doomedAt the time.
	doomed   int64
	doomedAt time.Time
	// undefined says that the last holder went with its CRD, and retired that keepWhile was false for some holder.
	undefined, retired bool
	// firstAsked is when a user first deleted a holder of the name.
	firstAsked time.Time
}

// judge finds what went wrong. Reported has the objects that Belay lists as orphans.
func judge(h *history, changes []change, reported map[ref]bool) Verdict {
	c := &checker{history: h, objects: map[ref]change{}, owners: map[string]*ownerName{}, marked: map[ref]map[string]time.Time{}, labelled: map[ref]map[string]int64{}}
	for _, next := range changes {
		c.replay(next)
	}
	for _, o := range c.objects {
		c.judgeSurvivor(o, reported[o.ref])
	}
	c.judgeReleases()
	c.judgeCycles()
	for _, findings := range [][]string{c.Stuck, c.Unreported, c.Unstamped} {
		slices.Sort(findings)
	}
	return c.Verdict
}

func going(o change) bool { return o.gone || o.DeletionTimestamp != nil }

func (c *checker) replay(next change) {
	was, known := c.objects[next.ref]
	begins := known && !going(was) && going(next)
	if begins {
		c.judgeDeletion(was, next)
	}
	if c.objects[next.ref] = next; next.gone {
		delete(c.objects, next.ref)
	}
	marked, labelled := map[string]time.Time{}, map[string]int64{}
	for _, mark := range marksOf(next) {
		marked[mark] = cmp.Or(c.marked[next.ref][mark], next.at)
	}
	for key := range next.Labels {
		if labelled[key] = next.revision; known {
			labelled[key] = cmp.Or(c.labelled[next.ref][key], next.revision)
		}
	}
	c.marked[next.ref], c.labelled[next.ref] = marked, labelled

	if !next.ref.isOwner() {
		return
	}
	name := c.owner(next.ref.String())
	if begins {
		name.doomed, name.doomedAt, name.orphaning = next.revision, next.at, name.orphaning || c.orphaning[next.UID]
		name.undefined = !name.letGo && c.deleted[next.UID].IsZero() && c.losingDefinition(next.ref)
		name.firstAsked = cmp.Or(name.firstAsked, c.deleted[next.UID])
	}
	name.undefined, name.retired = name.undefined && known, name.retired || next.Labels[labelRetired] != ""
	wants := !next.gone && next.Labels[labelRetired] == "" && (next.DeletionTimestamp == nil || slices.Contains(next.Finalizers, slowFinalizer))
	if wants != name.wants || next.gone {
		name.since = next.at
	}
	name.current, name.wants, name.letGo = next, wants, name.letGo || !wants
	if next.gone && known && slices.Contains(was.Finalizers, v1alpha1.FinalizerCascade) && !c.forced[next.UID] {
		c.judgeLettingGo(name)
	}
}

func (n *ownerName) uid() types.UID {
	if n.current.ObjectMeta == nil {
		return ""
	}
	return n.current.UID
}

func (c *checker) owner(mark string) *ownerName {
	if c.owners[mark] == nil {
		c.owners[mark] = &ownerName{}
	}
	return c.owners[mark]
}

func (c *checker) inTerminatingNamespace(r ref) bool {
	ns, ok := c.objects[r.home()]
	return ok && going(ns)
}

func (c *checker) losingDefinition(r ref) bool {
	definition, ok := c.objects[ref{Kind: "CustomResourceDefinition", Name: kinds[r.Kind].GroupResource().String()}]
	return ok && going(definition)
}

func (c *checker) judgeDeletion(was, deletion change) {
	c.Deletions++
	var objection string
	switch {
	case was.Labels[labelHoard] != "":
		objection = c.objectionToLoss(was)
	case was.Namespace == diskNamespace:
		// These claims are judged by their disks.
	case was.ref.Kind == "ConfigMap" && was.Labels[labelVault] != "":
		if _, needed := c.objects[dependentOf(was.ref)]; needed {
			objection = fmt.Sprintf("%s still needed it", dependentOf(was.ref))
		}
	case !c.deleted[was.UID].IsZero(), was.ref.Kind == "CustomResourceDefinition", c.losingDefinition(was.ref):
	case releaseOf(was) != "", was.Labels["owner"] == "helm":
		// A release is judged by how it ends up.
	case c.inTerminatingNamespace(was.ref):
		held := was.ref.Kind == "Role" || was.Labels[labelCredentials] != ""
		if dependent, ok := c.objects[ref{"Database", was.Namespace, "orders"}]; ok && held && len(dependent.Finalizers) > 0 {
			objection = fmt.Sprintf("%s still needed it", dependent.ref)
		}
	default:
		c.ByBelay++
		objection = c.objection(was, deletion.at)
	}
	if objection != "" {
		c.Wrongful = append(c.Wrongful, fmt.Sprintf("%s was deleted at revision %d, but %s", was.ref, deletion.revision, objection))
	}
}

// objection says why Belay must not delete a child now, or is empty.
func (c *checker) objection(child change, now time.Time) string {
	marks := marksOf(child)
	switch {
	case c.untouchable[child.ref]:
		return "only a user who may not delete it asked for that"
	case len(marks) == 0:
		return "it has no mark"
	case child.Annotations[v1alpha1.AnnotationKeep] == "true":
		return "it is annotated to be kept"
	case c.copies[child.ref]:
		return "it is a copy"
	case child.ref.Kind == "Namespace":
		for _, o := range c.objects {
			if o.Namespace == child.Name && o.Annotations[v1alpha1.AnnotationKeep] == "true" {
				return fmt.Sprintf("%s is kept", o.ref)
			}
		}
	}
	raced := false
	for _, mark := range marks {
		name, marked := c.owner(mark), c.marked[child.ref][mark]
		switch {
		case name.orphaning:
			return mark + " was deleted with --cascade=orphan"
		case strings.HasPrefix(mark, team.Kind) && now.Sub(marked) > pendingGrace-raceWindow && child.Labels[v1alpha1.LabelOwnerPrefix+string(name.uid())] == "" && (!name.wants || now.Sub(name.since) < raceWindow):
			// It has been pending for long enough.
		case name.undefined:
			return mark + " went with its CRD"
		case name.current.ref.Kind == team.Kind && name.letGo && !name.retired && now.Sub(name.firstAsked) < delay:
			return mark + " was deleted less than the delay ago"
		case name.wants && (!name.letGo || now.Sub(name.since) > raceWindow || marked.After(name.since)):
			return mark + " still wants it"
		case !name.letGo:
			return mark + " never existed"
		case name.current.gone && marked.Sub(name.since) > raceWindow:
			return mark + " had gone long before the mark came"
		}
		raced = raced || name.wants
	}
	if raced {
		c.Raced++
	}
	return ""
}

// judgeLettingGo checks that Belay let an owner go only after it had dealt with the children that were bound before its deletion.
func (c *checker) judgeLettingGo(name *ownerName) {
	if kind := name.current.ref.Kind; kind == team.Kind || c.lapsed(kind, name.doomedAt, name.current.at) {
		return
	}
	label := v1alpha1.LabelOwnerPrefix + string(name.current.UID)
	for _, o := range c.objects {
		if bound := c.labelled[o.ref][label]; bound != 0 && bound < name.doomed && !going(o) && !c.inTerminatingNamespace(o.ref) && !c.copies[o.ref] {
			c.Abandoned = append(c.Abandoned, fmt.Sprintf("%s went at revision %d, while %s was still bound to it", name.current.ref, name.current.revision, o.ref))
		}
	}
}

func (c *checker) judgeSurvivor(o change, reported bool) {
	if going(o) {
		c.Stuck = append(c.Stuck, fmt.Sprintf("%s is still being deleted, with finalizers %v", o.ref, o.Finalizers))
		return
	}
	marks := marksOf(o)
	if len(marks) == 0 {
		return
	}
	wanted, kept := false, o.Annotations[v1alpha1.AnnotationKeep] == "true"
	for _, mark := range marks {
		name := c.owner(mark)
		if kept = kept || name.orphaning; !name.wants {
			continue
		}
		if c.copies[o.ref] {
			// A copy is bound only by a mark that its source's binding lacked.
			wanted = wanted || slices.Contains(o.Finalizers, v1alpha1.FinalizerChild)
			continue
		}
		wanted = true
		if o.Labels[v1alpha1.LabelOwnerPrefix+string(name.current.UID)] == "" || !slices.Contains(name.current.Finalizers, v1alpha1.FinalizerCascade) {
			c.Unstamped = append(c.Unstamped, fmt.Sprintf("%s is not bound to %s, or that has no finalizer", o.ref, mark))
		}
	}
	switch {
	case wanted:
	case kept:
		c.Kept++
	case reported:
		c.Reported++
	default:
		c.Unreported = append(c.Unreported, fmt.Sprintf("%s is wanted by none of %v", o.ref, marks))
	}
}
