package policy_test

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestHeldPodsEndBeforeTheRelease(t *testing.T) {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	podKind, isolationKind := schema.GroupKind{Kind: "Pod"}, schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	ref := func(kind schema.GroupKind, name string) policy.Ref {
		return policy.Ref{Kind: kind, Namespace: "shop", Name: name}
	}
	running, ending := &policy.Object{Ref: ref(podKind, "running")}, &policy.Object{Ref: ref(podKind, "ending"), Deleted: began}
	isolation := &policy.Object{Ref: ref(isolationKind, "isolation")}
	dependent := &policy.Object{Ref: ref(schema.GroupKind{Kind: "ConfigMap"}, "orders"), Finalizers: []string{"example.com/backup"}}
	found := func(objects ...*policy.Object) policy.Survey { return policy.Survey{Objects: objects} }
	blindTo := func(kind schema.GroupKind, objects ...*policy.Object) policy.Survey {
		return policy.Survey{Objects: objects, Blind: []policy.BlindSpot{{Kind: kind, Err: errors.New("refused")}}}
	}

	for name, c := range map[string]struct {
		held              string
		survey            policy.Survey
		after             time.Duration
		release, timedOut bool
		sweep             []*policy.Object
		awaiting          string
	}{
		"a finalizer still needs the Pod": {held: "Pod", survey: found(dependent, running, isolation), awaiting: "ConfigMap/orders"},
		"a running Pod is deleted":        {held: "Pod", survey: found(running, ending, isolation), sweep: []*policy.Object{running}, awaiting: "Pod/running, which must end"},
		"a terminating Pod is awaited":    {held: "Pod", survey: found(ending, isolation), awaiting: "Pod/ending"},
		"Pods can't be listed":            {held: "Pod", survey: blindTo(podKind, isolation), awaiting: "Pod can't be listed"},
		"NetworkPolicies can't be listed": {held: "Pod", survey: blindTo(isolationKind, ending), awaiting: "Pod/ending"},
		"no Pod is left":                  {held: "Pod", survey: found(isolation), release: true},
		"there is no NetworkPolicy":       {held: "Pod", survey: found(running), release: true},
		"Pods are not held":               {held: "Secret", survey: found(running, isolation), release: true},
		"a Pod outlasts the timeout":      {held: "Pod", survey: found(ending, isolation), after: time.Hour, release: true, timedOut: true, awaiting: "Pod/ending"},
		"a finalizer outlasts the timeout": {
			held: "Pod", survey: found(dependent, running, isolation), after: time.Hour,
			release: true, timedOut: true, sweep: []*policy.Object{running}, awaiting: "ConfigMap/orders",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			set := policy.Compile(policy.Input{Teardown: []v1alpha1.TeardownPolicy{{Spec: v1alpha1.TeardownPolicySpec{
				Hold:    []v1alpha1.Hold{{Kind: v1alpha1.Kind{Kind: c.held}}},
				WaitFor: v1alpha1.WaitFor{Kinds: []v1alpha1.Awaited{{Kind: v1alpha1.Kind{Kind: "ConfigMap"}}}},
			}}}})
			namespace := &policy.Object{Ref: policy.Ref{Kind: policy.KindNamespace, Name: "shop"}, Deleted: began}

			verdict := set.Teardown(namespace).Judge(c.survey, began.Add(c.after))

			g.Expect(verdict.Release).To(Equal(c.release))
			g.Expect(verdict.TimedOut).To(Equal(c.timedOut))
			g.Expect(verdict.Sweep).To(Equal(c.sweep))
			g.Expect(verdict.String()).To(ContainSubstring(c.awaiting))
		})
	}
}
