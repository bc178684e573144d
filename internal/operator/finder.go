package operator

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// maxReviews bounds the suspects whose rights are asked of the API server, for one object.
const maxReviews = 20

// Finder answers for one moment, such as one command or one admission review. It is not safe for concurrent use.
type Finder struct {
	ctx    context.Context
	source Source

	everyone *population
	weighed  map[weighing][]Suspect
}

var _ graph.Operators = (*Finder)(nil)

type weighing struct {
	kind               schema.GroupKind
	finalizer, manager string
}

// NewFinder reads nothing until it is asked. The context bounds all its reads.
func NewFinder(ctx context.Context, source Source) *Finder {
	return &Finder{ctx: ctx, source: source, weighed: map[weighing][]Suspect{}}
}

// Behind says who removes one of an object's finalizers.
func (f *Finder) Behind(o *object.Object, finalizer string) (graph.Operator, error) {
	manager, err := f.source.FieldManager(f.ctx, o, finalizer)
	if unlessHidden(err) != nil {
		return graph.Operator{}, err
	}
	return f.behind(o, finalizer, manager)
}

func (f *Finder) behind(o *object.Object, finalizer, manager string) (graph.Operator, error) {
	answer, err := f.Identify(o, finalizer, manager)
	if err != nil {
		return graph.Operator{}, err
	}
	if answer.Attribution == graph.Gone && answer.Hidden != nil {
		return graph.Operator{}, answer.Hidden
	}
	return answer.Operator(), nil
}

// Identify is Behind with the evidence, for a caller that knows the finalizer's field manager.
func (f *Finder) Identify(o *object.Object, finalizer, manager string) (Answer, error) {
	all, err := f.population()
	if err != nil {
		return Answer{}, err
	}
	c := newClues(o.Kind, f.source.Resource(o.Kind), finalizer, manager)
	c.observed = all.observed.about(o.Kind, finalizer)
	key := weighing{o.Kind, finalizer, c.manager}
	suspects, known := f.weighed[key]
	if !known {
		suspects, err = f.withPods(c.weighAll(all.suspects), c.weighAll)
		if err != nil {
			return Answer{}, err
		}
		f.weighed[key] = suspects
	}
	suspects = withWorkloads(suspects, c.weighAll(all.asSuspects(f.source.Nearby(f.ctx, o.Namespace))))
	answer := c.judge(o.Namespace, f.withRights(c, o, suspects))
	answer.Hidden = all.hidden
	return answer, nil
}

// WorkOn lists those who have a role that names a kind, even to read it. Without such a
// role, named lists the workloads whose names are like the kind's, since they may be cluster-admin.
func (f *Finder) WorkOn(kind schema.GroupKind) (withRole, named []Suspect, hidden bool, err error) {
	all, err := f.population()
	if err != nil {
		return nil, nil, false, err
	}
	c := newClues(kind, f.source.Resource(kind), "", "")
	haveRole := func(suspects []Suspect) []Suspect {
		return filter(suspects, func(s Suspect) bool {
			return len(s.rights.naming(c.resource, "get", "list", "watch", "update", "patch")) > 0
		})
	}
	withRole, err = f.withPods(haveRole(all.suspects), haveRole)
	withRole = filter(withRole, func(s Suspect) bool { return s.Workload != nil || s.User != "" })
	if len(withRole) == 0 {
		named = filter(all.suspects, func(s Suspect) bool {
			return s.Workload != nil && len(sharedWords(append(s.words(), distinctiveWords(s.Account.Namespace)...), c.words)) > 0
		})
	}
	return withRole, named, all.hidden != nil, err
}

// population is everyone who could be an operator.
type population struct {
	rbac      *RBAC
	workloads []*Record
	suspects  []Suspect
	observed  Observations
	// rbacHidden says that the roles are not all known, and hidden that they or the workloads aren't.
	rbacHidden bool
	hidden     error
}

