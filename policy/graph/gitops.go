package graph

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// The GitOps objects whose finalizer deletes what they manage.
var (
	KindHelmRelease   = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
	KindKustomization = schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	KindApplication   = schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
)

var kindAppProject = schema.GroupKind{Group: KindApplication.Group, Kind: "AppProject"}

const (
	fluxFinalizer = "finalizers.fluxcd.io"
	fluxPrune     = "kustomize.toolkit.fluxcd.io/prune"
	fluxReconcile = "kustomize.toolkit.fluxcd.io/reconcile"

	// argoFinalizerEnding is also in the names of the finalizers that run an Application's hooks.
	argoFinalizerEnding = "-finalizer.argocd.argoproj.io"
	// argoFinalizer may be followed by /foreground or /background.
	argoFinalizer   = "resources" + argoFinalizerEnding
	argoTrackingID  = "argocd.argoproj.io/tracking-id"
	argoSyncOptions = "argocd.argoproj.io/sync-options"

	helmReleaseName = "meta.helm.sh/release-name"
)

// argoTrackingLabels are the usual labels in which Argo CD names an object's Application.
var argoTrackingLabels = []string{"argocd.argoproj.io/instance", "app.kubernetes.io/instance"}

// Keys returns the labels and annotations that the graph reads, on objects of any kind.
func Keys() object.Keys {
	var keys object.Keys
	for _, kind := range []schema.GroupKind{KindKustomization, KindHelmRelease} {
		keys.Labels.Add(kind.Group + "/name")
		keys.Labels.Add(kind.Group + "/namespace")
	}
	for _, key := range append([]string{fluxPrune, fluxReconcile}, argoTrackingLabels...) {
		keys.Labels.Add(key)
	}
	for _, key := range []string{fluxPrune, fluxReconcile, argoTrackingID, argoSyncOptions, helmReleaseName} {
		keys.Annotations.Add(key)
	}
	return keys
}

// MayPrune says whether an object has the finalizer with which Flux or Argo CD deletes what it manages.
func MayPrune(o *object.Object) bool {
	switch o.Kind {
	case KindKustomization, KindHelmRelease:
		return o.HasFinalizer(fluxFinalizer)
	case KindApplication:
		return slices.ContainsFunc(o.Finalizers, func(name string) bool { return strings.HasPrefix(name, argoFinalizer) })
	}
	return false
}

// GitOpsProgram names the program of Flux or Argo CD that removes a finalizer. It is empty for any other finalizer.
func GitOpsProgram(kind schema.GroupKind, finalizer string) string {
	ofArgo := kind == KindApplication || kind == kindAppProject
	switch {
	case kind == KindKustomization && finalizer == fluxFinalizer:
		return "kustomize-controller"
	case kind == KindHelmRelease && finalizer == fluxFinalizer:
		return "helm-controller"
	case ofArgo && strings.Contains(finalizer, argoFinalizerEnding):
		return "application-controller"
	}
	return ""
}

// PrunesOutside says whether the deletion of a Flux or Argo CD object may delete something outside its own namespace.
func (g *Graph) PrunesOutside(o *object.Object) (bool, error) {
	if !MayPrune(o) {
		return false, nil
	}
	spec, err := g.Spec(o)
	if err != nil || !spec.Prunes {
		return spec.Remote, err
	}
	for ref := range spec.Inventory {
		if ref.Namespace != o.Namespace {
			return true, nil
		}
	}
	// Only Helm's record says what a release has.
	return o.Kind == KindHelmRelease, nil
}

// FluxManager names the object of one of Flux's kinds that applied o. Its name is empty if there is none.
func FluxManager(kind schema.GroupKind, o *object.Object) object.Ref {
	return object.Ref{Kind: kind, Namespace: o.Labels[kind.Group+"/namespace"], Name: o.Labels[kind.Group+"/name"]}
}

// managers lists the GitOps objects that an object's labels and annotations name.
func (g *Graph) managers(o *object.Object) (managers []*object.Object, err error) {
	for _, kind := range []schema.GroupKind{KindKustomization, KindHelmRelease} {
		ref := FluxManager(kind, o)
		if ref.Name == "" || ref.Namespace == "" {
			continue
		}
		manager, failed := g.Find(object.Mark{Ref: ref})
		err = cmp.Or(err, failed)
		if manager != nil {
			managers = append(managers, manager)
		}
	}

	tracking := TrackingOf(o)
	if tracking.Application == "" {
		return managers, err
	}
	applications, failed := g.list(KindApplication, "")
	for _, application := range applications {
		if tracking.Names(application.Namespace, application.Name) {
			managers = append(managers, application)
		}
	}
	return managers, cmp.Or(err, failed)
}

// Tracking is how an object names its Argo CD Application.
type Tracking struct {
	// Application is NAME or NAMESPACE_NAME. It is empty if the object names none.
	Application string
	// Label is the key of the label that has the name, and is empty if the tracking annotation has it.
	Label string
	// Copied says that the annotation is about another object, from which a controller has copied it.
	Copied bool
}

// TrackingOf reads the annotation, or else the first label that is set.
func TrackingOf(o *object.Object) Tracking {
	if application, identity, _ := strings.Cut(o.Annotations[argoTrackingID], ":"); application != "" {
		own := strings.HasPrefix(identity, o.Kind.Group+"/"+o.Kind.Kind+":") && strings.HasSuffix(identity, "/"+o.Name)
		return Tracking{Application: application, Copied: !own}
	}
	for _, key := range argoTrackingLabels {
		if o.Labels[key] != "" {
			return Tracking{Application: o.Labels[key], Label: key}
		}
	}
	return Tracking{}
}

