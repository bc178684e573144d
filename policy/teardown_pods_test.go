package policy_test

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

func TestHeldPodsEndBeforeTheRelease(t *testing.T) {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	podKind, isolationKind := schema.GroupKind{Kind: "Pod"}, schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	ref := func(kind schema.GroupKind, name string) object.Ref {
		return object.Ref{Kind: kind, Namespace: "shop", Name: name}
	}
	running, ending := &object.Object{Ref: ref(podKind, "running")}, &object.Object{Ref: ref(podKind, "ending"), Deleted: began}
	isolation := &object.Object{Ref: ref(isolationKind, "isolation")}
	dependent := &object.Object{Ref: ref(schema.GroupKind{Kind: "ConfigMap"}, "orders"), Finalizers: []string{"example.com/backup"}}
	found := func(objects ...*object.Object) teardown.Survey { return teardown.Survey{Objects: objects} }
	blindTo := func(kind schema.GroupKind, objects ...*object.Object) teardown.Survey {
		return teardown.Survey{Objects: objects, Blind: []teardown.BlindSpot{{Kind: kind, Err: errors.New("refused")}}}
	}

	for name, c := range map[string]struct {
		held              string
		survey            teardown.Survey
		after             time.Duration
		release, timedOut bool
		holdsIsolation    bool
		awaiting          string
	}{
		"a finalizer still needs the Pod":  {held: "Pod", survey: found(dependent, running, isolation), holdsIsolation: true, awaiting: "1 dependent left (ConfigMap/orders"},
		"a running Pod is awaited":         {held: "Pod", survey: found(running, ending, isolation), holdsIsolation: true, awaiting: "Pod/running, which must end"},
		"a terminating Pod is awaited":     {held: "Pod", survey: found(ending, isolation), holdsIsolation: true, awaiting: "Pod/ending"},
		"Pods can't be listed":             {held: "Pod", survey: blindTo(podKind, isolation), holdsIsolation: true, awaiting: "Pod can't be listed"},
		"NetworkPolicies can't be listed":  {held: "Pod", survey: blindTo(isolationKind, ending), holdsIsolation: true, awaiting: "Pod/ending"},
		"no Pod is left":                   {held: "Pod", survey: found(isolation), release: true},
		"there is no NetworkPolicy":        {held: "Pod", survey: found(running), release: true},
		"Pods are not held":                {held: "Secret", survey: found(running, isolation), release: true},
		"a finalizer outlasts the timeout": {held: "Pod", survey: found(dependent, running, isolation), after: time.Hour, holdsIsolation: true, timedOut: true, awaiting: "Pod/running"},
		"a Pod outlasts even that":         {held: "Pod", survey: found(ending, isolation), after: time.Hour + time.Minute, release: true, timedOut: true, awaiting: "Pod/ending"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			set := policy.Compile(policy.Input{Teardown: []v1alpha1.TeardownPolicy{{Spec: v1alpha1.TeardownPolicySpec{
				Hold:    []v1alpha1.Hold{{Kind: v1alpha1.Kind{Kind: c.held}}},
				WaitFor: v1alpha1.WaitFor{Kinds: []v1alpha1.Awaited{{Kind: v1alpha1.Kind{Kind: "ConfigMap"}}}},
			}}}})
			namespace := &object.Object{Ref: object.Ref{Kind: object.KindNamespace, Name: "shop"}, Deleted: began}

			verdict := set.Teardown.ForNamespace(namespace).Judge(c.survey, began.Add(c.after))

			g.Expect(verdict.Release).To(Equal(c.release))
			g.Expect(verdict.TimedOut).To(Equal(c.timedOut))
			g.Expect(len(verdict.Holds(isolation, began.Add(c.after)).Reasons) > 0).To(Equal(c.holdsIsolation))
			g.Expect(verdict.String()).To(ContainSubstring(c.awaiting))
		})
	}
}