func (f *Finder) population() (*population, error) {
	if f.everyone != nil {
		return f.everyone, nil
	}
	workloads, workloadsErr := f.source.Workloads(f.ctx)
	rbac, rbacErr := f.source.RBAC(f.ctx)
	accounts, accountsErr := f.source.Accounts(f.ctx)
	if err := cmp.Or(unlessHidden(workloadsErr), unlessHidden(rbacErr), unlessHidden(accountsErr)); err != nil {
		return nil, err
	}
	all := &population{rbac: rbac, workloads: workloads, rbacHidden: rbacErr != nil, hidden: cmp.Or(workloadsErr, rbacErr, accountsErr)}
	all.suspects, all.observed = all.asSuspects(workloads), f.source.Observations(f.ctx)
	listed := map[Account]bool{}
	for _, w := range workloads {
		listed[w.Template.Account] = true
	}
	for _, account := range slices.Concat(accounts, rbac.accounts) {
		if !listed[account] {
			listed[account] = true
			all.suspects = all.add(all.suspects, Suspect{Account: account})
		}
	}
	for _, user := range filter(rbac.users, mayBeProgram) {
		all.suspects = all.add(all.suspects, Suspect{User: user})
	}
	f.everyone = all
	return all, nil
}

// mayBeProgram leaves out people, who log in by address, and Kubernetes' own components, whose finalizers are known.
func mayBeProgram(user string) bool {
	person := strings.Contains(user, "@") && !strings.HasSuffix(user, ".gserviceaccount.com")
	return !person && !strings.HasPrefix(user, "system:kube-")
}

func (p *population) asSuspects(workloads []*Record) []Suspect {
	var suspects []Suspect
	for _, w := range workloads {
		suspects = p.add(suspects, Suspect{Workload: w, Account: w.Template.Account})
	}
	return suspects
}

// add appends a suspect with its rights, unless it is Belay.
func (p *population) add(suspects []Suspect, s Suspect) []Suspect {
	s.rights = p.rbac.grantsOf(s.username())
	if s.rights.ofBelay() {
		return suspects
	}
	return append(suspects, s)
}

// weighAll keeps those for whom there is any evidence.
func (c clues) weighAll(everyone []Suspect) []Suspect {
	var suspects []Suspect
	for _, s := range everyone {
		c.weigh(&s)
		if s.strength > unrelated {
			suspects = append(suspects, s)
		}
	}
	return suspects
}

// withPods replaces each bare account by the Pods that run as it, where choose keeps any.
// Looking only there spares a list of every Pod in the cluster.
func (f *Finder) withPods(suspects []Suspect, choose func([]Suspect) []Suspect) ([]Suspect, error) {
	var pods []Suspect
	for _, s := range suspects {
		if s.Workload != nil || s.User != "" {
			continue
		}
		running, err := f.source.Pods(f.ctx, s.Account)
		if unlessHidden(err) != nil {
			return nil, err
		}
		pods = append(pods, choose(f.everyone.asSuspects(LoosePods(running, f.everyone.workloads)))...)
	}
	return withWorkloads(suspects, pods), nil
}

// withWorkloads adds workloads, each once, in place of their bare accounts.
func withWorkloads(suspects, workloads []Suspect) []Suspect {
	suspects = slices.Clone(suspects)
	for _, w := range workloads {
		suspects = slices.DeleteFunc(suspects, func(s Suspect) bool {
			return s.Ref() == w.Ref() || s.Ref() == w.Account.Ref()
		})
		suspects = append(suspects, w)
	}
	return suspects
}

// withRights notes what each suspect may do to the object. A User who may not change it is nobody's guess.
func (f *Finder) withRights(c clues, o *object.Object, suspects []Suspect) []Suspect {
	if f.everyone.rbacHidden {
		// With an operator in each of many tenants' namespaces, the object's own must be among those that are reviewed.
		slices.SortStableFunc(suspects, func(a, b Suspect) int {
			return cmp.Or(compareBool(b.Account.Namespace == o.Namespace, a.Account.Namespace == o.Namespace), cmp.Compare(b.strength, a.strength))
		})
		suspects = suspects[:min(maxReviews, len(suspects))]
	}
	for i := range suspects {
		s := &suspects[i]
		s.reads = f.may(*s, c.requestOn(o, "get")) || f.may(*s, c.requestOn(o, "list"))
		s.writes = f.may(*s, c.requestOn(o, "update")) || f.may(*s, c.requestOn(o, "patch"))
	}
	return filter(suspects, func(s Suspect) bool { return s.writes || s.User == "" })
}

func (f *Finder) may(s Suspect, request Request) bool {
	if s.rights.allow(request) {
		return true
	}
	if !f.everyone.rbacHidden || s.User != "" {
		return false
	}
	// The answer already says that something is hidden, so a failed review adds nothing to it.
	allowed, _ := f.source.Allowed(f.ctx, s.Account, request)
	return allowed
}
