package registration

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/waiting"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestEveryKindOfPolicyHasAHandler(t *testing.T) {
	for _, kind := range policykind.All {
		NewWithT(t).Expect((&controller{}).handler(kind)).NotTo(BeNil(), kind.Name)
	}
}

func TestOnlyTermsThatOthersAddedStayInASelector(t *testing.T) {
	c := &controller{}
	entries := func(token string, selector *metav1.LabelSelector) []entry {
		return []entry{{Name: "hold", NamespaceSelector: selector, ObjectSelector: &metav1.LabelSelector{}}, c.probeEntry(token)}
	}
	own := except(&metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}, "kube-system")
	extended := except(own, "provider")
	for name, test := range map[string]struct {
		stored []entry
		want   *metav1.LabelSelector
	}{
		"an added term":                  {entries("now", extended), extended},
		"a term from an earlier policy":  {entries("before", extended), own},
		"a term in place of Belay's own": {entries("now", except(&metav1.LabelSelector{MatchLabels: own.MatchLabels}, "provider")), own},
		"a label that was removed":       {entries("now", except(nil, "kube-system")), own},
		"no entries":                     {nil, own},
	} {
		NewWithT(t).Expect(withOthersParts(entries("now", own), test.stored, nil)[0].NamespaceSelector).To(Equal(test.want), name)
	}
}

func TestAConfiguredLabelGoesWithItsOptionAndOtherLabelsStay(t *testing.T) {
	g := NewWithT(t)
	stored := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"chart": "belay"}}}
	before := &controller{Options: Options{Labels: map[string]string{"a": "1"}, Annotations: map[string]string{"b": "2"}}}
	before.describe(&configuration{}, stored, true)
	g.Expect(stored.Labels).To(Equal(map[string]string{"chart": "belay", "a": "1"}))
	g.Expect(stored.Annotations).To(HaveKeyWithValue("b", "2"))

	(&controller{}).describe(&configuration{}, stored, true)
	g.Expect(stored.Labels).To(Equal(map[string]string{"chart": "belay"}))
	g.Expect(stored.Annotations).To(BeEmpty())
}

func TestTheDeleteOfAClaimThatHelmInstalledOutlastsTheWebhooksOfAReplicaThatHangs(t *testing.T) {
	const apiServersPatience = 34 * time.Second
	set := policy.Compile(policy.Input{Recovery: []v1alpha1.RecoveryPolicy{{ObjectMeta: metav1.ObjectMeta{Name: "volumes"}}}})
	_, validating := recoveryHandler{&controller{}}.entries(set)
	slowestValidating := time.Duration(*validating[0].TimeoutSeconds) * time.Second
	NewWithT(t).Expect(waiting.WebhookTimeout + route.UninstallAgainTimeout + slowestValidating).To(BeNumerically("<", apiServersPatience))
}
