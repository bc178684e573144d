package operator

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Suspect may be the operator: a workload, an account that nothing is seen to run as, or a User.
type Suspect struct {
	// Workload is nil unless one was found.
	Workload *Record
	// Account is zero for a User.
	Account Account
	User    string
	// Evidence says what speaks for it, in phrases.
	Evidence []string

	rights grants
	// roles are its grants that name the kind, and let it change objects.
	roles    grants
	strength strength
	// likeness counts the ways in which its names are like the clues.
	likeness int
	// sharesWords says that its names have a word of the finalizer or, for the kind's own finalizer, of the kind.
	sharesWords bool
	// likeManager says that the finalizer's field manager is, or may be, one of its names.
	likeManager bool
	// seen says that admission saw it add or remove the finalizer.
	seen bool
	// reads and writes are its rights on the object in question.
	reads, writes bool
}

// strength is the best kind of evidence for a suspect.
type strength int

const (
	unrelated strength = iota
	// resembles means that only names are alike.
	resembles
	// hasRole means that a role lets it change the kind by name.
	hasRole
	// setFinalizer means that the field manager of the finalizer is its name or its program, or that it was seen to add it.
	setFinalizer
	// removedFinalizer means that it was seen to remove the finalizer from an object that was being deleted.
	removedFinalizer
)

// Ref names the workload, or else the account or the User.
func (s Suspect) Ref() object.Ref {
	switch {
	case s.Workload != nil:
		return s.Workload.Ref
	case s.User != "":
		return object.Ref{Kind: schema.GroupKind{Kind: "User"}, Name: s.User}
	}
	return s.Account.Ref()
}

func (s Suspect) String() string {
	ref := s.Ref()
	ref.Kind.Group = ""
	return ref.String()
}

func (s Suspect) username() string {
	if s.User != "" {
		return s.User
	}
	return s.Account.Username()
}

func (s *Suspect) add(at strength, format string, args ...any) {
	s.strength = max(s.strength, at)
	s.Evidence = append(slices.Clip(s.Evidence), fmt.Sprintf(format, args...))
}

// name is the suspect's own, which for a Pod is that of the workload that made it.
func (s Suspect) name() string {
	if s.Workload != nil && s.Workload.Kind == object.KindPod {
		if owner := WorkloadOf(s.Workload.Object); owner.Name != "" {
			return owner.Name
		}
	}
	return strings.ReplaceAll(s.Ref().Name, ":", "-")
}

// runs says whether one of the suspect's containers may call itself by a name that matches.
func (s Suspect) runs(matches func(name string) bool) bool {
	return s.Workload != nil && slices.ContainsFunc(s.Workload.Template.programs, func(p program) bool {
		return matches(p.container) || matches(p.image) || matches(p.command)
	})
}

// words are those in the suspect's name, containers and images. For a User, its roles' names stand in for those.
func (s Suspect) words() []string {
	names := []string{s.name()}
	if s.Workload != nil {
		for _, p := range s.Workload.Template.programs {
			names = append(names, p.container, p.image, p.command)
		}
	}
	if s.User != "" {
		for _, g := range s.roles {
			names = append(names, g.roles[0].Name)
		}
	}
	return distinctiveWords(strings.Join(names, " "))
}

// auxiliary says that its name is that of a UI, a webhook or the like.
func (s Suspect) auxiliary() bool { return endsIn(s.name(), auxiliaryWords) }

// twinOf says that two workloads run the same programs, as an operator's old and new Deployment do.
func (s Suspect) twinOf(other Suspect) bool {
	return s.Workload != nil && other.Workload != nil && slices.Equal(s.Workload.Template.programs, other.Workload.Template.programs)
}

// clues is what a finalizer tells about its operator, on any object of a kind.
type clues struct {
	kind     schema.GroupKind
	resource schema.GroupResource
	// manager is empty if it says nothing, as kubectl's doesn't.
	manager string
	// program is the name of the one that removes the finalizer, where Belay knows that.
	program string
	// words may be in the names of the operator.
	words []string
	// kindsOwn says that the finalizer comes from whoever brought the kind, and not from a third party.
	kindsOwn bool
	// observed is what admission has seen of this finalizer on this kind.
	observed Observations
}

func newClues(kind schema.GroupKind, resource schema.GroupResource, finalizer, manager string) clues {
	c := clues{kind: kind, resource: resource, program: graph.GitOpsProgram(kind, finalizer)}
	if !isApplier(manager) {
		c.manager = strings.ToLower(manager)
	}
	// What follows a domain says what the finalizer is for. Without a domain it says whose it is.
	whose, _, _ := strings.Cut(finalizer, "/")
	hasDomain := strings.Contains(whose, ".")
	if !hasDomain {
		whose = finalizer
	}
	c.words = distinctiveWords(whose)
	if !Custom(kind) {
		// Many programs have "service" or "ingress" in their names.
		c.words = filter(c.words, func(word string) bool { return !hasWord(kindWords(kind.Kind), word) })
		return c
	}
	ofKind := distinctiveWords(kind.Group + " " + kind.Kind)
	c.kindsOwn = !hasDomain || len(c.words) == 0 || len(sharedWords(c.words, ofKind)) > 0
	if c.kindsOwn {
		c.words = distinctiveWords(whose + " " + kind.Group + " " + kind.Kind)
	}
	return c
}

