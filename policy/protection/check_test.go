package protection

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// world is a World in memory.
type world struct{ *gt.World }

func (w world) Selectable(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	return w.List(kind, namespace)
}

func (w world) Known(kind schema.GroupKind) ([]*object.Object, error) { return w.List(kind, "") }

func (w world) Recall(ref object.Ref) (*object.Object, error) { return w.Get(ref) }

func (w world) Fields(objects []*object.Object) (map[types.UID]Fields, error) {
	fields := map[types.UID]Fields{}
	for _, o := range objects {
		content, err := w.Content(o)
		if err != nil {
			return nil, err
		}
		fields[o.UID] = Extract(content, []string{"spec.users[].secret", "spec.users[].namespace"})
	}
	return fields, nil
}

func (w world) InUse(definition *object.Object) (bool, error) {
	inside, err := w.Inside(definition)
	return len(inside) > 0, err
}

func (w world) Selected(kinds []schema.GroupKind, namespace string, selector labels.Selector) (selected []*object.Object, _ error) {
	for _, kind := range kinds {
		objects, err := w.List(kind, namespace)
		if err != nil {
			return nil, err
		}
		selected = append(selected, slices.DeleteFunc(objects, func(o *object.Object) bool { return !selector.Matches(labels.Set(o.Labels)) })...)
	}
	return selected, nil
}

func (w world) Overridden(types.UID) (bool, error) { return false, nil }

func (w world) Operators() graph.Operators { return w.World }

// protect compiles a policy with the status that Belay would give it.
func (w world) protect(t *testing.T, spec string) Set {
	policies := []v1alpha1.ProtectionPolicy{*policyOf(t, spec)}
	set := NewSet(policies, &w.Ownership, w.Kinds, "belay-system")
	// A kind that fails shows again when a delete is checked.
	policies[0].Status, _ = set.Census(set.Policies[0], w, gt.Now)
	return set
}

// scene has two namespaces, a Secret in each and a Database in the first, which names the Secret beside it.
type scene struct {
	world
	shop, vault, password, remote, database *object.Object
}

func newScene() *scene {
	w := gt.New("{owner: {group: example.com, kind: Database, namespaceSelector: {}}, children: {kinds: [{kind: Secret}]}}")
	return &scene{
		world: world{w}, shop: w.Namespace("shop"), vault: w.Namespace("vault"),
		password: w.Add(object.KindSecret, "shop/password"), remote: w.Add(object.KindSecret, "vault/remote"),
		database: w.Add(gt.Database, "shop/orders", gt.Body("spec: {users: [{secret: password}]}")),
	}
}

// operator adds a workload that runs on some objects.
func (s *scene) operator(support ...*object.Object) {
	s.Supports[s.Add(object.KindDeployment, "vault/operator")] = support
}

// remove takes an object out of the world. Later objects still get UIDs of their own.
func (w world) remove(o *object.Object) {
	w.Objects[slices.Index(w.Objects, o)] = &object.Object{}
}

func policyOf(t *testing.T, spec string) *v1alpha1.ProtectionPolicy {
	p := &v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "test"}}
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(spec), &p.Spec)).To(Succeed())
	return p
}

