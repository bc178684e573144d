package policy_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	markKey    = v1alpha1.AnnotationOwner
	bindingKey = v1alpha1.AnnotationBindings
	keepKey    = v1alpha1.AnnotationKeep
)

var (
	secret      = schema.GroupKind{Kind: "Secret"}
	configMap   = schema.GroupKind{Kind: "ConfigMap"}
	pod         = schema.GroupKind{Kind: "Pod"}
	account     = schema.GroupKind{Kind: "ServiceAccount"}
	role        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "Role"}
	roleBinding = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}
	netPolicy   = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	widget      = schema.GroupKind{Group: "example.com", Kind: "Widget"}
	// A Gadget is cluster-scoped.
	gadget = schema.GroupKind{Group: "example.com", Kind: "Gadget"}

	errDown = errors.New("the API server doesn't answer")
	epoch   = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
)

func servedKinds() object.Kinds {
	kinds := object.Kinds{}
	for kind, names := range map[schema.GroupKind]string{
		secret: "secrets", configMap: "configmaps cm", pod: "pods po", account: "serviceaccounts sa", role: "roles",
		roleBinding: "rolebindings", netPolicy: "networkpolicies", widget: "widgets", gadget: "gadgets",
		object.KindNamespace: "namespaces ns", object.KindDefinition: "customresourcedefinitions crd",
	} {
		plural := strings.Fields(names)
		kinds[kind] = object.Served{
			Resource: schema.GroupVersionResource{Group: kind.Group, Version: "v1", Resource: plural[0]}, ShortNames: plural[1:],
			Namespaced: kind != gadget && kind != object.KindNamespace && kind != object.KindDefinition, Deletable: true,
		}
	}
	return kinds
}

func decode[T any](text string) T {
	var out T
	if err := yaml.UnmarshalStrict([]byte(text), &out); err != nil {
		panic(fmt.Sprintf("%s: %v", text, err))
	}
	return out
}

// ownershipPolicy makes a policy that is in force from the fields of its spec, in
// YAML's flow style. Unless they say otherwise, Widgets own Secrets.
func ownershipPolicy(name, fields string) v1alpha1.OwnershipPolicy {
	p := v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: decode[v1alpha1.OwnershipPolicySpec]("{" + fields + "}")}
	if p.Spec.Children.Kinds == nil {
		p.Spec.Children.Kinds = []v1alpha1.Kind{{Kind: secret.Kind}}
	}
	if p.Spec.Owner.Kind == "" {
		p.Spec.Owner.Group, p.Spec.Owner.Kind = widget.Group, widget.Kind
	}
	p.Status.StampedKinds = append(slices.Clone(p.Spec.Children.Kinds), v1alpha1.Kind{Group: p.Spec.Owner.Group, Kind: p.Spec.Owner.Kind})
	return p
}

// world is a cluster in memory. Its cache shows the truth, but for the objects that lag.
type world struct {
	set     *policy.Set
	kinds   object.Kinds
	now     time.Time
	objects map[object.Ref]*object.Object
	// lagging has what the cache shows in place of an object; nil is a miss.
	lagging    map[object.Ref]*object.Object
	departures []*object.Tombstone
	bodies     map[types.UID]object.Content
	failing    map[schema.GroupKind]bool
	serial     int
	wholeReads int
}

// newWorld has the namespaces shop and depot, and policies named p0, p1 and so on.
func newWorld(specs ...string) *world {
	w := &world{
		kinds: servedKinds(), now: epoch, objects: map[object.Ref]*object.Object{}, lagging: map[object.Ref]*object.Object{},
		bodies: map[types.UID]object.Content{}, failing: map[schema.GroupKind]bool{},
	}
	w.add(object.KindNamespace, "shop", labelled("tier", "prod"))
	w.add(object.KindNamespace, "depot")
	w.add(object.KindDefinition, "widgets.example.com")
	w.add(object.KindDefinition, "gadgets.example.com")
	w.policies(specs...)
	return w
}

func (w *world) policies(specs ...string) {
	policies := make([]v1alpha1.OwnershipPolicy, len(specs))
	for i, spec := range specs {
		policies[i] = ownershipPolicy(fmt.Sprint("p", i), spec)
	}
	w.compile(policies...)
}