// weigh records the evidence for a suspect whose rights are known.
func (c clues) weigh(s *Suspect) {
	s.roles = s.rights.naming(c.resource, "update", "patch")
	c.weighManager(s)
	if c.isProgram(*s) {
		s.add(resembles, "%s is the program that removes this finalizer", c.program)
	}
	observed := filter(c.observed, func(o Observation) bool { return o.of(*s) })
	if len(s.roles) == 0 && !s.likeManager && len(observed) == 0 {
		return
	}
	shared := sharedWords(s.words(), c.words)
	if len(shared) == 0 {
		shared = sharedWords(distinctiveWords(s.Account.Namespace), c.words)
	} else {
		s.sharesWords = true
	}
	// Many programs may change a built-in kind, so that counts only beside a likeness.
	if len(s.roles) > 0 && (Custom(c.kind) || s.sharesWords || c.fitsControlPlane(*s)) {
		s.add(hasRole, "its role names %s", c.resource)
	}
	if len(shared) > 0 {
		// One likeness is chance: many programs are called "manager", and a database has its operator's words in its name.
		at := unrelated
		if s.likeManager {
			at = resembles
		}
		s.likeness += len(shared)
		s.add(at, "%q is in its name or image", shared[0])
	}
	s.weighObservations(observed)
}

// weighObservations counts what was seen of a suspect that has some tie to the finalizer. Without one it may be
// a tool that may change everything, and adds or removes whichever finalizer it is told to.
func (s *Suspect) weighObservations(observed Observations) {
	added := slices.ContainsFunc(observed, func(o Observation) bool { return !o.Removed })
	removed := slices.ContainsFunc(observed, func(o Observation) bool { return o.Removed })
	tied := len(s.roles) > 0 || s.sharesWords || (added && removed)
	others := s.Evidence
	s.Evidence = nil
	switch {
	case removed && tied && !s.auxiliary():
		s.add(removedFinalizer, "it was seen to remove the finalizer")
	case added && tied:
		s.add(setFinalizer, "it was seen to add the finalizer")
	case added:
		s.add(resembles, "it was seen to add the finalizer")
	}
	s.seen = tied && len(s.Evidence) > 0
	s.Evidence = append(s.Evidence, others...)
}

func (c clues) weighManager(s *Suspect) {
	if c.manager == "" {
		return
	}
	name, telling := s.name(), distinctive(c.manager)
	switch {
	case telling && c.managerIs(name):
		s.add(setFinalizer, "field manager %q set the finalizer", c.manager)
	case telling && s.runs(c.managerIs):
		s.add(setFinalizer, "it runs %q, which set the finalizer", c.manager)
	case telling && c.manager == s.Account.Name:
		s.add(setFinalizer, "field manager %q set the finalizer", c.manager)
	case s.runs(c.managerIs):
		s.add(unrelated, "it runs %q, which set the finalizer", c.manager)
	case containsWords(name, c.manager):
		s.add(unrelated, "its name is like field manager %q, which set the finalizer", c.manager)
	default:
		return
	}
	s.likeManager = true
	s.likeness++
	if c.manager == name {
		s.likeness++
	}
}

// managerIs allows for a project's prefix: Flux's kustomize-controller sets finalizers as gotk-kustomize-controller.
func (c clues) managerIs(name string) bool {
	if c.manager == name {
		return true
	}
	return strings.HasSuffix(c.manager, "-"+name) && strings.Contains(name, "-") && len(distinctiveWords(name)) > 0
}

// isCompanion says that a workload has the field manager's name followed by that of another job, as
// acme-cert-controller has, which runs "acme certcontroller". One image often has all of a project's programs.
func (c clues) isCompanion(s Suspect) bool {
	_, rest, follows := strings.Cut(s.name(), c.manager+"-")
	if !follows || !distinctive(c.manager) || s.Workload == nil {
		return false
	}
	return slices.ContainsFunc(distinctiveWords(rest), func(job string) bool {
		runsJob := slices.ContainsFunc(s.Workload.Template.programs, func(p program) bool { return strings.HasPrefix(p.subcommand, job) })
		return !hasWord(c.words, job) && (s.auxiliary() || runsJob)
	})
}

// fitsControlPlane says that a User is named as a cloud's controllers are, and that no other program set the finalizer.
func (c clues) fitsControlPlane(s Suspect) bool {
	isProgram := strings.Contains(s.User, ":") || endsIn(s.User, controllerWords)
	return isProgram && (s.likeManager || !distinctive(c.manager))
}

// namedForKind says that the suspect has the kind's name in its own.
func (c clues) namedForKind(s Suspect) bool {
	return len(sharedWords(kindWords(c.kind.Kind), s.words())) > 0
}

// hasControllerRole says that the suspect has the rights that are written for the kind's own controller.
func (c clues) hasControllerRole(s Suspect) bool {
	return slices.ContainsFunc([]string{"status", "finalizers"}, func(name string) bool {
		return len(s.rights.naming(c.subresource(name), "update", "patch")) > 0
	})
}

func (c clues) subresource(name string) schema.GroupResource {
	return schema.GroupResource{Group: c.resource.Group, Resource: c.resource.Resource + "/" + name}
}

// otherController gives the words of the field manager that the suspect lacks, if the manager is some other controller.
func (c clues) otherController(s Suspect) []string {
	if s.seen || s.likeManager || c.isProgram(s) || !endsIn(c.manager, controllerWords) {
		return nil
	}
	words := s.words()
	return filter(distinctiveWords(c.manager), func(word string) bool { return !hasWord(words, word) })
}
