package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/policyfile"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
)

// Input names the files to read.
type Input struct {
	// Paths are files, folders, and "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Namespace is for the manifests that name none. If it is empty too, they are in default.
	Namespace string
}

// Problems is the error for files that can't be understood. Each problem has its file and line.
type Problems []policyfile.Problem

func (p Problems) Error() string {
	if len(p) > 1 {
		return fmt.Sprintf("%s (and %d more)", p[0], len(p)-1)
	}
	return p[0].String()
}

// entry is one object.
type entry struct {
	kind schema.GroupVersionKind
	meta metav1.ObjectMeta
	// whole is the object as it was written. Its metadata may be missing, or less complete than meta.
	whole json.RawMessage
	place policyfile.Place
	// definition is set for a CRD.
	definition *apiextensionsv1.CustomResourceDefinition
}

func (e *entry) ref() object.Ref {
	return object.Ref{Kind: e.kind.GroupKind(), Namespace: e.meta.Namespace, Name: e.meta.Name}
}

// exported says that an API server has stored the object.
func (e *entry) exported() bool { return e.meta.ResourceVersion != "" }

// reading is what the files have yielded so far.
type reading struct {
	objects       []*entry
	snapshot      *Snapshot
	snapshotPlace policyfile.Place
}

// Read loads the files. Skipped names what a folder holds besides Kubernetes objects.
func Read(in Input) (_ *Files, skipped []policyfile.Place, _ error) {
	var r reading
	found, err := policyfile.Objects(in.Paths, in.Stdin, r.add)
	skipped, problems := found.Skipped, found.Problems
	// Among manifests a stray is a mistake. The tools that export a cluster also save metrics, configurations and whatever a command printed.
	if slices.ContainsFunc(r.objects, (*entry).exported) {
		for _, stray := range found.Strays {
			skipped = append(skipped, stray.Place)
		}
	} else {
		problems = append(problems, found.Strays...)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case len(problems) > 0:
		return nil, nil, Problems(problems)
	case len(r.objects) == 0 && r.snapshot == nil:
		return nil, nil, fmt.Errorf("no Kubernetes object in %s", strings.Join(in.Paths, ", "))
	case r.snapshot != nil && len(r.objects) < r.snapshot.Objects:
		return nil, nil, Problems{{Place: r.snapshotPlace, Message: fmt.Sprintf("the snapshot was cut short: it has %d of its %d objects", len(r.objects), r.snapshot.Objects)}}
	}
	f := newFiles(r.discovery(), r.snapshot)
	if r.snapshot == nil {
		f.gathered = gatheredScopes(r.objects, found.Lists)
	}
	objects, problems := f.place(r.objects, cmp.Or(in.Namespace, metav1.NamespaceDefault))
	if len(problems) > 0 {
		return nil, nil, Problems(problems)
	}
	f.store(f.complete(objects))
	return f, skipped, nil
}

func (r *reading) add(o *unstructured.Unstructured, place policyfile.Place) error {
	if o.GetAPIVersion() == SnapshotType.APIVersion && o.GetKind() == SnapshotType.Kind {
		return r.addSnapshot(o, place)
	}
	version, err := schema.ParseGroupVersion(o.GetAPIVersion())
	if err != nil {
		return fmt.Errorf("apiVersion: %w", err)
	}
	if err := checkKind(version.WithKind(o.GetKind())); err != nil {
		return err
	}
	e := &entry{kind: version.WithKind(o.GetKind()), place: place}
	if o.GetResourceVersion() == "" {
		applyDefaults(o)
	}
	if e.whole, err = o.MarshalJSON(); err != nil {
		return err
	}
	if err := e.decode(); err != nil {
		return fmt.Errorf("%s/%s: %s", o.GetKind(), o.GetName(), strings.TrimPrefix(err.Error(), "json: "))
	}
	r.objects = append(r.objects, e)
	if e.exported() {
		// An export is large, and most of it is the metadata, which has just been decoded.
		delete(o.Object, "metadata")
		e.whole, err = o.MarshalJSON()
	}
	return err
}

func (r *reading) addSnapshot(o *unstructured.Unstructured, place policyfile.Place) error {
	if r.snapshot != nil {
		return fmt.Errorf("a second snapshot, after the one at %s; read one at a time", r.snapshotPlace)
	}
	whole, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	r.snapshot, r.snapshotPlace = &Snapshot{}, place
	return json.Unmarshal(whole, r.snapshot)
}