func (w *world) compile(policies ...v1alpha1.OwnershipPolicy) {
	w.set = policy.Compile(policy.Input{Ownership: policies, Kinds: w.kinds, Namespace: "belay-system", Previous: w.set})
}

// edit changes a private copy of an object.
type edit func(*object.Object)

func edited(o *object.Object, edits ...edit) *object.Object {
	out := *o
	out.Labels, out.Annotations = map[string]string{}, map[string]string{}
	maps.Copy(out.Labels, o.Labels)
	maps.Copy(out.Annotations, o.Annotations)
	out.Finalizers, out.OwnerReferences = slices.Clone(o.Finalizers), slices.Clone(o.OwnerReferences)
	for _, e := range edits {
		e(&out)
	}
	return &out
}

func marked(text string) edit          { return annotated(markKey, text) }
func annotated(key, value string) edit { return func(o *object.Object) { o.Annotations[key] = value } }
func labelled(key, value string) edit  { return func(o *object.Object) { o.Labels[key] = value } }
func finalized(names ...string) edit   { return func(o *object.Object) { o.Finalizers = names } }

func without(key string) edit {
	return func(o *object.Object) {
		delete(o.Annotations, key)
		delete(o.Labels, key)
	}
}

func referring(owners ...*object.Object) edit {
	return func(o *object.Object) {
		o.OwnerReferences = nil
		for _, owner := range owners {
			version, kind := owner.Kind.WithVersion("v1").ToAPIVersionAndKind()
			o.OwnerReferences = append(o.OwnerReferences, metav1.OwnerReference{APIVersion: version, Kind: kind, Name: owner.Name, UID: owner.UID})
		}
	}
}

// replaced drops what Belay wrote, as a dispatcher does that replaces the whole object.
func replaced(o *object.Object) {
	delete(o.Annotations, bindingKey)
	maps.DeleteFunc(o.Labels, func(key, _ string) bool {
		return key == v1alpha1.LabelManaged || strings.HasPrefix(key, v1alpha1.LabelOwnerPrefix)
	})
	o.Finalizers = slices.DeleteFunc(o.Finalizers, func(name string) bool { return strings.HasPrefix(name, "belay.dev/") })
}

func orphaning(o *object.Object) { o.Orphaning = true }

// draft makes an object that is not stored. A namespaced one is in shop unless the name says otherwise.
func draft(kind schema.GroupKind, name string, edits ...edit) *object.Object {
	ref := object.Ref{Kind: kind, Name: name}
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		ref.Namespace, ref.Name = namespace, rest
	} else if namespaced[kind].Namespaced {
		ref.Namespace = "shop"
	}
	return edited(&object.Object{Ref: ref}, edits...)
}

var namespaced = servedKinds()

func (w *world) store(o *object.Object) *object.Object {
	w.serial++
	o = edited(o)
	if o.UID == "" {
		// Scrambled, since nothing may depend on the order of UIDs.
		o.UID, o.Created = types.UID(fmt.Sprintf("%08x", uint32(w.serial)*2654435761)), w.now
	}
	o.ResourceVersion = fmt.Sprint(w.serial)
	w.objects[o.Ref] = o
	return o
}

// add creates an object behind the webhook's back.
func (w *world) add(kind schema.GroupKind, name string, edits ...edit) *object.Object {
	return w.store(draft(kind, name, edits...))
}

// create creates an object through the webhook.
func (w *world) create(kind schema.GroupKind, name string, edits ...edit) *object.Object {
	o, _ := w.set.Ownership.Admit(nil, draft(kind, name, edits...), w)
	return w.store(o)
}

func (w *world) live(o *object.Object) *object.Object { return w.objects[o.Ref] }

// change updates an object behind the webhook's back.
func (w *world) change(o *object.Object, edits ...edit) *object.Object {
	return w.store(edited(w.live(o), edits...))
}

// update updates an object through the webhook.
func (w *world) update(o *object.Object, edits ...edit) *object.Object {
	o, _ = w.set.Ownership.Admit(w.live(o), edited(w.live(o), edits...), w)
	return w.store(o)
}

func (w *world) terminate(o *object.Object, edits ...edit) *object.Object {
	return w.change(o, append(edits, func(o *object.Object) { o.Deleted = w.now })...)
}