func TestWhatIsRefused(t *testing.T) {
	const (
		databases = "neededBy: {kinds: [{group: example.com, kind: Database}]}"
		always    = "{objects: [{kind: Secret}]}"
		volumes   = "{objects: [{kind: PersistentVolume}]}"
		named     = "{objects: [{kind: Secret, name: {path: 'spec.users[].secret'}}], " + databases + "}"
		remote    = "{objects: [{kind: Secret, namespace: {value: vault}, name: {value: remote}}], " + databases + "}"
		supported = "{objects: [{group: apps, kind: Deployment, withSupport: true}], " + databases + "}"
		finalized = "{objects: [{kind: Secret}], neededBy: {kinds: [{group: example.com, kind: Database}], finalizers: ['example.com/*']}}"
	)
	password := func(s *scene) Request { return Request{Object: s.password} }
	claim := func(reclaimPolicy string) func(*scene) Request {
		return func(s *scene) Request {
			claim := s.Add(object.KindClaim, "shop/data")
			s.Volume(claim, reclaimPolicy)
			return Request{Object: claim}
		}
	}
	swept := func(since time.Duration) func(*scene) Request {
		return func(s *scene) Request {
			s.shop.Deleted = gt.Now.Add(-since)
			return Request{Object: s.password, Caller: Sweeper}
		}
	}
	for name, test := range map[string]struct {
		spec    string
		request func(*scene) Request
		// reason is empty for a delete that passes.
		reason string
	}{
		"always protected":       {always, password, "always protected"},
		"named by a dependent":   {named, password, "needed by Database.example.com/shop/orders"},
		"named by none":          {named, func(s *scene) Request { return Request{Object: s.remote} }, ""},
		"its dependent has gone": {named, func(s *scene) Request { s.database.Kind = gt.Topic; return password(s) }, ""},
		"its dependent is going": {named, func(s *scene) Request { s.database.Deleted = gt.Now; return password(s) }, "needed by"},
		"dependents unknown":     {named, func(s *scene) Request { s.Failing[gt.Database] = true; return password(s) }, "may still be needed"},
		"no awaited finalizer":   {finalized, password, ""},
		"an awaited finalizer":   {finalized, func(s *scene) Request { s.database.Finalizers = []string{"example.com/x"}; return password(s) }, "needed by"},
		"lifted by the label": {always, func(s *scene) Request {
			s.password.Labels[v1alpha1.LabelAllowDelete] = "true"
			return password(s)
		}, ""},
		"its namespace":                   {always, func(s *scene) Request { return Request{Object: s.shop} }, "always protected"},
		"a namespace needed only inside":  {named, func(s *scene) Request { return Request{Object: s.shop} }, ""},
		"a namespace needed from outside": {remote, func(s *scene) Request { return Request{Object: s.vault} }, "needed by"},
		"an owner that cascades to it": {always, func(s *scene) Request {
			s.Add(object.KindSecret, "vault/child", gt.ChildOf(s.database))
			return Request{Object: s.database}
		}, "always protected"},
		"the CRD of its native owner": {always, func(s *scene) Request {
			s.Add(object.KindSecret, "shop/owned", gt.OwnedBy(s.database))
			return Request{Object: s.CRD(gt.Database)}
		}, "always protected"},
		"the claim of a volume that it would destroy": {volumes, claim("Delete"), "always protected"},
		"the claim of a volume that it would scrub":   {volumes, claim("Recycle"), "always protected"},
		"the volume of a protected claim": {"{objects: [{kind: PersistentVolumeClaim}]}", func(s *scene) Request {
			return Request{Object: s.Volume(s.Add(object.KindClaim, "shop/data"), "Retain")}
		}, "always protected"},
		"the claim of a retained volume": {volumes, claim("Retain"), ""},
		"the namespace of that claim":    {volumes, func(s *scene) Request { claim("Delete")(s); return Request{Object: s.shop} }, "always protected"},
		"an orphaning delete of that owner": {always, func(s *scene) Request {
			s.Add(object.KindSecret, "vault/child", gt.ChildOf(s.database))
			return Request{Object: s.database, Propagation: metav1.DeletePropagationOrphan}
		}, ""},
		"a volume whose disk has gone with its claim": {volumes, func(s *scene) Request {
			claim := s.Add(object.KindClaim, "shop/data")
			volume := s.Volume(claim, "Delete")
			s.remove(claim)
			return Request{Object: volume}
		}, ""},
		"a volume with Belay's label": {volumes, func(s *scene) Request {
			return Request{Object: s.Add(object.KindVolume, "disk", gt.Labelled(labelName, "belay"))}
		}, "always protected"},
		"what a workload runs on": {supported, func(s *scene) Request { s.operator(s.remote); return Request{Object: s.remote} }, "needed by"},
		"what it doesn't run on":  {supported, func(s *scene) Request { s.operator(); return Request{Object: s.remote} }, ""},
		"the owner of what it runs on": {supported, func(s *scene) Request {
			owner := s.Add(gt.Topic, "vault/owner")
			s.operator(s.Add(object.KindSecret, "vault/owned", gt.OwnedBy(owner)))
			return Request{Object: owner}
		}, "needed by"},
		"held in a terminating namespace":    {named, swept(time.Minute), "needed by"},
		"let go at the timeout":              {named, swept(2 * time.Hour), ""},
		"never wedging a deletion under way": {always, swept(time.Minute), ""},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), newScene()
			request := test.request(s)
			set := s.protect(t, test.spec)
			request.Now = gt.Now
			refusals, err := set.Check(request, s)
			g.Expect(err).NotTo(HaveOccurred())
			var reasons []string
			for _, refusal := range refusals {
				reasons = append(reasons, refusal.Reason(func(*object.Object) bool { return true }))
			}
			g.Expect(reasons).To(HaveLen(min(len(test.reason), 1)))
			g.Expect(strings.Join(reasons, "")).To(ContainSubstring(test.reason))
		})
	}
}

func TestABadPolicyNamesItsField(t *testing.T) {
	for spec, field := range map[string]string{
		"{}": "spec.objects",
		"{objects: [{kind: Secret, withSupport: true}]}":                                               "spec.objects[0].withSupport",
		"{objects: [{kind: Secret, onlyIfUsed: true}]}":                                                "spec.objects[0].onlyIfUsed",
		"{objects: [{kind: Secret, name: {path: spec.name}}]}":                                         "spec.objects[0].name",
		"{objects: [{kind: ConfigMap, name: {path: data.name}}], neededBy: {kinds: [{kind: Secret}]}}": "spec.objects[0].name",
		"{objects: [{group: belay.dev, kind: TeardownPolicy}]}":                                        "spec.objects[0].kind",
		"{objects: [{kind: Secret}], override: {}}":                                                    "spec.override",
		"{objects: [{group: '*', kind: '*'}]}":                                                         "spec.objects[0].selector",
		"{objects: [{kind: '*', selector: {matchLabels: {a: b}}}]}":                                    "spec.objects[0].kind",
		"{objects: [{kind: Secret}], neededBy: {}}":                                                    "spec.neededBy.kinds",
	} {
		NewWithT(t).Expect(Compile(policyOf(t, spec)).Errors).To(ConsistOf(HaveField("Field", HavePrefix(field))), spec)
	}
}