// decode takes the object's metadata, and refuses what an API server could not have stored.
func (e *entry) decode() error {
	var partial metav1.PartialObjectMetadata
	if err := kjson.UnmarshalCaseSensitivePreserveInts(e.whole, &partial); err != nil {
		return err
	}
	e.meta = partial.ObjectMeta
	if e.meta.Name == "" && e.meta.GenerateName != "" {
		e.meta.Name = e.meta.GenerateName + string(stableUID(string(e.whole))[:5])
	}
	if e.meta.Name == "" {
		return errors.New("it has no metadata.name")
	}
	if reasons := content.IsPathSegmentName(e.meta.Name); len(reasons) > 0 {
		return errors.New("metadata.name " + reasons[0])
	}
	if e.meta.Namespace != "" && len(content.IsDNS1123Label(e.meta.Namespace)) > 0 {
		return fmt.Errorf("no namespace can be called %q", e.meta.Namespace)
	}
	if e.kind.GroupKind() == object.KindDefinition {
		return e.decodeDefinition()
	}
	if policy := policykind.Named(e.kind.Kind); policy != nil && policy.GroupKind() == e.kind.GroupKind() {
		return kjson.UnmarshalCaseSensitivePreserveInts(e.whole, policy.New())
	}
	// Tools that export a cluster replace a Secret's values by text that is not base64.
	if typed, err := scheme.Scheme.New(e.kind); err == nil && !e.exported() && e.kind.GroupKind() != object.KindSecret {
		return kjson.UnmarshalCaseSensitivePreserveInts(e.whole, typed)
	}
	return nil
}

func (e *entry) decodeDefinition() error {
	e.definition = &apiextensionsv1.CustomResourceDefinition{}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(e.whole, e.definition); err != nil {
		return err
	}
	if spec := e.definition.Spec; spec.Group == "" || spec.Names.Kind == "" || spec.Names.Plural == "" || len(spec.Versions) == 0 {
		return errors.New("it needs spec.group, spec.names.kind, spec.names.plural and spec.versions")
	}
	return nil
}

func (r *reading) discovery() cluster.Discovery {
	if r.snapshot == nil {
		d := cluster.Discovery{Resources: resourcesOf(r.objects), Origin: cluster.FromManifests}
		if slices.ContainsFunc(r.objects, (*entry).exported) {
			d.Origin = cluster.FromExport
		}
		return d
	}
	d := cluster.Discovery{Resources: r.snapshot.Resources, Origin: cluster.FromSnapshot, Taken: r.snapshot.Taken.Time, Failed: map[schema.GroupVersion]error{}}
	d.Withheld, d.Fields = r.snapshot.Withheld, r.snapshot.Fields
	for name, reason := range r.snapshot.FailedAPIs {
		if version, err := schema.ParseGroupVersion(name); err == nil {
			d.Failed[version] = errors.New(reason)
		}
	}
	// Manifests beside a snapshot may bring kinds of their own.
	added := slices.DeleteFunc(slices.Clone(r.objects), (*entry).exported)
	for _, resource := range resourcesOf(added)[len(builtIn()):] {
		if !slices.ContainsFunc(r.snapshot.Resources, func(r metav1.APIResource) bool { return kindOf(r) == kindOf(resource) }) {
			d.Resources = append(d.Resources, resource)
		}
	}
	return d
}

// place gives each object its namespace, and drops repeats. An export often has an object twice:
// a must-gather has each Pod in a list and in a file of its own.
func (f *Files) place(objects []*entry, defaultNamespace string) (placed []*entry, problems []policyfile.Problem) {
	seen := map[object.Ref]*entry{}
	for _, o := range objects {
		switch resource, served := f.byKind[o.kind.GroupKind()]; {
		case !served:
			problems = append(problems, policyfile.Problem{Place: o.place, Message: fmt.Sprintf("the snapshot's cluster doesn't serve %s", o.kind.GroupKind())})
			continue
		case resource.Namespaced:
			o.meta.Namespace = cmp.Or(o.meta.Namespace, defaultNamespace)
		default:
			o.meta.Namespace = ""
		}
		switch first := seen[o.ref()]; {
		case first == nil:
			seen[o.ref()], placed = o, append(placed, o)
		case first.exported() && o.exported():
			if newer(o.meta.ResourceVersion, first.meta.ResourceVersion) {
				*first = *o
			}
		case f.gathered != nil:
			// An aggregated API may list two objects of one name, with no resourceVersion, as OpenShift's catalogs do.
		case string(first.whole) != string(o.whole):
			problems = append(problems, policyfile.Problem{Place: o.place, Message: fmt.Sprintf("%s is already defined, differently, at %s", o.ref(), first.place)})
		}
	}
	return placed, problems
}

// newer compares two resourceVersions, which are decimal numbers.
func newer(a, b string) bool { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0 }
