package inventory_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/kube/kubetest"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

var manifest = kubetest.Manifest

func teardownPolicy(name, spec string) string {
	return manifest("belay.dev/v1alpha1 TeardownPolicy "+name, "", "spec: {"+spec+"}")
}

func protectionPolicy(name, objects, neededBy string) string {
	return manifest("belay.dev/v1alpha1 ProtectionPolicy "+name, "", "spec: {objects: ["+objects+"], neededBy: {kinds: ["+neededBy+"]}}")
}

// custom is an object of a kind in example.com, with a finalizer that db-operator has set.
func custom(name, spec string) string {
	return manifest("example.com/v1 "+name, kubetest.FinalizedBy("db-operator", "example.com/db"), "spec: {"+spec+"}")
}

func ownedBy(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, controller: true}]", apiVersion, kind, name)
}

// running is a Deployment's ReplicaSet and Pod in the namespace shop, which share its name.
func running(name string) string {
	return manifest("apps/v1 ReplicaSet shop/"+name, ownedBy("apps/v1", "Deployment", name), "") + "\n---\n" +
		manifest("v1 Pod shop/"+name, ownedBy("apps/v1", "ReplicaSet", name)+", labels: {pod-template-hash: abcde}", "spec: {serviceAccountName: "+name+"}")
}

var (
	needed     = teardownPolicy("needed", "holdNeeded: true")
	byDefault  = teardownPolicy("default", "")
	dbOperator = kubetest.Operator("shop/db-operator", "databases.example.com", 1) + "\n---\n" + running("db-operator")
	orders     = custom("Database shop/orders", "")
)

// holdOfShop forecasts the deletion of the namespace shop. Operators may replace the real ones.
func holdOfShop(t *testing.T, operators graph.Operators, documents ...string) teardown.Verdict {
	t.Helper()
	reader := kubetest.Reader(t, documents...)
	w, err := world.Load(t.Context(), reader, nil)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	if operators == nil {
		operators = operator.NewFinder(t.Context(), operator.NewRead(reader))
	}
	return w.ForecastHold(&kubetest.Object(t, reader, "ns/shop").Object, w.Survey(t.Context(), "shop"), operators, time.Now())
}

// waits gives, for each held object, the objects that it is held for.
func waits(v teardown.Verdict) map[string]string {
	name := func(o *object.Object) string { return o.Kind.Kind + "/" + o.Name }
	all := map[string]string{}
	for _, held := range v.Held {
		var dependents []string
		for _, d := range held.Wait().Dependents {
			dependents = append(dependents, name(d.Object))
		}
		slices.Sort(dependents)
		all[name(held.Object)] = strings.Join(dependents, " ")
	}
	return all
}

func heldFor(dependents string, held ...string) map[string]string {
	all := map[string]string{}
	for _, name := range held {
		all[name] = dependents
	}
	return all
}

