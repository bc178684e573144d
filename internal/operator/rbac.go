package operator

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const defaultAccount = "default"

// peoplesRoles gather rules from every operator, for people's use. So they say nothing about
// whoever holds them, and the roles that they gather are nobody's support.
var peoplesRoles = []string{"admin", "edit", "view"}

// Account is a ServiceAccount.
type Account struct{ Namespace, Name string }

// AccountOf reads a ServiceAccount's user name.
func AccountOf(username string) (Account, bool) {
	namespace, name, err := serviceaccount.SplitUsername(username)
	return Account{namespace, name}, err == nil
}

// Ref names the account as an object.
func (a Account) Ref() object.Ref {
	return object.Ref{Kind: object.KindServiceAccount, Namespace: a.Namespace, Name: a.Name}
}

func (a Account) String() string { return a.Ref().String() }

// Username is how the API server knows the account.
func (a Account) Username() string { return serviceaccount.MakeUsername(a.Namespace, a.Name) }

// Groups lists the groups that the account is in.
func (a Account) Groups() []string {
	return append(serviceaccount.MakeGroupNames(a.Namespace), user.AllAuthenticated)
}

// subject is a User or a Group. An account is the User of its name.
type subject struct {
	name  string
	group bool
}

func subjectOf(s rbacv1.Subject, bindingNamespace string) subject {
	if s.Kind == rbacv1.ServiceAccountKind {
		return subject{name: Account{cmp.Or(s.Namespace, bindingNamespace), s.Name}.Username()}
	}
	return subject{name: s.Name, group: s.Kind == rbacv1.GroupKind}
}

// Request is something that a user may be allowed to do.
type Request struct {
	Verb            string
	Resource        schema.GroupResource
	Namespace, Name string
}

// RBAC resolves roles and their bindings. It is safe for concurrent use.
type RBAC struct {
	roles    map[object.Ref]*Record
	bindings map[subject][]*Record
	// sources has the ClusterRoles that each aggregated one gathers.
	sources map[*Record][]*Record
	// accounts and users are those that some binding names.
	accounts []Account
	users    []string
}

// NewRBAC indexes roles and bindings.
func NewRBAC(records []*Record) *RBAC {
	r := &RBAC{roles: map[object.Ref]*Record{}, bindings: map[subject][]*Record{}, sources: map[*Record][]*Record{}}
	var clusterRoles []*Record
	for _, record := range records {
		if record.binding != nil {
			r.addBinding(record)
			continue
		}
		r.roles[record.Ref] = record
		if record.Kind == object.KindClusterRole {
			clusterRoles = append(clusterRoles, record)
		}
	}
	for _, role := range clusterRoles {
		if len(role.selectors) > 0 && !forPeople(role) {
			r.sources[role] = filter(clusterRoles, func(source *Record) bool { return source != role && role.selects(source.Labels) })
		}
	}
	return r
}

func (r *RBAC) addBinding(record *Record) {
	for _, s := range record.binding.subjects {
		firstSeen := len(r.bindings[s]) == 0
		r.bindings[s] = append(r.bindings[s], record)
		if s.group || !firstSeen {
			continue
		}
		if account, ok := AccountOf(s.name); ok {
			r.accounts = append(r.accounts, account)
		} else {
			r.users = append(r.users, s.name)
		}
	}
}

func forPeople(role *Record) bool {
	return role.Kind == object.KindClusterRole && slices.Contains(peoplesRoles, role.Name)
}

// grant is one way in which rules reach a user.
type grant struct {
	binding *Record
	// roles leads from the bound role, through aggregation, to the one that has the rules.
	roles []*Record
	// byGroup says that the binding names one of the user's groups.
	byGroup bool
}

func (g grant) rules() []rbacv1.PolicyRule { return g.roles[len(g.roles)-1].rules }

// namespace is where the rules are in force, or empty for everywhere.
func (g grant) namespace() string { return g.binding.Namespace }

func (g grant) inForce(namespace string) bool {
	return g.namespace() == "" || g.namespace() == namespace
}

// allowsOnSome says whether the grant allows a verb on any object of a resource.
func (g grant) allowsOnSome(verb string, resource schema.GroupResource) bool {
	return slices.ContainsFunc(g.rules(), func(rule rbacv1.PolicyRule) bool {
		return lists(rule.Verbs, verb) && lists(rule.APIGroups, resource.Group) && lists(rule.Resources, resource.Resource)
	})
}

// objects lists what the grant would end with.
func (g grant) objects() []*Record { return append([]*Record{g.binding}, g.roles...) }

// grants are the rights of one user.
type grants []grant

func (r *RBAC) grantsOf(username string) grants {
	subjects := []subject{{name: username}}
	if account, ok := AccountOf(username); ok {
		for _, group := range account.Groups() {
			subjects = append(subjects, subject{name: group, group: true})
		}
	}
	var all grants
	for _, s := range subjects {
		for _, bound := range r.bindings[s] {
			role := r.roles[bound.binding.role]
			if role == nil {
				continue
			}
			for _, roles := range r.expand([]*Record{role}, map[*Record]bool{role: true}) {
				all = append(all, grant{binding: bound, roles: roles, byGroup: s.group})
			}
		}
	}
	return all
}

