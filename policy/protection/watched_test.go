package protection_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

func setOf(entries ...v1alpha1.Protect) *protection.Set {
	stored := v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.ProtectionPolicySpec{Objects: entries}}
	return new(protection.NewSet([]v1alpha1.ProtectionPolicy{stored}, nil, nil, ""))
}

func tier(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "tier", Operator: operator, Values: values}}}
}

func TestAnObjectWithoutLabelsIsWatchedIfAnEntryCouldSelectIt(t *testing.T) {
	for name, c := range map[string]struct {
		selector *metav1.LabelSelector
		watched  bool
	}{
		"no selector":    {nil, true},
		"in":             {tier(metav1.LabelSelectorOpIn, "data"), false},
		"exists":         {tier(metav1.LabelSelectorOpExists), false},
		"not in":         {tier(metav1.LabelSelectorOpNotIn, "cache"), true},
		"does not exist": {tier(metav1.LabelSelectorOpDoesNotExist), true},
	} {
		t.Run(name, func(t *testing.T) {
			g, watched := NewWithT(t), object.KeysByKind{}
			setOf(v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "Secret"}, Selector: c.selector}).AddWatched(watched)
			g.Expect(watched).To(HaveKey(object.KindSecret))
			g.Expect(watched[object.KindSecret].Wants(nil)).To(Equal(c.watched))
			g.Expect(watched[object.KindSecret].Wants(map[string]string{"tier": "data"})).To(BeTrue())
		})
	}
}

func TestACopyThatLacksAProtectingLabelIsNotEnoughToAskAbout(t *testing.T) {
	g, watched := NewWithT(t), object.KeysByKind{}
	anyKind := v1alpha1.Kind{Group: v1alpha1.AnyKind, Kind: v1alpha1.AnyKind}
	set := setOf(v1alpha1.Protect{Kind: anyKind, Selector: tier(metav1.LabelSelectorOpExists)})
	set.AddWatched(watched)
	g.Expect(set.ReadsOnly(watched[object.KindNamespace])).To(BeTrue())
	g.Expect(set.ReadsOnly(watched[object.KindSecret])).To(BeFalse(), "Belay has yet to learn of a labelled Secret")
}
