package cases

import (
	"maps"
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

var kyvernoPolicyKind = cluster.CustomKind{Group: "kyverno.io", Kind: "ClusterPolicy", ClusterScoped: true}

// cloned marks obj as Kyverno does: with all of its source's labels and
// finalizers, and with labels that name source and trigger by UID alone.
func cloned[T client.Object](e *harness.Env, obj T, source, trigger client.Object, policy, rule string) T {
	labels := map[string]string{
		"app.kubernetes.io/managed-by":         "kyverno",
		"generate.kyverno.io/policy-name":      policy,
		"generate.kyverno.io/policy-namespace": "",
		"generate.kyverno.io/rule-name":        rule,
	}
	for role, of := range map[string]client.Object{"source": source, "trigger": trigger} {
		gvk, err := e.Client.GroupVersionKindFor(of)
		e.Must(err)
		for key, value := range map[string]string{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind, "namespace": of.GetNamespace(), "uid": string(of.GetUID())} {
			labels["generate.kyverno.io/"+role+"-"+key] = value
		}
	}
	maps.Copy(labels, source.GetLabels())
	obj.SetLabels(labels)
	obj.SetFinalizers(source.GetFinalizers())
	return obj
}

// No Kyverno runs here, as when it is down.
func kyvernoClonesGoWithTheirSource(e *harness.Env) {
	home, ns := e.Namespace(), e.Namespace()
	policy := withSpec(e, kyvernoPolicyKind.New("", e.Name("clone")), `
rules:
  - {name: validates, match: {}, validate: {}}
  - {name: synchronized, match: {any: [{resources: {kinds: [Namespace]}}]}, generate: {synchronize: true}}
  - {name: outlives-policy, match: {}, generate: {synchronize: true, orphanDownstreamOnPolicyDelete: true}}
  - {name: once, match: {}, generate: {synchronize: false}}
  - {name: once-by-default, match: {}, generate: {}}
  - {name: on-create, match: {any: [{resources: {kinds: [Secret]}}]}, generate: {synchronize: true}}
  - {name: on-delete, match: {any: [{resources: {kinds: [Secret], operations: [DELETE]}}]}, generate: {synchronize: true}}
  - {name: on-condition, match: {resources: {kinds: [Secret]}}, preconditions: {}, generate: {synchronize: true}}
`)
	retired := withSpec(e, kyvernoPolicyKind.New("", e.Name("retired")), `{rules: [{name: synchronized, match: {}, generate: {synchronize: true}}]}`)
	secret, config, other := harness.Secret(home.Name, "registry"), harness.ConfigMap(home.Name, "settings"), harness.Secret(home.Name, "other")
	e.Create(policy, retired, secret, config, other)
	clone := func(rule string, trigger client.Object) *corev1.Secret {
		return cloned(e, harness.Secret(ns.Name, rule), secret, trigger, policy.GetName(), rule)
	}
	going := []client.Object{clone("synchronized", ns), clone("outlives-policy", ns), clone("on-create", secret)}
	configClone := cloned(e, harness.ConfigMap(ns.Name, "settings"), config, ns, policy.GetName(), "synchronized")
	ofRetired := cloned(e, harness.Secret(ns.Name, "of-retired"), secret, ns, retired.GetName(), "synchronized")
	kept := []client.Object{clone("once", ns), clone("once-by-default", ns), clone("removed-rule", ns), clone("on-delete", secret), clone("on-condition", secret), ofRetired}
	unrelated := []client.Object{
		cloned(e, harness.Secret(ns.Name, "of-other"), other, secret, policy.GetName(), "synchronized"),
		harness.Labelled(cloned(e, harness.Secret(ns.Name, "of-namespaced-policy"), secret, ns, policy.GetName(), "synchronized"), "generate.kyverno.io/policy-namespace", ns.Name),
	}
	e.Create(slices.Concat(going, kept, unrelated, []client.Object{configClone})...)
	e.Bound(secret, slices.Concat(going, kept)...)
	e.Bound(config, configClone)

	e.Delete(retired)
	e.Delete(secret)
	e.Delete(config)

	e.Gone(append(going, configClone, secret, config)...)
	e.Stays(slices.Concat(kept, unrelated)...)
	keptOnRequest(e, kept...)
}

// Kyverno answers any change to a clone by copying the source again, so a
// finalizer that Belay had to take off afterwards would come back without end.
func kyvernoClonesInheritNoFinalizer(e *harness.Env) {
	home, ns := e.Namespace(), e.Namespace()
	source := harness.Secret(home.Name, "registry")
	e.Create(source)
	first := cloned(e, harness.Secret(ns.Name, "first"), source, ns, "clone", "synchronized")
	e.Create(first)
	e.Bound(source, first)
	e.Refresh(source)

	clone := cloned(e, harness.Secret(ns.Name, "second"), source, ns, "clone", "synchronized")
	e.Create(clone)
	e.Expect(clone).NotTo(harness.HaveFinalizer(v1alpha1.FinalizerCascade))
	e.Bound(source, clone)

	e.Refresh(clone)
	settled := clone.ResourceVersion
	e.Change(clone, func() { cloned(e, clone, source, ns, "clone", "synchronized").Annotations = nil })
	e.Expect(clone.ResourceVersion).To(Equal(settled))
}

var generatingPolicyKind = cluster.CustomKind{Group: "policies.kyverno.io", Kind: "GeneratingPolicy", ClusterScoped: true}

func generatingPolicyClonesGoWithTheirSource(e *harness.Env) {
	ns, source := e.Namespace(), harness.Secret(e.Namespace().Name, "registry")
	e.Create(source)
	clone := func(name, spec string, trigger client.Object) client.Object {
		e.Create(withSpec(e, generatingPolicyKind.New("", e.Name(name)), spec))
		obj := cloned(e, harness.Secret(ns.Name, name), source, trigger, e.Name(name), "")
		delete(obj.Labels, "generate.kyverno.io/rule-name")
		e.Create(obj)
		return obj
	}
	going := clone("synchronized", "{evaluation: {synchronize: {enabled: true}}}", ns)
	kept := []client.Object{
		clone("once", "{generate: []}", ns),
		clone("backup", "{evaluation: {synchronize: {enabled: true}}, matchConstraints: {resourceRules: [{operations: [DELETE]}]}}", source),
	}
	e.Bound(source, append(kept, going)...)

	e.Delete(source)
	e.Gone(source, going)
	keptOnRequest(e, kept...)
}