// expand follows aggregation from the last role of a path to the roles that have rules of their own.
// It enters each aggregated role once, since they may gather one another.
func (r *RBAC) expand(path []*Record, entered map[*Record]bool) [][]*Record {
	sources := r.sources[path[len(path)-1]]
	if len(sources) == 0 {
		return [][]*Record{path}
	}
	var paths [][]*Record
	for _, source := range sources {
		if entered[source] {
			continue
		}
		entered[source] = len(r.sources[source]) > 0
		paths = append(paths, r.expand(append(slices.Clip(path), source), entered)...)
	}
	return paths
}

// Allows says whether the roles let an account make a request.
func (r *RBAC) Allows(account Account, request Request) bool {
	return r.grantsOf(account.Username()).allow(request)
}

func (all grants) allow(request Request) bool {
	return slices.ContainsFunc(all, func(g grant) bool {
		return g.inForce(request.Namespace) && slices.ContainsFunc(g.rules(), func(rule rbacv1.PolicyRule) bool { return ruleAllows(rule, request) })
	})
}

func ruleAllows(rule rbacv1.PolicyRule, request Request) bool {
	if !lists(rule.Verbs, request.Verb) || !lists(rule.APIGroups, request.Resource.Group) {
		return false
	}
	if len(rule.ResourceNames) > 0 && !slices.Contains(rule.ResourceNames, request.Name) {
		return false
	}
	_, subresource, nested := strings.Cut(request.Resource.Resource, "/")
	return lists(rule.Resources, request.Resource.Resource) || (nested && slices.Contains(rule.Resources, "*/"+subresource))
}

func lists(values []string, value string) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}

// naming keeps the grants that were written for this user and this resource, and allow one of
// the verbs. A role that covers every API group says nothing about its holder.
func (all grants) naming(resource schema.GroupResource, verbs ...string) grants {
	names := func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.APIGroups, resource.Group) && lists(rule.Resources, resource.Resource) &&
			slices.ContainsFunc(verbs, func(verb string) bool { return lists(rule.Verbs, verb) })
	}
	return filter(all, func(g grant) bool {
		return !g.toEveryone() && !slices.ContainsFunc(g.roles, forPeople) && slices.ContainsFunc(g.rules(), names)
	})
}

// toEveryone says that the grant comes from a binding for all users, or for all accounts.
func (g grant) toEveryone() bool {
	return g.byGroup && slices.ContainsFunc(g.binding.binding.subjects, func(s subject) bool {
		return s.group && slices.Contains([]string{user.AllAuthenticated, serviceaccount.AllServiceAccountsGroup}, s.name)
	})
}

// ofAddOn says that the binding has the labels that charts and install manifests give their objects.
func (g grant) ofAddOn() bool {
	return g.binding.Labels["app.kubernetes.io/name"] != "" || g.binding.Labels["app.kubernetes.io/managed-by"] == "Helm"
}

// ofBelay recognises Belay's own account, whose roles name the kinds of other operators.
func (all grants) ofBelay() bool {
	return slices.ContainsFunc(all, func(g grant) bool {
		return !slices.ContainsFunc(g.roles, forPeople) && slices.ContainsFunc(g.rules(), func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.APIGroups, v1alpha1.GroupVersion.Group) && slices.Contains(rule.Resources, "ownershippolicies/status")
		})
	})
}

// cover says whether these grants give every right that another does.
func (all grants) cover(other grant) bool {
	for _, rule := range other.rules() {
		for _, request := range requestsOf(rule, other.namespace()) {
			if !all.allow(request) {
				return false
			}
		}
		// Only a ClusterRoleBinding grants URLs.
		if other.namespace() == "" && !all.allowURLs(rule) {
			return false
		}
	}
	return true
}

func (all grants) allowURLs(wanted rbacv1.PolicyRule) bool {
	for _, url := range wanted.NonResourceURLs {
		for _, verb := range wanted.Verbs {
			allows := func(rule rbacv1.PolicyRule) bool { return lists(rule.NonResourceURLs, url) && lists(rule.Verbs, verb) }
			if !slices.ContainsFunc(all, func(g grant) bool { return g.namespace() == "" && slices.ContainsFunc(g.rules(), allows) }) {
				return false
			}
		}
	}
	return true
}

// requestsOf spells a rule out. A wildcard stays one, so that only another wildcard covers it.
func requestsOf(rule rbacv1.PolicyRule, namespace string) []Request {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	var requests []Request
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				for _, name := range names {
					requests = append(requests, Request{verb, schema.GroupResource{Group: group, Resource: resource}, namespace, name})
				}
			}
		}
	}
	return requests
}

func filter[S ~[]T, T any](all S, keep func(T) bool) S {
	var kept S
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
