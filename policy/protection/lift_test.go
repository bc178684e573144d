package protection

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"

	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const guardedSpec = "{objects: [{kind: Secret, selector: {matchLabels: {keep: 'yes'}}, namespaceSelector: {matchLabels: {tier: prod}}}], message: 'Ask #dba', override: {groups: [dba]}}"

func TestWhatLiftsProtection(t *testing.T) {
	w := world{gt.New()}
	prod, other := w.Add(object.KindNamespace, "prod", gt.Labelled("tier", "prod")), w.Namespace("test")
	owner, bystander := w.Add(gt.Database, "prod/owner"), w.Add(gt.Topic, "prod/bystander")
	lifted := w.Add(gt.Topic, "prod/lifted", gt.Labelled(v1alpha1.LabelAllowDelete, "true"))
	kept, plain := w.Add(object.KindSecret, "prod/kept", gt.Labelled("keep", "yes"), gt.OwnedBy(owner)), w.Add(object.KindSecret, "prod/plain")
	elsewhere := w.Add(object.KindSecret, "test/kept", gt.Labelled("keep", "yes"))
	set := w.protect(t, guardedSpec)

	allow := gt.Labelled(v1alpha1.LabelAllowDelete, "true")
	const nothing, rightToDelete, override = 0, 1, 2
	for name, test := range map[string]struct {
		object *object.Object
		edit   gt.Edit
		takes  int
	}{
		"the label on a protected object":            {kept, allow, override},
		"the label on its owner":                     {owner, allow, override},
		"the label on its namespace":                 {prod, allow, override},
		"the label on an object that isn't selected": {plain, allow, rightToDelete},
		"the label in a namespace that isn't":        {elsewhere, allow, rightToDelete},
		"the label on that namespace":                {other, allow, rightToDelete},
		"another value of the label":                 {kept, gt.Labelled(v1alpha1.LabelAllowDelete, "false"), nothing},
		"a change of the label that protects":        {kept, gt.Labelled("keep", "no"), override},
		"the same where it doesn't protect":          {elsewhere, gt.Labelled("keep", "no"), nothing},
		"a change of the namespace's label":          {prod, gt.Labelled("tier", "test"), override},
		"adding the label that protects":             {plain, gt.Labelled("keep", "yes"), nothing},
		"another label":                              {kept, gt.Labelled("team", "a"), nothing},
		"another owner":                              {kept, gt.OwnedBy(bystander), rightToDelete},
		"an owner that has the label":                {kept, gt.OwnedBy(lifted), override},
		"an owner for an unprotected object":         {plain, gt.OwnedBy(lifted), nothing},
	} {
		updated := *test.object
		updated.Labels = maps.Clone(updated.Labels)
		test.edit(&updated, nil)
		lifts, err := set.Lifts(test.object, &updated, w, gt.Now)
		g, takes := NewWithT(t), len(lifts)
		g.Expect(err).NotTo(HaveOccurred())
		for _, lift := range lifts {
			takes += len(lift.Policies)
		}
		g.Expect(takes).To(Equal(test.takes), name)
	}

	created := &object.Object{Ref: object.NamespaceRef("new"), Labels: map[string]string{"tier": "prod", v1alpha1.LabelAllowDelete: "true"}}
	NewWithT(t).Expect(set.Lifts(nil, created, w, gt.Now)).To(ConsistOf(HaveField("Policies", HaveLen(1))), "a namespace that is still empty")
}

func TestARefusalGivesTheOverrideOnlyToWhoeverMayUseIt(t *testing.T) {
	g, w := NewWithT(t), world{gt.New()}
	w.Add(object.KindNamespace, "prod", gt.Labelled("tier", "prod"))
	secret := w.Add(object.KindSecret, "prod/kept", gt.Labelled("keep", "yes"))
	policies := []v1alpha1.ProtectionPolicy{*policyOf(t, "{objects: [{kind: Secret}]}"), *policyOf(t, guardedSpec)}
	policies[0].Name = "open"
	set := NewSet(policies, &w.Ownership, w.Kinds, "")
	refusals, err := set.Check(Request{Object: secret}, w)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(refusals).To(HaveLen(2))

	dba := authenticationv1.UserInfo{Groups: []string{"dba"}}
	for _, r := range refusals {
		g.Expect(set.Explain(r, Audience{User: dba, MayLabel: true})).To(HaveSuffix("kubectl label secrets/kept -n prod --overwrite belay.dev/allow-delete=true"))
		g.Expect(set.Explain(r, Audience{User: dba})).NotTo(ContainSubstring("kubectl"))
		g.Expect(set.Explain(r, Audience{MayLabel: true})).To(HaveSuffix("who may override ProtectionPolicy test"), "the other policy's list counts too")
	}
	g.Expect(set.Explain(refusals[1], Audience{})).To(ContainSubstring("Ask #dba"))
}

func TestAnEntryForEveryKindNeedsNoStatusToRefuse(t *testing.T) {
	g, w := NewWithT(t), world{gt.New()}
	owner := w.Add(gt.Tenant, "acme")
	set := w.protect(t, "{objects: [{group: '*', kind: '*', selector: {matchLabels: {keep: 'yes'}}}]}")
	topic := w.Add(gt.Topic, "shop/orders", gt.Labelled("keep", "yes"), gt.OwnedBy(owner))
	for _, target := range []*object.Object{topic, w.Namespace("shop"), w.CRD(gt.Topic)} {
		g.Expect(set.Check(Request{Object: target}, w)).To(HaveLen(1), target.String())
	}
	g.Expect(set.Check(Request{Object: w.CRD(gt.Database)}, w)).To(BeEmpty())

	set = w.protect(t, "{objects: [{group: '*', kind: '*', selector: {matchLabels: {keep: 'yes'}}}]}")
	g.Expect(set.Policies[0].Status.SelectedKinds).To(ConsistOf(HaveField("Kind", "Topic")))
	g.Expect(set.Check(Request{Object: owner}, w)).To(HaveLen(1))
}
