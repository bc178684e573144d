package protection

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

var (
	secretKind, databaseKind = schema.GroupKind{Kind: "Secret"}, schema.GroupKind{Group: "example.com", Kind: "Database"}
	served                   = object.Kinds{
		secretKind:            {Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespaced: true},
		databaseKind:          {Resource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "databases"}, Namespaced: true},
		object.KindNamespace:  {Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}},
		object.KindDefinition: {Resource: schema.GroupVersionResource{Group: object.KindDefinition.Group, Version: "v1", Resource: "customresourcedefinitions"}},
	}
)

// scene has two namespaces, a Secret in each and a Database in the first, which names the Secret beside it.
type scene struct {
	shop, vault, password, remote, database *object.Object
	now                                     time.Time
	unlistable                              bool
}

func newScene() *scene {
	named := func(kind schema.GroupKind, namespace, name string) *object.Object {
		return &object.Object{Ref: object.Ref{Kind: kind, Namespace: namespace, Name: name}, UID: types.UID(name), Labels: map[string]string{}}
	}
	return &scene{
		shop: named(object.KindNamespace, "", "shop"), vault: named(object.KindNamespace, "", "vault"), now: time.Now(),
		password: named(secretKind, "shop", "password"), remote: named(secretKind, "vault", "remote"), database: named(databaseKind, "shop", "orders"),
	}
}

func (s *scene) where(test func(*object.Object) bool) []*object.Object {
	return slices.DeleteFunc([]*object.Object{s.shop, s.vault, s.password, s.remote, s.database}, func(o *object.Object) bool { return o == nil || !test(o) })
}

func (s *scene) List(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if s.unlistable && kind == databaseKind {
		return nil, errors.New("the conversion webhook is down")
	}
	return s.where(func(o *object.Object) bool { return o.Kind == kind && (namespace == "" || o.Namespace == namespace) }), nil
}

func (s *scene) Known(kind schema.GroupKind) ([]*object.Object, error) { return s.List(kind, "") }

func (s *scene) Get(ref object.Ref) (*object.Object, error) {
	return append(s.where(func(o *object.Object) bool { return o.Ref == ref }), nil)[0], nil
}

func (s *scene) Fields([]*object.Object) (map[types.UID]Fields, error) {
	spec := map[string]any{"spec": map[string]any{"users": []any{map[string]any{"secret": "password"}}}}
	return map[types.UID]Fields{"orders": Extract(spec, []string{"spec.users[].secret"})}, nil
}

func (s *scene) InUse(*object.Object) (bool, error) { return s.database != nil, nil }

func policyOf(t *testing.T, spec string) *v1alpha1.ProtectionPolicy {
	p := &v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "test"}}
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(spec), &p.Spec)).To(Succeed())
	return p
}

func TestWhatIsRefused(t *testing.T) {
	const (
		databases = "neededBy: {kinds: [{group: example.com, kind: Database}]}"
		always    = "{objects: [{kind: Secret}]}"
		named     = "{objects: [{kind: Secret, name: {path: 'spec.users[].secret'}}], " + databases + "}"
		remote    = "{objects: [{kind: Secret, namespace: {value: vault}, name: {value: remote}}], " + databases + "}"
		finalized = "{objects: [{kind: Secret}], neededBy: {kinds: [{group: example.com, kind: Database}], finalizers: ['example.com/*']}}"
	)
	password := func(s *scene) Request { return Request{Object: s.password} }
	swept := func(since time.Duration) func(*scene) Request {
		return func(s *scene) Request {
			s.shop.Deleted = s.now.Add(-since)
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
		"its dependent has gone": {named, func(s *scene) Request { s.database = nil; return password(s) }, ""},
		"its dependent is going": {named, func(s *scene) Request { s.database.Deleted = s.now; return password(s) }, "needed by"},
		"dependents unknown":     {named, func(s *scene) Request { s.unlistable = true; return password(s) }, "may still be needed"},
		"no awaited finalizer":   {finalized, password, ""},
		"an awaited finalizer":   {finalized, func(s *scene) Request { s.database.Finalizers = []string{"example.com/x"}; return password(s) }, "needed by"},
		"lifted by the label": {always, func(s *scene) Request {
			s.password.Labels[v1alpha1.LabelAllowDelete] = "true"
			return password(s)
		}, ""},
		"its namespace":                   {always, func(s *scene) Request { return Request{Object: s.shop} }, "always protected"},
		"a namespace needed only inside":  {named, func(s *scene) Request { return Request{Object: s.shop} }, ""},
		"a namespace needed from outside": {remote, func(s *scene) Request { return Request{Object: s.vault} }, "needed by"},
		"an owner that cascades to it":    {always, func(s *scene) Request { return Request{Object: s.database, Along: []*object.Object{s.remote}} }, "always protected"},
		"an orphaning delete of that owner": {always, func(s *scene) Request {
			return Request{Object: s.database, Along: []*object.Object{s.remote}, Orphan: true}
		}, ""},
		"held in a terminating namespace":    {named, swept(time.Minute), "needed by"},
		"let go at the timeout":              {named, swept(2 * time.Hour), ""},
		"never wedging a deletion under way": {always, swept(time.Minute), ""},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), newScene()
			set, request := NewSet([]v1alpha1.ProtectionPolicy{*policyOf(t, test.spec)}, served, "belay-system"), test.request(s)
			request.Now = s.now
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
		"{objects: [{kind: Secret}], neededBy: {}}":                                                    "spec.neededBy.kinds",
	} {
		NewWithT(t).Expect(Compile(policyOf(t, spec)).Errors).To(ConsistOf(HaveField("Field", HavePrefix(field))), spec)
	}
}
