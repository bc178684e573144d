package teardown

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/policy/internal/object"
)

// Uninstall is the policies that apply to the uninstall of one Helm release, added up.
type Uninstall struct {
	// Began is when Helm marked the release as uninstalling.
	Began time.Time
	// Policies are the enforcing ones.
	Policies []*Policy

	belayNamespace string
}

// Uninstall returns what governs an uninstall in a namespace.
func (s *Set) Uninstall(namespace *object.Object, began time.Time) Uninstall {
	return s.uninstall(began, func(p *Policy) bool {
		return !object.Independent(namespace.Name, s.namespace) && p.namespaces.Matches(labels.Set(namespace.Labels))
	})
}

// UninstallUnder returns what governs an uninstall that began under the named policies.
// It asks for no namespace, since the uninstall may have taken that along.
func (s *Set) UninstallUnder(policies []string, began time.Time) Uninstall {
	return s.uninstall(began, func(p *Policy) bool { return slices.Contains(policies, p.Name) })
}

func (s *Set) uninstall(began time.Time, applies func(*Policy) bool) Uninstall {
	u := Uninstall{Began: began, belayNamespace: s.namespace}
	for _, p := range s.Policies {
		if ForHelm(p) && len(p.Errors) == 0 && (s.audit || !p.Audit()) && applies(p) {
			u.Policies = append(u.Policies, p)
		}
	}
	return u
}

// Holds says whether the delete of one of the release's objects is deferred while dependents are left.
// Belay must make that delete later, so it holds nothing that it would never delete.
func (u Uninstall) Holds(o *object.Object) bool {
	spared := o.Kind == object.KindNamespace &&
		(o.Name == metav1.NamespaceDefault || strings.HasPrefix(o.Name, "kube-") || o.Name == u.belayNamespace)
	return !spared && !object.Independent(o.Namespace, u.belayNamespace) && !o.Kept() && !o.Terminating() && group(u.Policies).holds(o)
}

// Judge weighs a survey of the release's objects, and of the objects of its CRDs.
func (u Uninstall) Judge(survey Survey, now time.Time) Verdict {
	v := group(u.Policies).weigh(u.Began, survey, now)
	v.Release = len(v.ByPolicy) == 0
	return v
}
