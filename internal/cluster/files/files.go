// Package files is a [cluster.Source] on files: a snapshot, what `kubectl get` or a
// must-gather exported from a cluster, or plain manifests.
package files

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/v1alpha1"
)

// Files is a cluster as some files show it.
type Files struct {
	discovery cluster.Discovery
	// snapshot is nil for any other origin.
	snapshot *Snapshot
	byKind   map[schema.GroupKind]metav1.APIResource
	// objects has an entry for each resource that is served, in the order of namespaces and names.
	objects map[schema.GroupResource][]*entry
	// occupied has the namespaces that some object is in.
	occupied map[string]bool
	// gathered has what a must-gather has in full, and is nil for any other files.
	gathered map[scope]bool
}

func newFiles(d cluster.Discovery, snapshot *Snapshot) *Files {
	f := &Files{
		discovery: d, snapshot: snapshot,
		byKind: map[schema.GroupKind]metav1.APIResource{}, objects: map[schema.GroupResource][]*entry{}, occupied: map[string]bool{},
	}
	for _, r := range d.Resources {
		f.byKind[kindOf(r)], f.objects[resourceOf(r)] = r, nil
	}
	return f
}

func (f *Files) store(objects []*entry) {
	slices.SortFunc(objects, func(a, b *entry) int { return a.compare(b.meta.Namespace, b.meta.Name) })
	for _, o := range objects {
		resource := resourceOf(f.byKind[o.kind.GroupKind()])
		f.objects[resource], f.occupied[o.meta.Namespace] = append(f.objects[resource], o), true
	}
	f.discovery.Omitted = map[schema.GroupResource]bool{}
	for resource, objects := range f.objects {
		if len(objects) == 0 && !f.absenceKnown(resource) {
			f.discovery.Omitted[resource] = true
		}
	}
}

// absenceKnown says whether the cluster has no objects of a resource, given that the files have none.
func (f *Files) absenceKnown(resource schema.GroupResource) bool {
	switch f.discovery.Origin {
	case cluster.FromExport:
		// An export that has one kind of policy is taken to have them all.
		return resource.Group == v1alpha1.GroupVersion.Group && f.hasPolicies()
	case cluster.FromManifests:
		return !slices.Contains(madeAtRunTime, resource)
	}
	return true
}

func (f *Files) hasPolicies() bool {
	return slices.ContainsFunc(policykind.All, func(k *policykind.Kind) bool { return len(f.objects[k.Resource.GroupResource()]) > 0 })
}

// madeAtRunTime has the resources whose absence from manifests says nothing, since nobody writes them by hand.
var madeAtRunTime = []schema.GroupResource{{Resource: "nodes"}, {Group: "discovery.k8s.io", Resource: "endpointslices"}}

func (e *entry) compare(namespace, name string) int {
	return cmp.Or(cmp.Compare(e.meta.Namespace, namespace), cmp.Compare(e.meta.Name, name))
}

// Discover implements cluster.Source.
func (f *Files) Discover(context.Context) (cluster.Discovery, error) { return f.discovery, nil }

// covers is nil if the files can tell which objects of a resource are in a namespace, or in all.
func (f *Files) covers(resource schema.GroupResource, namespace string) error {
	if _, served := f.objects[resource]; !served {
		// The API server's 404 for a kind that it doesn't serve names no object.
		return apierrors.NewGenericServerResponse(http.StatusNotFound, "get", resource, "", "", 0, false)
	}
	if f.gathered[scope{resource, namespace}] {
		return nil
	}
	if f.discovery.Omitted[resource] {
		return cluster.ErrNotInFiles
	}
	if f.gathered != nil {
		return cluster.ErrPartlyInFiles
	}
	if f.snapshot != nil {
		if gap, found := f.snapshot.Gaps[resource.String()]; found && (namespace == "" || namespace != gap.Except) {
			return fmt.Errorf("%w: %s", cluster.ErrNotInFiles, gap.Reason)
		}
	}
	if namespace != "" && !f.occupied[namespace] && !f.namespaceKnown(namespace) {
		return cluster.ErrNotInFiles
	}
	return nil
}

var namespaces = schema.GroupResource{Resource: "namespaces"}

// namespaceKnown says whether it means anything that the files lack a namespace, or its contents. An export
// of a few namespaces says nothing about the rest. One that has kube-system is taken to list them all.
func (f *Files) namespaceKnown(name string) bool {
	if f.discovery.Origin != cluster.FromExport {
		return true
	}
	return f.find(namespaces, "", metav1.NamespaceSystem) != nil && f.find(namespaces, "", name) == nil
}