// Names says whether the tracking may mean an Application. Argo CD cuts a name that is too long
// for a label, and leaves out the namespace that it runs in, though nothing says which that is.
func (t Tracking) Names(namespace, name string) bool {
	mayBeCut := len(t.Application) >= validation.LabelValueMaxLength-1
	return slices.ContainsFunc([]string{name, namespace + "_" + name}, func(full string) bool {
		return t.Application == full || (mayBeCut && strings.HasPrefix(full, t.Application))
	})
}

// prunes says whether the deletion of a GitOps object deletes o.
func (g *Graph) prunes(manager, o *object.Object) (bool, error) {
	if !MayPrune(manager) || manager.UID == o.UID {
		return false, nil
	}
	spec, err := g.Spec(manager)
	if !spec.Prunes {
		return false, err
	}
	switch manager.Kind {
	case KindHelmRelease:
		// What a chart has in crds/ gets Flux's labels, but not Helm's annotations, and stays.
		inManifest := FluxManager(KindHelmRelease, o) == manager.Ref && o.Annotations[helmReleaseName] != ""
		return inManifest && o.Annotations[v1alpha1.AnnotationHelmPolicy] == "", nil
	case KindKustomization:
		return spec.Inventory[o.Ref] && FluxManager(KindKustomization, o) == manager.Ref && !FluxSpares(o), nil
	}
	return spec.Inventory[o.Ref] && !ArgoSpares(o), nil
}

// FluxSpares says that an object stays when its Kustomization is deleted.
func FluxSpares(o *object.Object) bool {
	return slices.ContainsFunc([]string{fluxPrune, fluxReconcile}, func(key string) bool {
		return strings.EqualFold(o.Labels[key], "disabled") || strings.EqualFold(o.Annotations[key], "disabled")
	})
}

// ArgoSpares says that an object stays when its Application is deleted.
func ArgoSpares(o *object.Object) bool {
	optedOut := strings.Contains(o.Annotations[argoSyncOptions], "Delete=false") || o.Annotations[v1alpha1.AnnotationHelmPolicy] == "keep"
	return optedOut || o.Kind == object.KindDefinition || len(o.OwnerReferences) > 0
}

// ArgoNeverPrunes says that an object stays when it is taken out of its Application, so that it is left on purpose.
func ArgoNeverPrunes(o *object.Object) bool {
	return strings.Contains(o.Annotations[argoSyncOptions], "Prune=false")
}

func readFlux(kind schema.GroupKind, content object.Content) (Spec, error) {
	flux, err := decode[struct {
		Spec struct {
			Prune          bool   `json:"prune"`
			Suspend        bool   `json:"suspend"`
			DeletionPolicy string `json:"deletionPolicy"`
			// KubeConfig is set if the objects are in another cluster.
			KubeConfig *struct{} `json:"kubeConfig"`
		} `json:"spec"`
		Status struct {
			Inventory struct {
				Entries []struct {
					ID string `json:"id"`
				} `json:"entries"`
			} `json:"inventory"`
		} `json:"status"`
	}](content)
	if err != nil || flux.Spec.Suspend {
		return Spec{}, err
	}
	if flux.Spec.KubeConfig != nil {
		return Spec{Remote: true}, nil
	}
	if kind == KindHelmRelease {
		return Spec{Prunes: true}, nil
	}

	spec := Spec{Prunes: flux.Spec.Prune, Inventory: map[object.Ref]bool{}}
	switch flux.Spec.DeletionPolicy {
	case "Delete", "WaitForTermination":
		spec.Prunes = true
	case "Orphan":
		spec.Prunes = false
	}
	for _, entry := range flux.Status.Inventory.Entries {
		// An entry is NAMESPACE_NAME_GROUP_KIND, with two underscores for each colon in the name.
		parts := strings.Split(entry.ID, "_")
		if n := len(parts); n >= 4 {
			name := strings.ReplaceAll(strings.Join(parts[1:n-2], "_"), "__", ":")
			spec.Inventory[object.Ref{Kind: schema.GroupKind{Group: parts[n-2], Kind: parts[n-1]}, Namespace: parts[0], Name: name}] = true
		}
	}
	return spec, nil
}

func readApplication(content object.Content) (Spec, error) {
	application, err := decode[struct {
		Spec struct {
			Destination struct {
				Server string `json:"server"`
				Name   string `json:"name"`
			} `json:"destination"`
		} `json:"spec"`
		Status struct {
			Resources []struct {
				Group     string `json:"group"`
				Kind      string `json:"kind"`
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"resources"`
		} `json:"status"`
	}](content)
	destination := application.Spec.Destination
	local := destination.Server == "https://kubernetes.default.svc" || destination.Name == "in-cluster"
	spec := Spec{Prunes: local, Remote: !local, Inventory: map[object.Ref]bool{}}
	for _, r := range application.Status.Resources {
		spec.Inventory[object.Ref{Kind: schema.GroupKind{Group: r.Group, Kind: r.Kind}, Namespace: r.Namespace, Name: r.Name}] = true
	}
	return spec, err
}
