package registration

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
)

const (
	annotationInject = "cert-manager.io/inject-ca-from"
	// These two list the keys that came from Belay's options, so that a key goes when its option does.
	annotationOwnLabels      = "belay.dev/configured-labels"
	annotationOwnAnnotations = "belay.dev/configured-annotations"
)

// describe gives a configuration its name, labels and annotations. One that has to be
// created again gets back those that it had, such as the ones by which Helm knows it.
func (c *controller) describe(memory *configuration, next client.Object, exists bool) {
	if exists {
		memory.labels, memory.annotations = next.GetLabels(), next.GetAnnotations()
	}
	labels, annotations := map[string]string{}, map[string]string{}
	if !exists && c.CertificateName != "" {
		annotations[annotationInject] = c.Namespace + "/" + c.CertificateName
	}
	maps.Copy(labels, memory.labels)
	maps.Copy(annotations, memory.annotations)
	configure := func(current, configured map[string]string, record string) {
		for key := range strings.SplitSeq(annotations[record], ",") {
			delete(current, key)
		}
		maps.Copy(current, configured)
		if delete(annotations, record); len(configured) > 0 {
			annotations[record] = strings.Join(slices.Sorted(maps.Keys(configured)), ",")
		}
	}
	configure(labels, c.Labels, annotationOwnLabels)
	configure(annotations, c.Annotations, annotationOwnAnnotations)
	next.SetName(route.Configuration)
	next.SetLabels(labels)
	next.SetAnnotations(annotations)
}

// own gives a configuration the owner with which the garbage collector takes it away, and
// says whether it should be stored. A webhook that outlived Belay would block what it covers.
//
// The collector waits for all owners of an object, so there can be only one. That is Belay's
// namespace, or a ClusterRole where a tool removes everything but the namespace and objects with owners.
func (c *controller) own(ctx context.Context, view *inventory.View, next client.Object) (bool, error) {
	if c.Namespace == "" {
		return true, nil
	}
	ns, err := view.Read(object.Mark{Ref: object.Ref{Kind: object.KindNamespace, Name: c.Namespace}})
	if ns == nil {
		return false, cmp.Or(err, fmt.Errorf("namespace %s, which --namespace names, doesn't exist", c.Namespace))
	}
	if c.OwnerRole == "" || ns.Terminating() {
		next.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "Namespace", Name: ns.Name, UID: ns.UID}})
		return next.GetUID() != "" || !ns.Terminating(), nil
	}
	if owners := next.GetOwnerReferences(); len(owners) == 1 && owners[0].Kind == "ClusterRole" && owners[0].Name == c.OwnerRole {
		return true, nil
	}
	role, err := c.roles.Get(ctx, c.OwnerRole, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the ClusterRole that --webhook-owner-role names: %w", err)
	}
	next.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}})
	return role.DeletionTimestamp == nil, nil
}