func union(parts ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

func partsOf(operator string) []string {
	return []string{"Deployment/" + operator, "ReplicaSet/" + operator, "Pod/" + operator, "ServiceAccount/" + operator}
}

func TestWhatATerminatingNamespaceHolds(t *testing.T) {
	const (
		instances, grants = "{group: example.com, kind: Instance}", "{group: example.com, kind: Grant}"
		operatorByName    = "{group: apps, kind: Deployment, namespace: {value: shop}, name: {value: db-operator}, withSupport: true}"
	)
	instance, grant := custom("Instance shop/pg", "credentialsRef: {name: admin}"), custom("Grant shop/read", "resourceRef: {kind: Instance, name: pg}")
	secret := func(name, metadata string) string { return manifest("v1 Secret shop/"+name, metadata, "") }
	justDeleted := fmt.Sprintf("deletionTimestamp: %q", time.Now().UTC().Format(time.RFC3339))
	operatorForOrders := heldFor("Database/orders", partsOf("db-operator")...)

	for name, c := range map[string]struct {
		cluster []string
		want    map[string]string
		cycle   string
	}{
		"an operator beside its objects, and no other workload": {
			cluster: []string{needed, dbOperator, orders, kubetest.Operator("shop/web", "configmaps", 1), running("web"), secret("other", "")},
			want:    operatorForOrders,
		},
		"nothing, if no object has a finalizer": {cluster: []string{needed, dbOperator, manifest("example.com/v1 Database shop/orders", "", "")}},
		"nothing, if the operator needs nothing here": {
			cluster: []string{needed, kubetest.Operator("system/db-operator", "databases.example.com", 1), orders},
		},
		"every candidate": {
			cluster: []string{
				needed, manifest("example.com/v1 Database shop/orders", "finalizers: [example.com/db]", ""),
				kubetest.Operator("shop/one", "databases.example.com", 1), running("one"), kubetest.Operator("shop/two", "databases.example.com", 1), running("two"),
			},
			want: heldFor("Database/orders", append(partsOf("one"), partsOf("two")...)...),
		},
		"the NetworkPolicies of a held Pod, and the endpoints of its Service": {
			cluster: []string{
				needed, dbOperator, orders,
				manifest("networking.k8s.io/v1 NetworkPolicy shop/others", "", "spec: {podSelector: {matchLabels: {app: web}}}"),
				manifest("v1 Service shop/hooks", "", "spec: {selector: {app: db-operator}}"),
				manifest("discovery.k8s.io/v1 EndpointSlice shop/hooks-1", "labels: {kubernetes.io/service-name: hooks}", ""),
			},
			want: union(operatorForOrders, heldFor("Database/orders", "Service/hooks", "EndpointSlice/hooks-1"), heldFor("Pod/db-operator", "NetworkPolicy/others")),
		},
		"the server of a webhook that fails closed": {
			cluster: []string{
				needed, orders, kubetest.Operator("shop/checks", "configmaps", 1), running("checks"),
				manifest("v1 Service shop/checks", "", "spec: {selector: {app: checks}}"),
				manifest("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration checks", "", "webhooks: [{name: a.b.c, clientConfig: {service: {namespace: shop, name: checks}}}]"),
			},
			want: heldFor("Database/orders", append(partsOf("checks"), "Service/checks")...),
		},
		"what a spec names, link by link": {
			cluster: []string{needed, instance, grant, secret("admin", ""), secret("other", "")},
			want:    map[string]string{"Instance/pg": "Grant/read", "Secret/admin": "Instance/pg"},
		},
		"the owner that would take a needed object along, unless that is the dependent": {
			cluster: []string{
				needed, instance, secret("admin", ownedBy("example.com/v1", "Vault", "keys")), manifest("example.com/v1 Vault shop/keys", "", ""),
				custom("Database shop/orders", "secretName: own"), secret("own", ownedBy("example.com/v1", "Database", "orders")),
			},
			want: union(heldFor("Instance/pg", "Secret/admin", "Vault/keys"), heldFor("Database/orders", "Secret/own")),
		},
		"two objects that name each other go together": {
			cluster: []string{needed, grant, custom("Instance shop/pg", "grantRef: {name: read}"), custom("Grant shop/write", "resourceRef: {kind: Instance, name: pg}")},
			want:    map[string]string{"Instance/pg": "Grant/write"},
			cycle:   "Grant/read and Instance/pg would wait for each other under TeardownPolicy needed",
		},
		"a hold list beats another policy's wildcard": {
			cluster: []string{byDefault, teardownPolicy("order", "hold: ["+instances+"], waitFor: {kinds: ["+grants+"]}"), instance, grant},
			want:    map[string]string{"Instance/pg": "Grant/read", "ServiceAccount/default": "Grant/read Instance/pg"},
		},
		"a policy with no dependents left holds nothing, whatever others wait for": {
			cluster: []string{byDefault, teardownPolicy("order", "hold: ["+instances+"], waitFor: {kinds: ["+grants+"]}"), instance},
			want:    map[string]string{"ServiceAccount/default": "Instance/pg"},
		},
		"a hold list beats a guess from a spec": {
			cluster: []string{needed, teardownPolicy("order", "hold: ["+grants+"], waitFor: {kinds: ["+instances+"]}"), instance, grant},
			want:    map[string]string{"Grant/read": "Instance/pg"},
			cycle:   "so TeardownPolicy needed gives way",
		},
		"two policies that contradict each other": {
			cluster: []string{
				instance, grant,
				teardownPolicy("a", "hold: ["+instances+"], waitFor: {kinds: ["+grants+"]}"), teardownPolicy("b", "hold: ["+grants+"], waitFor: {kinds: ["+instances+"]}"),
			},
			cycle: "under TeardownPolicy a and TeardownPolicy b",
		},
		"a finalized object that a ServiceAccount needs goes while its access stays": {
			cluster: []string{byDefault, orders, protectionPolicy("p", "{group: example.com, kind: Database}", "{kind: ServiceAccount}")},
			want:    map[string]string{"ServiceAccount/default": "Database/orders"},
			cycle:   "so ProtectionPolicy p gives way",
		},
		"a protected operator, for objects elsewhere, though no TeardownPolicy waits": {
			cluster: []string{byDefault, dbOperator, custom("Database other/orders", ""), protectionPolicy("p", operatorByName, "{group: example.com, kind: Database}")},
			want:    operatorForOrders,
		},
		"an operator that a policy has found, for objects elsewhere": {
			cluster: []string{manifest("belay.dev/v1alpha1 ProtectionPolicy p", "", "spec: {operators: {}}"), dbOperator, custom("Database other/orders", "")},
			want:    operatorForOrders,
		},
		"two terminating namespaces that need each other": {
			cluster: []string{
				manifest("v1 Namespace shop", justDeleted, ""), manifest("v1 Namespace other", justDeleted, ""),
				custom("Database shop/a", "peer: b, at: other"), custom("Database other/b", "peer: a, at: shop"),
				protectionPolicy("p", "{group: example.com, kind: Database, name: {path: spec.peer}, namespace: {path: spec.at}}", "{group: example.com, kind: Database}"),
			},
			cycle: "Database/a and 1 more would wait for each other",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, v := NewWithT(t), holdOfShop(t, nil, c.cluster...)
			g.Expect(waits(v)).To(Equal(union(c.want)))
			if c.cycle == "" {
				g.Expect(v.Release).To(Equal(len(c.want) == 0))
				g.Expect(v.Cycles).To(BeEmpty())
			} else {
				g.Expect(v.Cycles).To(ConsistOf(WithTransform(teardown.Cycle.String, ContainSubstring(c.cycle))))
			}
		})
	}
}

