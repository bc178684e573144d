package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/internal/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// What a TeardownPolicy decides.
type (
	// TeardownPolicy is a compiled TeardownPolicy.
	TeardownPolicy = teardown.Policy
	// Teardown is the policies that select one namespace, added up.
	Teardown = teardown.Teardown
	// Uninstall is the policies that apply to the uninstall of one Helm release, added up.
	Uninstall = teardown.Uninstall
	// Survey is what a live list found in a namespace, or of a Helm release.
	Survey = teardown.Survey
	// BlindSpot is a kind that couldn't be listed, or an API group that couldn't be discovered.
	BlindSpot = teardown.BlindSpot
	// Dependent is an object that a teardown waits for.
	Dependent = teardown.Dependent
	// Wait is what one policy, or all of them, still waits for.
	Wait = teardown.Wait
	// Verdict says where a teardown stands.
	Verdict = teardown.Verdict
)

// ValidateTeardown lists what is wrong with a policy, by field. It needs no
// cluster, and reads an unset field as its default.
func ValidateTeardown(p *v1alpha1.TeardownPolicy) field.ErrorList { return teardown.Compile(p).Errors }

// Teardown returns what governs a namespace's deletion, whether or not that has begun.
func (s *Set) Teardown(namespace *Object) Teardown { return s.teardown.Teardown(namespace) }

// Uninstall returns what governs the uninstall of a Helm release in a namespace.
func (s *Set) Uninstall(namespace *Object, began time.Time) Uninstall {
	return s.teardown.Uninstall(namespace, began)
}

// UninstallUnder returns what now governs an uninstall that began under the named policies.
func (s *Set) UninstallUnder(policies []string, began time.Time) Uninstall {
	return s.teardown.UninstallUnder(policies, began)
}

// TeardownRights lists what a policy needs for the deletes that Belay makes under it.
func (s *Set) TeardownRights(p *TeardownPolicy) []Right { return s.teardown.Rights(p) }
