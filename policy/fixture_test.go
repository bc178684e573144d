package policy_test

import (
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// The files in testdata are what clusters have stored. Add to them, and never change one to make a test pass.

const fixtureUID = "0b5f6c1e-7d2a-4c39-9e41-5a8d3f2b6c70"

func fixture(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

func TestStoredBindings(t *testing.T) {
	owner, since := draft(widget, "a").Ref, epoch.Add(time.Second)
	for name, want := range map[string]ownership.Claim{
		"bound":       {Owner: owner, UID: fixtureUID, State: ownership.Bound},
		"pending":     {Owner: owner, State: ownership.Pending},
		"pending-uid": {Owner: object.Ref{Kind: widget}, UID: fixtureUID, State: ownership.Pending},
		"copied":      {Owner: owner, State: ownership.Copied},
		"ended":       {Owner: owner, UID: fixtureUID, State: ownership.Ended},
		"kept":        {Owner: owner, UID: fixtureUID, State: ownership.Kept},
		"orphaned":    {Owner: owner, UID: fixtureUID, State: ownership.Orphaned, Since: since},
		"undefined":   {Owner: owner, UID: fixtureUID, State: ownership.Orphaned, Since: since, Undefined: true},
		"scheduled":   {Owner: owner, UID: fixtureUID, State: ownership.Scheduled, Since: since},
		"final":       {Owner: owner, UID: fixtureUID, State: ownership.Orphaned, Since: since, Final: true},
		"pruned":      {Owner: owner, UID: fixtureUID, State: ownership.Pruned},
		"contested":   {Owner: owner, UID: fixtureUID, State: ownership.Contested, OwnerVersion: "generation 3"},
	} {
		g, w, text := NewWithT(t), newWorld(""), fixture(t, "bindings/"+name+".json")
		if name == "pending-uid" {
			w.policies("owner: {from: {uid: {label: uid}}}")
		}
		child := w.add(secret, "child", ofA, labelled("uid", fixtureUID), annotated(bindingKey, text))
		want.Policies = []string{"p0"}
		g.Expect(ownership.ReadBinding(child)).To(Equal(ownership.Binding{For: child.Ref, Claims: []ownership.Claim{want}}), name)
		g.Expect(w.update(child, replaced).Annotations[bindingKey]).To(Equal(text), "%s, written again", name)
	}
}

func TestStoredStamps(t *testing.T) {
	g, w := NewWithT(t), newWorld("")
	w.add(widget, "a", func(o *object.Object) { o.UID, o.Created = fixtureUID, epoch })
	meta := decode[metav1.ObjectMeta](fixture(t, "stamps.yaml"))
	stored := object.NewObject(secret, &meta)
	g.Expect(metadata(w.create(secret, "child", marked(meta.Annotations[markKey])))).To(Equal(metadata(stored)))
	generated := w.create(secret, "", ofA, func(o *object.Object) { o.GenerateName = "job-" })
	g.Expect(generated.Annotations[bindingKey]).To(Equal(fixture(t, "bindings/generate-name.json")))

	ownerMeta := decode[metav1.ObjectMeta](fixture(t, "orphaning-owner.yaml"))
	g.Expect(w.store(object.NewObject(widget, &ownerMeta)).Owning()).To(BeTrue())
	d, _ := w.decide(w.store(stored))
	g.Expect(claims(d.Want)).To(Equal("a:kept"))
	ownerMeta.UID = "a-restored-owner"
	g.Expect(object.NewObject(widget, &ownerMeta).Orphaning).To(BeFalse())
}

func TestStoredPolicies(t *testing.T) {
	g := NewWithT(t)
	ownershipText, teardownText := fixture(t, "ownershippolicy.yaml"), fixture(t, "teardownpolicy.yaml")
	o, td := decode[v1alpha1.OwnershipPolicy](ownershipText), decode[v1alpha1.TeardownPolicy](teardownText)
	g.Expect(yaml.Marshal(o)).To(MatchYAML(ownershipText))
	g.Expect(yaml.Marshal(td)).To(MatchYAML(teardownText))
	g.Expect(ownership.Compile(&o).Errors).To(BeEmpty())
	g.Expect(teardown.Compile(&td).Errors).To(BeEmpty())
	g.Expect(o.Finalizers).To(ConsistOf(v1alpha1.FinalizerPolicy))
	g.Expect(o.Annotations).To(HaveKey(v1alpha1.AnnotationApprovePrune))

	w := newWorld()
	w.compile(o)
	w.add(widget, "a")
	g.Expect(claims(w.create(secret, "child", labelled("app", "x"), annotated("example.com/parent", "widget:a")))).To(Equal("a:bound"))
}
