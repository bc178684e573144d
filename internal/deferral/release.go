package deferral

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// The keys by which Helm 3 and 4 know the objects of a release.
const (
	AnnotationRelease   = "meta.helm.sh/release-name"
	annotationNamespace = "meta.helm.sh/release-namespace"
)

// ManagedByHelm is the label that Helm puts on every object of a release.
var ManagedByHelm = labels.Set{"app.kubernetes.io/managed-by": "Helm"}

// A release is stored compressed, and a tenant can write one of any size.
const maxRelease = 16 << 20

var secrets = corev1.SchemeGroupVersion.WithResource("secrets")

// releaseOf names the release that installed an object. Its fields are empty if none did.
func releaseOf(o *policy.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Annotations[annotationNamespace], Name: o.Annotations[AnnotationRelease]}
}

// revisions lists, live, the Secrets in which Helm stores a release's revisions.
func revisions(ctx context.Context, api *kube.Client, release types.NamespacedName) (found []*policy.Object, err error) {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": release.Name})
	if err != nil || release.Name == "" || len(validation.IsDNS1123Label(release.Namespace)) > 0 {
		// Helm can't have stored a release of such a name.
		return nil, nil
	}
	_, err = api.Each(ctx, secrets, release.Namespace, metav1.ListOptions{LabelSelector: selector.String()}, func(m *metav1.ObjectMeta) {
		found = append(found, policy.NewObject(schema.GroupKind{Kind: "Secret"}, m))
	})
	if err != nil {
		return nil, fmt.Errorf("reading Helm release %s: %w", release, err)
	}
	return found, nil
}

// storedRelease is the part of Helm's record that says what an uninstall deletes, and since when.
type storedRelease struct {
	Version int64 `json:"version"`
	Info    struct {
		Deleted time.Time `json:"deleted"`
	} `json:"info"`
	Manifest string `json:"manifest"`
}

func readRelease(ctx context.Context, api *kube.Client, storage *policy.Object) (*storedRelease, error) {
	whole, err := api.Dynamic.Resource(secrets).Namespace(storage.Namespace).Get(ctx, storage.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	// Helm encodes the record once, and the Secret does so again.
	text, _, _ := unstructured.NestedString(whole.Object, "data", "release")
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(text))))
	release := &storedRelease{}
	if err == nil {
		err = jsonv2.UnmarshalRead(io.LimitReader(unpacked, maxRelease), release)
	}
	if err != nil {
		return nil, fmt.Errorf("decoding %s, of which Belay reads at most %d MiB: %w", storage.Ref, maxRelease>>20, err)
	}
	return release, nil
}

// manifest is the part of an object in a release that names it.
type manifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name, Namespace string
		Annotations     struct {
			Policy string `json:"helm.sh/resource-policy"`
		}
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

// deleted lists the objects that the uninstall deletes. Those of kinds that are no longer served don't exist.
func (r *storedRelease) deleted(namespace string, kinds policy.Kinds) (map[policy.Ref]bool, error) {
	refs := map[policy.Ref]bool{}
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(r.Manifest)); ; {
		var document manifest
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return refs, nil
		} else if err != nil {
			return nil, fmt.Errorf("decoding the release's manifest: %w", err)
		}
		objects := []manifest{document}
		if strings.HasSuffix(document.Kind, "List") && json.Unmarshal(document.Items, &objects) != nil {
			objects = []manifest{document}
		}
		for _, m := range objects {
			ref := policy.Ref{Kind: m.GroupVersionKind().GroupKind(), Name: m.Metadata.Name}
			served, ok := kinds[ref.Kind]
			if served.Namespaced {
				ref.Namespace = cmp.Or(m.Metadata.Namespace, namespace)
			}
			if ok && !strings.EqualFold(strings.TrimSpace(document.Metadata.Annotations.Policy), "keep") {
				refs[ref] = true
			}
		}
	}
}

// Reinstalled says whether the release of a record has been installed again. Helm then adopts the
// objects that are left, without changing them, so nothing on an object itself can tell.
func Reinstalled(ctx context.Context, api *kube.Client, r *Record) (bool, error) {
	found, err := revisions(ctx, api, types.NamespacedName{Namespace: r.Spec.Release.Namespace, Name: r.Spec.Release.Name})
	return slices.ContainsFunc(found, func(o *policy.Object) bool {
		return o.UID != r.Spec.Release.StorageUID && o.Labels["status"] != "superseded" && !o.Created.Before(r.CreationTimestamp.Time)
	}), err
}

// Belongs says whether an object is still the one whose delete was deferred, and still the release's to delete.
func Belongs(r *Record, d v1alpha1.DeferredDelete, live *policy.Object) bool {
	return live != nil && live.UID == d.UID && !live.Terminating() && !live.Kept() &&
		releaseOf(live) == types.NamespacedName{Namespace: r.Spec.Release.Namespace, Name: r.Spec.Release.Name}
}