// remove deletes an object in Belay's sight.
func (w *world) remove(o *object.Object) {
	w.departures = append(w.departures, &object.Tombstone{Object: w.live(o), At: w.now})
	w.vanish(o)
}

// vanish deletes an object unseen.
func (w *world) vanish(o *object.Object) { delete(w.objects, o.Ref) }

func (w *world) decide(child *object.Object, prune ...types.UID) (ownership.Decision, error) {
	return w.set.Ownership.Decide(w.live(child), w, ownership.Circumstances{Now: w.now, Prune: prune})
}

func (w *world) located(m object.Mark) bool {
	return m.Name != "" && (m.Namespace != "" || !w.kinds[m.Kind].Namespaced)
}

func withUID(objects map[object.Ref]*object.Object, m object.Mark) *object.Object {
	for _, o := range objects {
		if o != nil && o.UID == m.UID && o.Kind == m.Kind {
			return o
		}
	}
	return nil
}

func (w *world) Cached(m object.Mark) *object.Object {
	if _, served := w.kinds[m.Kind]; !served {
		return nil
	}
	if m.UID == "" {
		if o, lags := w.lagging[m.Ref]; lags {
			return o
		}
		return w.objects[m.Ref]
	}
	if o := withUID(w.objects, m); o != nil {
		if _, lags := w.lagging[o.Ref]; !lags {
			return o
		}
	}
	return withUID(w.lagging, m)
}

func (w *world) Tombstone(m object.Mark) *object.Tombstone {
	for _, d := range slices.Backward(w.departures) {
		if _, lags := w.lagging[d.Object.Ref]; !lags && (d.Object.UID == m.UID || m.UID == "" && d.Object.Ref == m.Ref) {
			return d
		}
	}
	return nil
}

func (w *world) Read(m object.Mark) (*object.Object, error) {
	switch _, served := w.kinds[m.Kind]; {
	case !served:
		return nil, object.ErrNotServed
	case w.failing[m.Kind]:
		return nil, errDown
	case w.located(m):
		return w.objects[m.Ref], nil
	}
	return withUID(w.objects, m), nil
}

func (w *world) Definition(kind schema.GroupKind) (*object.Object, bool, error) {
	if kind.Group != "example.com" {
		return nil, false, nil
	}
	definition, err := w.Read(object.Mark{Ref: object.Ref{Kind: object.KindDefinition, Name: strings.ToLower(kind.Kind) + "s.example.com"}})
	return definition, true, err
}

func (w *world) Content(o *object.Object) (object.Content, error) {
	w.wholeReads++
	if w.failing[o.Kind] {
		return nil, errDown
	}
	content := object.Content{"kind": o.Kind.Kind, "metadata": object.Content{"name": o.Name, "labels": o.Labels, "annotations": o.Annotations}}
	maps.Copy(content, w.bodies[o.UID])
	return content, nil
}

func (w *world) List(kind schema.GroupKind, namespace string) (found []*object.Object, _ error) {
	if w.failing[kind] {
		return nil, errDown
	}
	for _, o := range w.objects {
		if o.Kind == kind && cmp.Or(namespace, o.Namespace) == o.Namespace {
			found = append(found, o)
		}
	}
	return found, nil
}

func (w *world) Inside(container *object.Object) ([]*object.Object, error) {
	var inside []*object.Object
	for _, o := range w.objects {
		if container.Kind == object.KindNamespace && o.Namespace == container.Name || w.kinds[o.Kind].Resource.GroupResource().String() == container.Name {
			if w.failing[o.Kind] {
				return nil, errDown
			}
			inside = append(inside, o)
		}
	}
	return inside, nil
}

// claims sums an object's binding up as "name:state name:state".
func claims(o *object.Object) string {
	binding, err := ownership.ReadBinding(o)
	if err != nil {
		return err.Error()
	}
	return summary(binding.Claims)
}

func summary(claims []ownership.Claim) string {
	var parts []string
	for _, claim := range claims {
		parts = append(parts, claim.Owner.Name+":"+string(claim.State))
	}
	return strings.Join(parts, " ")
}

// metadata prints what Belay may write, so that two objects can be compared.
func metadata(o *object.Object) string {
	return fmt.Sprint(o.Labels, o.Annotations, o.Finalizers, len(o.OwnerReferences))
}
