package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestEachWayOfNamingAnOwnerStampsTheCreateAndCascades(t *testing.T) {
	t.Parallel()
	const key, namespaceKey = "example.com/parent", "example.com/parent-namespace"
	type source = v1alpha1.Source
	type from = v1alpha1.OwnerFrom
	reference := func(child *corev1.Secret, owner client.Object) {
		child.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Widget", Name: owner.GetName(), UID: owner.GetUID()}}
	}
	for name, c := range map[string]struct {
		from *from
		// near puts the child in its owner's namespace.
		near bool
		mark func(child *corev1.Secret, owner client.Object)
	}{
		"DefaultMark": {mark: func(c *corev1.Secret, o client.Object) {
			harness.Marked(c, "Widget.example.com/"+o.GetNamespace()+"/"+o.GetName())
		}},
		"DefaultMarkWithASuffix": {near: true, mark: func(c *corev1.Secret, o client.Object) {
			harness.Annotated(c, v1alpha1.AnnotationOwner+".writer", "Widget.example.com/"+o.GetName())
		}},
		"OwnerReference": {from: &from{OwnerReferences: true}, near: true, mark: reference},
		"DefaultMarkBesideOwnerReferences": {from: &from{OwnerReferences: true}, mark: func(c *corev1.Secret, o client.Object) {
			harness.Marked(c, "Widget.example.com/"+o.GetNamespace()+"/"+o.GetName())
		}},
		"UIDInALabel": {from: &from{UID: &source{Label: key}}, mark: func(c *corev1.Secret, o client.Object) {
			harness.Labelled(c, key, string(o.GetUID()))
		}},
		"UIDInAnAnnotationWithAPattern": {from: &from{UID: &source{Annotation: key, Pattern: `^uid=(.+)$`}}, mark: func(c *corev1.Secret, o client.Object) {
			harness.Annotated(c, key, "uid="+string(o.GetUID()))
		}},
		"NameInALabel": {from: &from{Name: &source{Label: key}}, near: true, mark: func(c *corev1.Secret, o client.Object) {
			harness.Labelled(c, key, o.GetName())
		}},
		"NamespaceAndNameInOneAnnotation": {from: &from{Name: &source{Annotation: key}}, mark: func(c *corev1.Secret, o client.Object) {
			harness.Annotated(c, key, o.GetNamespace()+"/"+o.GetName())
		}},
		"NamespaceAndNameInTwoLabels": {from: &from{Name: &source{Label: key}, Namespace: &source{Label: namespaceKey}}, mark: func(c *corev1.Secret, o client.Object) {
			harness.Labelled(harness.Labelled(c, key, o.GetName()), namespaceKey, o.GetNamespace())
		}},
		"OwnNameWithAPattern": {from: &from{Name: &source{Field: "name", Pattern: `^(.+)-credentials$`}}, near: true, mark: func(c *corev1.Secret, o client.Object) {
			c.Name = o.GetName() + "-credentials"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Shared(t)
			policy := e.Ownership(harness.Widgets, harness.Secrets)
			policy.Spec.Owner.From = c.from
			e.Apply(policy)
			home := e.Namespace().Name
			where := home
			if !c.near {
				where = e.Namespace().Name
			}
			owner, other := cluster.Widget.New(home, "owner"), cluster.Widget.New(home, "other")
			e.Create(owner, other)
			child, others, unmarked := harness.Secret(where, "child"), harness.Secret(where, "others"), harness.Secret(where, "unmarked")
			c.mark(child, owner)
			c.mark(others, other)

			e.Expect(e.Create(child, others, unmarked)).To(BeEmpty())
			e.Expect(child).To(And(harness.BeBoundTo(owner), harness.HaveFinalizer(v1alpha1.FinalizerChild)))
			e.Expect(child.Annotations).To(HaveKeyWithValue(v1alpha1.AnnotationBindings, ContainSubstring(string(owner.GetUID()))))
			e.Expect(unmarked).To(harness.BeUnstamped())
			e.Bound(owner, child)

			e.Delete(owner)
			e.Gone(owner, child)
			e.Stays(others, unmarked)
		})
	}
}

