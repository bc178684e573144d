package files

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/policy/object"
)

// This file gives a manifest what a cluster would have added to it.

// longAgo is when a manifest's object was created: before any deletion that it could be asked about.
var longAgo = metav1.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// applyDefaults fills in the fields outside the metadata that a manifest leaves to the cluster.
// A field of the wrong type is left alone, for decoding to report.
func applyDefaults(o *unstructured.Unstructured) {
	setIfAbsent := func(value any, path ...string) {
		if _, present, _ := unstructured.NestedFieldNoCopy(o.Object, path...); !present {
			_ = unstructured.SetNestedField(o.Object, value, path...)
		}
	}
	// `kubectl create --dry-run` writes an empty status.
	if status, _ := o.Object["status"].(map[string]any); len(status) == 0 {
		delete(o.Object, "status")
	}
	switch o.GroupVersionKind().GroupKind() {
	case object.KindNamespace:
		setIfAbsent([]any{string(corev1.FinalizerKubernetes)}, "spec", "finalizers")
	case object.KindDeployment, object.KindStatefulSet:
		setIfAbsent(int64(1), "spec", "replicas")
		replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
		setIfAbsent(map[string]any{"readyReplicas": replicas}, "status")
	case object.KindDaemonSet:
		setIfAbsent(map[string]any{"numberReady": int64(1)}, "status")
	case object.KindPod:
		setIfAbsent(map[string]any{"phase": "Running", "conditions": []any{map[string]any{"type": "Ready", "status": "True"}}}, "status")
	case object.KindSecret:
		plain, _, _ := unstructured.NestedStringMap(o.Object, "stringData")
		for key, value := range plain {
			_ = unstructured.SetNestedField(o.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
		}
		delete(o.Object, "stringData")
	}
}

// complete adds the objects that the others imply, gives each an identity, and resolves ownerReferences.
func (f *Files) complete(objects []*entry) []*entry {
	byRef := map[object.Ref]*entry{}
	for _, o := range objects {
		byRef[o.ref()] = o
	}
	imply := func(kind schema.GroupKind, namespace, name, body string) {
		o := &entry{kind: kind.WithVersion("v1"), meta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if byRef[o.ref()] == nil {
			o.whole = fmt.Appendf(nil, `{"apiVersion":"v1","kind":%q%s}`, kind.Kind, body)
			byRef[o.ref()], objects = o, append(objects, o)
		}
	}
	for _, o := range objects {
		// An export's namespace may be terminating, so none is made up for it.
		if o.meta.Namespace != "" && !o.exported() {
			imply(object.KindNamespace, "", o.meta.Namespace, `,"spec":{"finalizers":["kubernetes"]}`)
		}
	}
	for _, o := range objects {
		liveNamespace := o.kind.GroupKind() == object.KindNamespace && o.meta.DeletionTimestamp == nil
		if liveNamespace && f.discovery.Origin == cluster.FromManifests {
			imply(object.KindServiceAccount, o.meta.Name, "default", "")
		}
	}
	for _, o := range objects {
		f.resolveOwners(o, byRef)
	}
	for _, o := range objects {
		o.identify()
	}
	return objects
}

// resolveOwners matches ownerReferences to owners by name, where either side has no UID.
// An owner that has a UID other than the reference's is a different object, as in a cluster.
func (f *Files) resolveOwners(o *entry, byRef map[object.Ref]*entry) {
	for i, reference := range o.meta.OwnerReferences {
		ref := object.Ref{Kind: object.ReferenceKind(reference), Name: reference.Name}
		if f.byKind[ref.Kind].Namespaced {
			ref.Namespace = o.meta.Namespace
		}
		uid := cmp.Or(reference.UID, stableUID(ref.String()))
		if owner := byRef[ref]; owner != nil && (owner.meta.UID == "" || reference.UID == "") {
			uid = cmp.Or(owner.meta.UID, stableUID(ref.String()))
		}
		o.meta.OwnerReferences[i].UID = uid
	}
}

func (e *entry) identify() {
	m := &e.meta
	m.UID = cmp.Or(m.UID, stableUID(e.ref().String()))
	if m.CreationTimestamp.IsZero() {
		m.CreationTimestamp = longAgo
	}
	if e.exported() {
		return
	}
	m.ResourceVersion, m.Generation = "1", cmp.Or(m.Generation, 1)
	if e.kind.GroupKind() == object.KindNamespace {
		metav1.SetMetaDataLabel(m, corev1.LabelMetadataName, m.Name)
	}
}

// stableUID is the same in every run, so that output can be compared.
func stableUID(name string) types.UID {
	sum := sha256.Sum256([]byte(name))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
}