func TestAGitOpsControllerIsNotKeptRunningToPruneOutsideItsNamespace(t *testing.T) {
	kustomization := func(name, spec, inventory string) string {
		return manifest("kustomize.toolkit.fluxcd.io/v1 Kustomization shop/"+name, kubetest.FinalizedBy("gotk-kustomize-controller", "finalizers.fluxcd.io"),
			fmt.Sprintf("spec: {%s}, status: {inventory: {entries: [{id: %s}]}}", spec, inventory))
	}
	controller := kubetest.Operator("shop/kustomize-controller", "kustomizations.kustomize.toolkit.fluxcd.io", 1) + "\n---\n" + running("kustomize-controller")
	harmless := kustomization("harmless", "prune: false", "other_web__ConfigMap")

	for policyName, policy := range map[string]string{
		"holdNeeded":  needed,
		"a hold list": teardownPolicy("pods", "hold: [{kind: Pod}]"),
		"operators":   manifest("belay.dev/v1alpha1 ProtectionPolicy p", "", "spec: {operators: {}}"),
		"protection":  protectionPolicy("p", "{group: apps, kind: Deployment, withSupport: true}", "{group: kustomize.toolkit.fluxcd.io, kind: Kustomization}"),
	} {
		for name, c := range map[string]struct {
			pruner string
			kept   bool
		}{
			"only inside":       {kustomization("apps", "prune: true", "shop_web__ConfigMap"), true},
			"suspended":         {kustomization("apps", "prune: true, suspend: true", "other_web__ConfigMap"), true},
			"another namespace": {kustomization("apps", "prune: true", "other_web__ConfigMap"), false},
			"cluster-scoped":    {kustomization("apps", "prune: true", "_other__Namespace"), false},
			"another cluster":   {kustomization("apps", "prune: true, kubeConfig: {secretRef: {name: edge}}", "shop_web__ConfigMap"), false},
		} {
			g, held := NewWithT(t), waits(holdOfShop(t, nil, policy, controller, harmless, c.pruner, dbOperator, orders))
			_, kept := held["Pod/kustomize-controller"]
			g.Expect(kept).To(Equal(c.kept), "%s, under %s", name, policyName)
			g.Expect(held).To(HaveKey("Pod/db-operator"))
		}
	}
}

