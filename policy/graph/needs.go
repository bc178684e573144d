package graph

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// Role is what a needed object is to its dependent.
type Role int

// The roles.
const (
	// RoleOperator is the workload behind one of its finalizers.
	RoleOperator Role = iota
	// RolePod is one of that workload's Pods or ReplicaSets. It matters where it can't be replaced, as in a terminating namespace.
	RolePod
	// RoleSupport is what that workload runs on.
	RoleSupport
	// RoleNamed is what its spec may name, which a clean-up may read. Such an object may not exist.
	RoleNamed
	// RoleServer is the Service that it registers with the API server, or a workload behind that.
	RoleServer
)

// Need is an edge from a dependent to what it needs.
type Need struct {
	Dependent *object.Object
	On        object.Ref
	Role      Role
	// Finalizer, Attribution and Workload are set for an operator, its Pods and its support.
	Finalizer   string
	Attribution Attribution
	Workload    *object.Object
	// Path is the field that has the name, under RoleNamed.
	Path string
}

// Needs lists what an object needs, counting every candidate for an operator. With an error it lists what is known.
// It is a question to a deletion because a binding is not needed if another, which stays, grants the same.
func (d *Deletion) Needs(dependent *object.Object) ([]Need, error) {
	needs, err := d.vitalNeeds(dependent)
	named, failed := d.namedNeeds(dependent)
	return append(needs, named...), cmp.Or(err, failed)
}

// vitalNeeds leaves out what the spec names, since most clean-ups finish without that.
func (d *Deletion) vitalNeeds(dependent *object.Object) (needs []Need, err error) {
	for _, finalizer := range dependent.FinalizersBy(object.ByOperator) {
		operator, failed := d.Operators.Behind(dependent, finalizer)
		err = cmp.Or(err, failed)
		for _, workload := range operator.Workloads {
			more, failed := d.operatorNeeds(Need{Dependent: dependent, Finalizer: finalizer, Attribution: operator.Attribution, Workload: workload})
			needs, err = append(needs, more...), cmp.Or(err, failed)
		}
	}
	servers, failed := d.serverNeeds(dependent)
	return append(needs, servers...), cmp.Or(err, failed)
}

// operatorNeeds completes a need for a workload, for each of its Pods and for each part of its support.
func (d *Deletion) operatorNeeds(common Need) (needs []Need, err error) {
	add := func(role Role, objects ...*object.Object) {
		for _, o := range objects {
			// Access that is granted inside another namespace serves only the dependents there.
			inReach := o.Namespace == "" || o.Namespace == common.Workload.Namespace || o.Namespace == common.Dependent.Namespace
			if inReach && o.UID != common.Dependent.UID {
				need := common
				need.On, need.Role = o.Ref, role
				needs = append(needs, need)
			}
		}
	}
	pods, err := d.Pods(common.Workload)
	support, failed := d.Support(common.Workload)
	add(RoleOperator, common.Workload)
	add(RolePod, pods...)
	add(RoleSupport, support...)
	return needs, cmp.Or(err, failed)
}

// Support lists what a workload runs on, given what this deletion takes.
func (d *Deletion) Support(workload *object.Object) ([]*object.Object, error) {
	return remembered(&d.support, workload.UID, func() ([]*object.Object, error) {
		return d.Operators.Support(workload, func(o *object.Object) bool {
			t, err := d.Named(o.Ref)
			return t != nil || err != nil || o.Terminating()
		})
	})
}

// Pods lists a workload's Pods, and the ReplicaSets between it and them.
func (d *Deletion) Pods(workload *object.Object) ([]*object.Object, error) {
	return remembered(&d.pods, workload.UID, func() (pods []*object.Object, _ error) {
		owners := map[types.UID]bool{workload.UID: true}
		for _, kind := range []schema.GroupKind{object.KindReplicaSet, object.KindPod} {
			objects, err := d.list(kind, workload.Namespace)
			if err != nil {
				return pods, err
			}
			for _, o := range objects {
				if slices.ContainsFunc(o.OwnerReferences, func(r metav1.OwnerReference) bool { return owners[r.UID] }) {
					pods, owners[o.UID] = append(pods, o), true
				}
			}
		}
		return pods, nil
	})
}

func (d *Deletion) namedNeeds(dependent *object.Object) (needs []Need, err error) {
	if !dependent.Finalized() {
		return nil, nil
	}
	spec, err := d.Spec(dependent)
	for _, reference := range spec.References {
		for _, target := range d.Targets(dependent, reference) {
			needs = append(needs, Need{Dependent: dependent, On: target, Role: RoleNamed, Path: reference.Path})
		}
	}
	return needs, err
}

func (d *Deletion) serverNeeds(registration *object.Object) (needs []Need, err error) {
	if !slices.Contains(RegistrationKinds, registration.Kind) {
		return nil, nil
	}
	spec, err := d.Spec(registration)
	for _, service := range spec.Servers {
		needs = append(needs, Need{Dependent: registration, On: service, Role: RoleServer})
		workloads, failed := d.behindService(service)
		err = cmp.Or(err, failed)
		for _, workload := range workloads {
			needs = append(needs, Need{Dependent: registration, On: workload.Ref, Role: RoleServer, Workload: workload})
		}
	}
	return needs, err
}

// behindService lists the workloads whose Pods a Service selects.
func (g *Graph) behindService(ref object.Ref) (workloads []*object.Object, err error) {
	service, err := g.Find(object.Mark{Ref: ref})
	if service == nil {
		return nil, err
	}
	spec, err := g.Spec(service)
	if len(spec.PodLabels) == 0 {
		return nil, err
	}
	selector := labels.SelectorFromValidatedSet(spec.PodLabels)
	for _, kind := range serverKinds {
		candidates, failed := g.list(kind, ref.Namespace)
		err = cmp.Or(err, failed)
		for _, workload := range candidates {
			template, failed := g.Spec(workload)
			err = cmp.Or(err, failed)
			if selector.Matches(template.PodLabels) {
				workloads = append(workloads, workload)
			}
		}
	}
	return workloads, err
}
