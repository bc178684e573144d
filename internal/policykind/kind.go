// Package policykind describes each kind of policy once. Code that treats all
// policies alike, such as listing, watching, validating or checking rights, ranges
// over [All] and names no kind.
package policykind

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// All lists the kinds of policy.
var All = []*Kind{Ownership, Teardown, Protection, Recovery}

// Kind describes one kind of policy. Its functions that take an object take only one that New made.
type Kind struct {
	// Name is the kind as manifests spell it.
	Name     string
	Resource schema.GroupVersionResource

	// New and NewList return empty values to decode into.
	New     func() client.Object
	NewList func() client.ObjectList
	// Validate lists what is wrong with a policy. It needs no cluster.
	Validate func(client.Object) field.ErrorList
	// Status points at the part of a policy's status that all kinds share.
	Status func(client.Object) (observedGeneration *int64, conditions *[]metav1.Condition)

	// Add puts a policy into an input, and Stored lists the input's policies of this kind.
	Add    func(*policy.Input, client.Object)
	Stored func(policy.Input) []client.Object
	// Compiled describes a set's policies of this kind, in the order of their names.
	Compiled func(*policy.Set) []Policy
}

// Policy is what can be said of a compiled policy of any kind.
type Policy struct {
	// Object is the policy as it is stored.
	client.Object
	Errors field.ErrorList
	// Warnings name what is valid but probably not meant, each with its field.
	Warnings []string
	Audit    bool
	// Named lists the kinds of object that the policy names, and Watched those of them that Belay has to watch.
	Named, Watched []schema.GroupKind
	// Rights lists what Belay needs, beside reading, to enforce the policy.
	Rights []object.Right
}

// ErrorsIn adds to the policy's errors those that depend on what a cluster serves.
func (p Policy) ErrorsIn(served object.Kinds) field.ErrorList {
	errs := slices.Clone(p.Errors)
	for _, kind := range p.Watched {
		if served[kind].Unwatchable {
			errs = append(errs, field.Invalid(field.NewPath("spec"), kind.String(), "its API doesn't offer the verb watch, so Belay could not see its objects change; leave that kind out"))
		}
	}
	return errs
}

// Named returns the kind that is spelt so, or nil.
func Named(name string) *Kind {
	if i := slices.IndexFunc(All, func(k *Kind) bool { return k.Name == name }); i >= 0 {
		return All[i]
	}
	return nil
}

// GroupKind returns the kind with its API group.
func (k *Kind) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: k.Resource.Group, Kind: k.Name}
}

// Alone compiles a policy by itself, for a cluster that serves the given kinds. These may be nil.
func (k *Kind) Alone(p client.Object, served object.Kinds) Policy {
	// A set leaves out the policies that are being deleted.
	p = p.DeepCopyObject().(client.Object)
	p.SetDeletionTimestamp(nil)
	in := policy.Input{Kinds: served}
	k.Add(&in, p)
	return k.Compiled(policy.Compile(in))[0]
}

// AddList puts the items of a list that NewList made into an input.
func (k *Kind) AddList(in *policy.Input, list client.ObjectList) error {
	return meta.EachListItem(list, func(item runtime.Object) error {
		k.Add(in, item.(client.Object))
		return nil
	})
}

// Stored yields every policy of an input, with its kind.
func Stored(in policy.Input) iter.Seq2[*Kind, client.Object] {
	return func(yield func(*Kind, client.Object) bool) {
		for _, kind := range All {
			for _, p := range kind.Stored(in) {
				if !yield(kind, p) {
					return
				}
			}
		}
	}
}

// Objects returns an empty policy of each kind, which is how a cache is told what to watch.
func Objects() []client.Object {
	var objects []client.Object
	for _, kind := range All {
		objects = append(objects, kind.New())
	}
	return objects
}

// Read lists the policies of every kind.
func Read(ctx context.Context, from client.Reader) (policy.Input, error) {
	var in policy.Input
	for _, kind := range All {
		list := kind.NewList()
		if err := from.List(ctx, list); err != nil {
			return policy.Input{}, err
		}
		if err := kind.AddList(&in, list); err != nil {
			return policy.Input{}, err
		}
	}
	return in, nil
}

// pointers returns a pointer to each of the policies.
func pointers[T any, P interface {
	*T
	client.Object
}](policies []T) []client.Object {
	objects := make([]client.Object, len(policies))
	for i := range policies {
		objects[i] = P(&policies[i])
	}
	return objects
}