func TestAFixedOwnerTakesOnlyTheChildrenThatThePolicySelects(t *testing.T) {
	e := harness.Shared(t)
	home, away := e.Namespace().Name, e.Namespace().Name
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Owner.From = &v1alpha1.OwnerFrom{Name: &v1alpha1.Source{Value: "app"}, Namespace: &v1alpha1.Source{Value: home}}
	policy.Spec.Children.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"part-of": "app"}}
	policy.Spec.Children.Match = `!child.metadata.name.startsWith("backup")`
	e.Apply(policy)
	owner := cluster.Widget.New(home, "app")
	child := harness.Labelled(harness.Secret(away, "child"), "part-of", "app")
	unmatched, unselected := harness.Labelled(harness.Secret(away, "backup"), "part-of", "app"), harness.Secret(away, "unselected")
	e.Create(owner, child, unmatched, unselected)
	e.Expect(child).To(harness.BeBoundTo(owner))
	e.Expect([]*corev1.Secret{unmatched, unselected}).To(HaveEach(harness.BeUnstamped()))
	e.Bound(owner, child)

	e.Delete(owner)
	e.Gone(owner, child)
	e.Stays(unmatched, unselected)
}

func TestAnOwnerThatThePolicyDoesNotAllowIsNotBound(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Owner.NamespaceSelector = nil
	policy.Spec.Owner.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"may-own": "true"}}
	e.Apply(policy)
	ns := e.Namespace().Name
	distant := harness.Labelled(cluster.Widget.New(e.Namespace().Name, "distant"), "may-own", "true")
	unlabelled := cluster.Widget.New(ns, "unlabelled")

	var children []client.Object
	for _, owner := range []client.Object{distant, unlabelled} {
		child := harness.Marked(harness.Secret(ns, owner.GetName()), e.Mark(owner))
		e.Expect(e.Create(owner, child)).To(ConsistOf(ContainSubstring("not bound")))
		e.Expect(child.Labels).NotTo(HaveKey(v1alpha1.LabelManaged))
		e.Delete(owner)
		e.Gone(owner)
		children = append(children, child)
	}
	e.Stays(children...)
}

func TestChildrenAndOwnersMayBeOfAnyKindAndScope(t *testing.T) {
	t.Parallel()
	kinds := map[string]struct {
		kind v1alpha1.Kind
		make func(e *harness.Env, namespace, name string) client.Object
	}{
		"ConfigMap": {harness.ConfigMaps, func(_ *harness.Env, ns, name string) client.Object { return harness.ConfigMap(ns, name) }},
		"Widget":    {harness.Widgets, func(_ *harness.Env, ns, name string) client.Object { return cluster.Widget.New(ns, name) }},
		"Gadget":    {harness.Gadgets, func(e *harness.Env, _, name string) client.Object { return cluster.Gadget.New("", e.Name(name)) }},
		"PersistentVolume": {v1alpha1.Kind{Kind: "PersistentVolume"}, func(e *harness.Env, _, name string) client.Object {
			return unboundVolume(e.Name(name))
		}},
	}
	for ownerName, ownerKind := range kinds {
		t.Run("OwnedByA"+ownerName, func(t *testing.T) {
			e := harness.Shared(t)
			policy := e.Ownership(ownerKind.kind)
			policy.Spec.Children.Selector = e.Selector()
			for _, childKind := range kinds {
				policy.Spec.Children.Kinds = append(policy.Spec.Children.Kinds, childKind.kind)
			}
			e.Apply(policy)
			owner, away := ownerKind.make(e, e.Namespace().Name, "owner"), e.Namespace().Name
			e.Create(owner)

			var children []client.Object
			for _, childKind := range kinds {
				child := harness.Marked(childKind.make(e, away, "child"), e.Mark(owner))
				child.SetLabels(e.Labels())
				e.Expect(e.Create(child)).To(BeEmpty())
				e.Expect(child).To(harness.BeBoundTo(owner))
				children = append(children, child)
			}
			e.Bound(owner, children...)

			e.Delete(owner)
			e.Gone(append(children, owner)...)
		})
	}
}

func unboundVolume(name string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:       name,
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "none.example.com", VolumeHandle: name}},
		},
	}
}

func TestAClusterScopedChildGoesWithTheNamespacedOwnerItRefersTo(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Gadgets)
	policy.Spec.Children.Selector = e.Selector()
	policy.Spec.Owner.From = &v1alpha1.OwnerFrom{OwnerReferences: true}
	e.Apply(policy)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	e.Create(owner)
	child := cluster.Gadget.New("", e.Name("child"))
	child.SetLabels(e.Labels())
	child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, cluster.Widget.GVK())})
	e.Create(child)
	e.Expect(child).To(harness.BeBoundTo(owner))
	e.Bound(owner, child)

	e.Delete(owner)
	e.Gone(owner, child)
}
