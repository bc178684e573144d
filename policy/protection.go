package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/internal/matchconditions"
	"belay.dev/belay/policy/internal/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// What a ProtectionPolicy decides.
type (
	// ProtectionPolicy is a compiled ProtectionPolicy.
	ProtectionPolicy = protection.Policy
	// World answers protection's questions, from a cache or from the API server.
	World = protection.World
	// Fields has, by path, the texts that an object has there.
	Fields = protection.Fields
	// DeleteRequest is a delete that protection looks at.
	DeleteRequest = protection.Request
	// Refusal is one policy's objection to a delete.
	Refusal = protection.Refusal
)

// The callers of a delete that protection treats specially.
const (
	// Sweeper is the namespace controller or the garbage collector.
	Sweeper = protection.Sweeper
	// WorkloadController is a part of Kubernetes that replaces Pods.
	WorkloadController = protection.WorkloadController
)

// ValidateProtection lists what is wrong with a policy, by field. It needs no
// cluster, and reads an unset field as its default.
func ValidateProtection(p *v1alpha1.ProtectionPolicy) field.ErrorList {
	return protection.Compile(p).Errors
}

// CheckDelete lists the policies' objections to a delete, one for each at most. An error means that there may be more.
func (s *Set) CheckDelete(r DeleteRequest, world World) ([]Refusal, error) {
	return s.protection.Check(r, world)
}

// ExplainRefusal gives the text of a refusal. Beside the target, it names only the objects for which visible is true.
func (s *Set) ExplainRefusal(r Refusal, target *Object, visible func(*Object) bool) string {
	return s.protection.Explain(r, target, visible)
}

// AllowDelete gives the arguments of the kubectl command that lifts an object's protection.
func (s *Set) AllowDelete(o *Object) []string { return s.protection.Override(o) }

// ProtectionStatus works out a policy's status, with its lists in full and no conditions. With an error it has what could be found.
func (s *Set) ProtectionStatus(p *ProtectionPolicy, world World, now time.Time) (v1alpha1.ProtectionPolicyStatus, error) {
	return s.protection.Census(p, world, now)
}

// FieldPaths lists, in order, what protection reads from the bodies of objects of a kind.
func (s *Set) FieldPaths(kind schema.GroupKind) []string { return s.protection.Paths(kind) }

// ExtractFields reads those paths from a whole object.
func ExtractFields(content Content, paths []string) Fields { return protection.Extract(content, paths) }

// ProtectCondition returns the kinds whose deletes concern some policies, and a condition that is true for
// those deletes. Swept is a condition that is true for the namespace controller and the garbage collector.
func (s *Set) ProtectCondition(policies []*ProtectionPolicy, swept string) (kinds []schema.GroupKind, condition string) {
	var concerns []protection.Concern
	for _, p := range policies {
		concerns = append(concerns, s.protection.Concerns(p)...)
	}
	for _, c := range concerns {
		kinds = append(kinds, c.Kind)
	}
	return kinds, matchconditions.Protect(concerns, swept)
}
