package why

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"k8s.io/client-go/kubernetes/scheme"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Nothing in Kubernetes ties a finalizer to a workload, so this file weighs evidence. It reads nothing.

// commonWords name many operators' programs, or none's.
var commonWords = []string{
	"api", "app", "apps", "cleanup", "cloud", "cluster", "com", "controller", "controllers", "core", "default", "dev", "finalizer", "finalizers",
	"go-http-client", "io", "k8s", "kube", "kubernetes", "main", "manager", "net", "operator", "org", "protection", "server", "system", "unknown",
}

// clues is what an object tells about the controller of one finalizer.
type clues struct {
	kind      kube.Kind
	namespace string
	manager   string
	words     []string
}

func cluesOf(o *kube.Object, finalizer string) clues {
	// What follows a domain says what the finalizer is for. Without a domain it says whose it is.
	if domain, _, _ := strings.Cut(finalizer, "/"); strings.Contains(domain, ".") {
		return newClues(o, FieldManager(o, finalizer), domain)
	}
	return newClues(o, FieldManager(o, finalizer), finalizer)
}

func newClues(o *kube.Object, manager, described string) clues {
	if custom(o.Kind) {
		described += " " + o.Kind.Group + " " + o.Kind.Kind
	}
	return clues{kind: o.Kind, namespace: o.Namespace, manager: manager, words: distinctiveWords(described)}
}

// custom tells a kind that some operator brought from one that many programs write.
func custom(kind kube.Kind) bool {
	return !scheme.Scheme.IsGroupRegistered(kind.Group) && kind.Group != policy.KindDefinition.Group && kind.Group != apiServiceKind.Group
}

func distinctiveWords(text string) []string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	words = slices.DeleteFunc(words, func(w string) bool { return len(w) < 3 || slices.Contains(commonWords, w) })
	slices.Sort(words)
	return slices.Compact(words)
}

// strength is the best kind of evidence against a suspect.
type strength int

const (
	unrelated strength = iota
	// resembles means that only names are alike.
	resembles
	// hasRole means that a role lets it change the kind by name.
	hasRole
	// setFinalizer means that the field manager of the finalizer is its name or its program.
	setFinalizer
)

// suspect may be the controller. Its workload is nil if only its account was found.
type suspect struct {
	ref      kube.Ref
	workload *workload
	account  account

	strength strength
	// likeness counts the ways in which its names are like the clues.
	likeness int
	evidence []string
	// ownNamespaceOnly says that its roles for the kind stop at its own namespace, which is not the object's.
	ownNamespaceOnly bool
	access           access
}

func (s suspect) String() string { return s.ref.String() }

func (s *suspect) add(at strength, format string, args ...any) {
	s.strength = max(s.strength, at)
	s.evidence = append(s.evidence, fmt.Sprintf(format, args...))
}

// weigh records the evidence against a suspect, given the roles that let it change the kind.
func (c clues) weigh(s *suspect, roles []boundRole) {
	programs, described := s.programs()
	manager := strings.ToLower(c.manager)
	distinctive := len(manager) >= 3 && !slices.Contains(commonWords, manager)
	switch {
	case distinctive && (manager == s.ref.Name || manager == s.account.name):
		s.add(setFinalizer, "field manager %q set the finalizer", c.manager)
	case distinctive && slices.Contains(programs, manager):
		s.add(setFinalizer, "it runs %q, which set the finalizer", c.manager)
	case distinctive && strings.Contains(s.ref.Name, manager):
		s.likeness++
		s.add(unrelated, "its name is like field manager %q, which set the finalizer", c.manager)
	case manager != "" && slices.Contains(programs, manager):
		s.likeness++
		s.add(unrelated, "it runs %q, which set the finalizer", c.manager)
	}
	if len(roles) > 0 && custom(c.kind) {
		s.add(hasRole, "its role names %s", c.kind.Resource())
	}
	if shared := c.sharedWords(described); len(shared) > 0 {
		// One likeness is chance: many programs are called "manager", and a database has its operator's words in its name.
		at := unrelated
		if s.likeness > 0 {
			at = resembles
		}
		s.likeness += len(shared)
		s.add(at, "%q is in its name or image", shared[0])
	}
	s.ownNamespaceOnly = len(roles) > 0 && c.namespace != "" && s.account.namespace != c.namespace &&
		!slices.ContainsFunc(roles, func(r boundRole) bool { return r.namespace != s.account.namespace })
}

func (c clues) sharedWords(described string) []string {
	return filter(distinctiveWords(described), func(w string) bool { return slices.Contains(c.words, w) })
}

// programs lists what the suspect's containers may call themselves, and gives its names as one text.
func (s suspect) programs() (programs []string, described string) {
	described = s.ref.Namespace + " " + s.ref.Name
	if s.workload == nil {
		return nil, described
	}
	for _, container := range s.workload.podSpec.Containers {
		image, _, _ := strings.Cut(path.Base(container.Image), ":")
		programs = append(programs, container.Name, strings.TrimSuffix(image, "@sha256"))
		if len(container.Command) > 0 {
			programs = append(programs, path.Base(container.Command[0]))
		}
		described += " " + image
	}
	return programs, described
}

// verdict is what the evidence says. With no controller and no candidates, the controller has gone.
type verdict struct {
	// controller is the one suspect that the evidence singles out, or nil. Only it may be offered rights.
	controller *suspect
	// candidates could each be the controller.
	candidates []suspect
	// others look like the controller, but have rights that were written for another job.
	others []suspect
}

// judge chooses among weighed suspects whose access to the object is known.
func (c clues) judge(suspects []suspect) verdict {
	var v verdict
	v.others, suspects = partition(suspects, func(s suspect) bool {
		// Another tenant's copy of the operator, or a program such as a dashboard that only reads the kind.
		return !s.access.writes && (s.ownNamespaceOnly || s.access.reads && s.strength < setFinalizer)
	})
	if len(suspects) == 0 {
		return v
	}
	ranks := func(a, b suspect) int {
		return cmp.Or(
			cmp.Compare(a.strength, b.strength),
			compareBool(a.access.writes, b.access.writes),
			compareBool(a.ref.Namespace == c.namespace, b.ref.Namespace == c.namespace),
			compareBool(a.workload != nil, b.workload != nil),
			cmp.Compare(a.likeness, b.likeness))
	}
	best := slices.MaxFunc(suspects, ranks)
	if best.access.writes {
		v.candidates = filter(suspects, func(s suspect) bool { return ranks(s, best) == 0 })
	} else {
		// The fix would widen its rights, so a likelier name is not enough to choose between two that run.
		v.candidates = filter(suspects, func(s suspect) bool { s.likeness = best.likeness; return ranks(s, best) == 0 })
	}
	convincing := best.access.writes || best.strength == setFinalizer || best.strength == hasRole && best.likeness > 0
	if len(v.candidates) == 1 && convincing {
		v.controller, v.candidates = &best, nil
	}
	return v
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