func (f *Files) find(resource schema.GroupResource, namespace, name string) *entry {
	objects := f.objects[resource]
	if i, found := slices.BinarySearchFunc(objects, name, func(e *entry, name string) int { return e.compare(namespace, name) }); found {
		return objects[i]
	}
	return nil
}

func (f *Files) get(at cluster.Address) (*entry, error) {
	resource := at.Resource.GroupResource()
	if o := f.find(resource, at.Namespace, at.Name); o != nil {
		return o, nil
	}
	if err := f.covers(resource, at.Namespace); err != nil {
		return nil, err
	}
	if resource == namespaces && (f.occupied[at.Name] || !f.namespaceKnown(at.Name)) {
		return nil, cluster.ErrNotInFiles
	}
	return nil, apierrors.NewNotFound(resource, at.Name)
}

// Get implements cluster.Source.
func (f *Files) Get(_ context.Context, at cluster.Address) (*metav1.ObjectMeta, error) {
	o, err := f.get(at)
	if err != nil {
		return nil, err
	}
	return o.meta.DeepCopy(), nil
}

// GetWhole implements cluster.Source. The object is in the version that the files have.
func (f *Files) GetWhole(_ context.Context, at cluster.Address) (json.RawMessage, error) {
	o, err := f.get(at)
	if err != nil {
		return nil, err
	}
	return o.encode()
}

// encode gives the object with its completed metadata.
func (e *entry) encode() (json.RawMessage, error) {
	var parts map[string]json.RawMessage
	err := json.Unmarshal(e.whole, &parts)
	if err != nil {
		return nil, err
	}
	if parts["metadata"], err = json.Marshal(e.meta); err != nil {
		return nil, err
	}
	return json.Marshal(parts)
}

// Each implements cluster.Source.
func (f *Files) Each(ctx context.Context, s cluster.Selection, visit func(*metav1.ObjectMeta)) (string, error) {
	return "1", f.each(ctx, s, func(o *entry) error {
		visit(o.meta.DeepCopy())
		return nil
	})
}

// EachWhole implements cluster.Source.
func (f *Files) EachWhole(ctx context.Context, s cluster.Selection, visit func(json.RawMessage) error) error {
	return f.each(ctx, s, func(o *entry) error {
		whole, err := o.encode()
		if err != nil {
			return err
		}
		return visit(whole)
	})
}

func (f *Files) each(ctx context.Context, s cluster.Selection, visit func(*entry) error) error {
	byLabels, labelErr := labels.Parse(s.Options.LabelSelector)
	byFields, fieldErr := fields.ParseSelector(s.Options.FieldSelector)
	if err := cmp.Or(ctx.Err(), labelErr, fieldErr); err != nil {
		return err
	}
	uncovered := f.covers(s.Resource.GroupResource(), s.Namespace)
	if uncovered != nil && !errors.Is(uncovered, cluster.ErrPartlyInFiles) {
		return uncovered
	}
	for _, o := range f.objects[s.Resource.GroupResource()] {
		inScope := s.Namespace == "" || s.Namespace == o.meta.Namespace
		if !inScope || !byLabels.Matches(labels.Set(o.meta.Labels)) || !o.matches(byFields) {
			continue
		}
		if err := visit(o); err != nil {
			return err
		}
	}
	return uncovered
}

// matches takes each field of the selector for a path to a string.
func (e *entry) matches(selector fields.Selector) bool {
	if selector.Empty() {
		return true
	}
	values := fields.Set{"metadata.name": e.meta.Name, "metadata.namespace": e.meta.Namespace}
	var whole map[string]any
	for _, requirement := range selector.Requirements() {
		if values.Has(requirement.Field) {
			continue
		}
		if whole == nil && json.Unmarshal(e.whole, &whole) != nil {
			return false
		}
		values[requirement.Field], _, _ = unstructured.NestedString(whole, strings.Split(requirement.Field, ".")...)
	}
	return selector.Matches(values)
}

// Allowed implements cluster.Source. Files have roles, but no authorizer.
func (*Files) Allowed(context.Context, authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	return false, cluster.ErrNotInFiles
}

// DryRun implements cluster.Source. Files have no admission.
func (*Files) DryRun(context.Context, cluster.DryRun) (*metav1.ObjectMeta, error) {
	return nil, cluster.ErrNotInFiles
}