type unreadable struct{ graph.Operators }

func (unreadable) Behind(*object.Object, string) (graph.Operator, error) {
	return graph.Operator{}, errors.New("the API server doesn't answer")
}

func TestWhileTheNeedsAreUnknownEverythingIsHeld(t *testing.T) {
	g, v := NewWithT(t), holdOfShop(t, unreadable{}, needed, dbOperator, orders)
	g.Expect(waits(v)).To(And(HaveKey("Pod/db-operator"), HaveKey("Database/orders")))
	g.Expect(v.String()).To(ContainSubstring("doesn't answer"))
	g.Expect(v.Summary()).NotTo(ContainSubstring("doesn't answer"))
}

func TestPoliciesAddUpAndNeverWaitForEachOther(t *testing.T) {
	kinds := []string{"Instance", "Grant", "Topic", "Database"}
	cycles := 0
	for seed := range uint64(60) {
		g, random := NewWithT(t), rand.New(rand.NewPCG(seed, 1))
		kind := func() string { return "{group: example.com, kind: " + kinds[random.IntN(len(kinds))] + "}" }
		var objects, policies []string
		for _, k := range kinds {
			for _, name := range []string{"a", "b"} {
				objects = append(objects, custom(k+" shop/"+name, fmt.Sprintf("resourceRef: {kind: %s, name: a}", kinds[random.IntN(len(kinds))])))
			}
		}
		for i := range 3 {
			name := fmt.Sprint("p", i)
			policies = append(policies, []string{
				teardownPolicy(name, ""), teardownPolicy(name, "holdNeeded: true"), protectionPolicy(name, kind(), kind()),
				teardownPolicy(name, "hold: ["+kind()+"], waitFor: {kinds: ["+kind()+"]}"),
			}[random.IntN(4)])
		}

		v := holdOfShop(t, nil, append(objects, policies...)...)
		together := waits(v)
		// Whatever isn't held goes, and that must in the end let everything go.
		for left := maps.Clone(together); len(left) > 0; {
			before := len(left)
			maps.DeleteFunc(left, func(_, dependents string) bool {
				return !slices.ContainsFunc(strings.Fields(dependents), func(name string) bool { return left[name] != "" })
			})
			g.Expect(len(left)).To(BeNumerically("<", before), "seed %d: %v wait for each other", seed, left)
		}
		cycles += len(v.Cycles)
		if len(v.Cycles) > 0 {
			continue
		}
		for _, policy := range policies {
			for held, dependents := range waits(holdOfShop(t, nil, append(objects, policy)...)) {
				g.Expect(strings.Fields(together[held])).To(ContainElements(strings.Fields(dependents)), "seed %d: %s", seed, held)
			}
		}
	}
	NewWithT(t).Expect(cycles).To(BeNumerically(">", 10))
}
