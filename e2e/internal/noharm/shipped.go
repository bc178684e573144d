package noharm

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/config/policies"
	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// These are in every run, since several traits are there to test them.
const teardownHelm, guardrails = "teardown-helm", "guardrails"

// optionalFiles are the other shipped files that need no other project's CRDs.
var optionalFiles = []string{
	"teardown-rbac", "teardown-credentials", "teardown-operator", "protect-crds", "protect-labelled", "reflector", "statefulset-claims",
}

// drawFiles keeps each file with a chance of two in three.
func drawFiles(random *rand.Rand, files []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(string) bool { return random.IntN(3) == 0 })
}

// labelShipped, on a story's namespaces, puts them under the TeardownPolicies of a shipped file.
func labelShipped(file string) string { return "shipped.example.com/" + file }

// namespaceLabels gives the labels that choose a story's policies.
func (s *story) namespaceLabels() map[string]string {
	labels := timeoutLabels(s.shortTimeout())
	for _, file := range s.files {
		labels[labelShipped(file)] = "true"
	}
	if slices.Contains(s.files, "teardown-operator") {
		labels["control-plane"] = "controller-manager"
	}
	return labels
}

// applyShipped applies a file with its own ClusterRole, and grants nothing else for it.
func (w *world) applyShipped(ctx context.Context, file string) error {
	manifest, err := fs.ReadFile(policies.Files, file+".yaml")
	if err != nil {
		return err
	}
	shipped, err := cluster.Decode(manifest)
	if err != nil {
		return err
	}
	var objs []client.Object
	for _, obj := range shipped {
		teardown, isTeardown := obj.(*v1alpha1.TeardownPolicy)
		protection, isProtection := obj.(*v1alpha1.ProtectionPolicy)
		switch {
		case isTeardown:
			objs = append(objs, narrowed(teardown, file, false), narrowed(teardown, file, true))
		case isProtection && protection.Spec.Operators != nil:
			objs = append(objs, narrowedOperators(protection, file, false), narrowedOperators(protection, file, true))
		default:
			objs = append(objs, obj)
		}
	}
	for _, obj := range objs {
		err := w.Client.Create(ctx, obj)
		if err == nil && cluster.IsPolicy(obj) {
			err = w.AwaitReady(ctx, obj)
		}
		if err != nil {
			return fmt.Errorf("applying %s: %w", file, err)
		}
	}
	return nil
}

// narrowed confines a shipped policy to the stories that have drawn its file, and have the short timeout or not.
func narrowed(shipped *v1alpha1.TeardownPolicy, file string, short bool) *v1alpha1.TeardownPolicy {
	policy, labels := shipped.DeepCopy(), timeoutLabels(short)
	policy.Name = "shipped-" + policy.Name + "-" + labels[labelTimeout]
	labels[labelShipped(file)] = "true"
	if policy.Spec.NamespaceSelector == nil {
		policy.Spec.NamespaceSelector = &metav1.LabelSelector{}
	}
	maps.Copy(labels, policy.Spec.NamespaceSelector.MatchLabels)
	policy.Spec.NamespaceSelector.MatchLabels = labels
	if short {
		policy.Spec.Timeout = &metav1.Duration{Duration: shortTimeout}
	}
	return policy
}

// narrowedOperators does the same for a policy that protects operators. What else it protects is protected everywhere.
func narrowedOperators(shipped *v1alpha1.ProtectionPolicy, file string, short bool) *v1alpha1.ProtectionPolicy {
	policy, labels := shipped.DeepCopy(), timeoutLabels(short)
	policy.Name = "shipped-" + policy.Name + "-" + labels[labelTimeout]
	labels[labelShipped(file)] = "true"
	policy.Spec.Operators.NamespaceSelector = &metav1.LabelSelector{MatchLabels: labels}
	if short {
		policy.Spec.Timeout = &metav1.Duration{Duration: shortTimeout}
	}
	return policy
}
