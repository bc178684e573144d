package cases

import (
	"encoding/base64"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAtRestBelayWritesNothingEvenAfterARestart(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.KeepWhile = `child.metadata.name != ""`
	e.Apply(policy, e.Teardown())
	owner, child := boundPair(e)
	departed := cluster.Widget.New(child.Namespace, "departed")
	objects := []client.Object{
		secretOf(e, "pending", cluster.Widget.New(child.Namespace, "absent")), secretOf(e, "shared", owner, departed),
		harness.Annotated(secretOf(e, "kept", departed), v1alpha1.AnnotationKeep, "true"), withMetadataOf(harness.Secret(child.Namespace, "copied"), child),
	}
	e.Create(departed)
	e.Create(objects...)
	e.Bound(departed, objects[1])
	e.Delete(departed)
	held, dependent, _ := namespaceWithDependent(e)
	e.Delete(held)
	defer e.RemoveFinalizer(dependent, slowFinalizer)
	counts := v1alpha1.ChildCounts{Bound: 2, Pending: 1, Kept: 1, Copied: 1}
	e.Eventually(e.Counts(policy)).Should(Equal(counts))
	e.Eventually(e.Events(held, "Held")).ShouldNot(BeEmpty())
	e.Gone(departed)

	var mu sync.Mutex
	var writes []string
	defer e.Proxy.Observe(func(r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		// Belay reviews its own rights now and then, which is a POST that stores nothing.
		if r.Method != http.MethodGet && r.URL.Path != "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews" {
			writes = append(writes, r.Method+" "+r.URL.Path)
		}
	})()
	drain := func() (since []string) {
		mu.Lock()
		defer mu.Unlock()
		since, writes = writes, nil
		return since
	}
	e.Must(e.Belay.Stop(e.Ctx))
	e.Must(e.Belay.Start(e.Ctx))
	var all []string
	e.Eventually(func() []string {
		since := drain()
		all = append(all, since...)
		return since
	}).WithPolling(time.Second).MustPassRepeatedly(5).Should(BeEmpty())
	e.Consistently(drain).WithTimeout(12 * time.Second).Should(BeEmpty())
	e.Expect(all).NotTo(ContainElement(MatchRegexp(`/secrets/|/widgets/|/api/v1/namespaces/[^/]+$|webhookconfigurations`)))
	e.Eventually(e.Counts(policy)).Should(Equal(counts))
}

func TestASecretsDataReachesNoLogEventStatusOrWarning(t *testing.T) {
	e := harness.Proxied(t)
	const password = "hunter2-swordfish"
	traces := []string{password, base64.StdEncoding.EncodeToString([]byte(password))}
	ns := e.Namespace().Name
	var said []string
	// Each expression fails with an error that CEL would quote the value in.
	for name, expressions := range map[string]v1alpha1.OwnershipPolicySpec{
		"match":       {Children: v1alpha1.Children{Match: `{"a": true}[child.data.password]`}},
		"keep-while":  {KeepWhile: `{"a": true}[owner.data.password]`},
		"keep-if":     {KeepIf: `timestamp(child.data.password) > timestamp("2020-01-01T00:00:00Z")`},
		"shared-keys": {SharedKeys: `[{"a": "b"}[owner.data.password]]`},
	} {
		policy := e.Ownership(harness.Secrets, harness.Secrets)
		policy.Spec.Children.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"expression": name}}
		policy.Spec.Children.Match, policy.Spec.KeepWhile = expressions.Children.Match, expressions.KeepWhile
		policy.Spec.KeepIf, policy.Spec.SharedKeys = expressions.KeepIf, expressions.SharedKeys
		policy.Spec.Timeout = &metav1.Duration{Duration: time.Second}
		e.Apply(policy)
		owner, other := harness.Secret(ns, name+"-owner"), harness.Secret(ns, name+"-other")
		child := harness.Labelled(secretOf(e, name, owner, other), "expression", name)
		for _, secret := range []*corev1.Secret{owner, other, child} {
			secret.StringData = map[string]string{"password": password}
			// kubectl apply leaves the data in an annotation too.
			harness.Annotated(secret, corev1.LastAppliedConfigAnnotation, password)
			said = append(said, e.Create(secret)...)
		}
		if name == "match" || name == "keep-while" {
			e.Eventually(e.Events(policy, "Unreadable")).ShouldNot(BeEmpty(), name)
		} else {
			e.Bound(owner, child)
		}
		for _, command := range []string{"plan", "tree"} {
			out, _ := e.CLI(command, "secret/"+owner.Name, "-n", ns).CombinedOutput()
			e.Expect(string(out)).To(ContainSubstring(owner.Name))
			said = append(said, string(out))
		}
		e.Delete(owner)
		e.Gone(owner)
	}

	stored, err := e.Kubectl("", "get", "events.events.k8s.io,ownershippolicies", "--all-namespaces", "-o", "json")
	e.Must(err)
	log, err := os.ReadFile(e.Service.Replicas[0].Log)
	e.Must(err)
	e.Expect(string(log)).To(ContainSubstring("keep-while"))
	for line := range strings.Lines(strings.Join(append(said, stored, string(log)), "\n")) {
		for _, trace := range traces {
			e.Expect(line).NotTo(ContainSubstring(trace))
		}
	}
}
