package orphaning

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	epoch            = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	widgets, gadgets = schema.GroupResource{Group: "example.com", Resource: "widgets"}, schema.GroupResource{Group: "example.com", Resource: "gadgets"}
)

func calledFor(resources ...string) *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{{
		Name: "orphaning.belay.dev", FailurePolicy: new(admissionv1.Fail),
		Rules: []admissionv1.RuleWithOperations{{Rule: admissionv1.Rule{APIGroups: []string{"example.com"}, Resources: resources}}},
	}}}
}

// registered replaces a configuration as the leader does, and has the API server load it at that time.
func registered(stored, next *admissionv1.MutatingWebhookConfiguration, now time.Time) *admissionv1.MutatingWebhookConfiguration {
	CarryOver(stored, next)
	Begin(next, now)
	return next
}

func TestCoverageBeginsOnceTheWebhookIsCalled(t *testing.T) {
	g, config := NewWithT(t), calledFor("widgets")
	CarryOver(&admissionv1.MutatingWebhookConfiguration{}, config)
	g.Expect(Awaited(config, widgets, epoch.Add(time.Hour))).To(BeTrue())
	g.Expect(Awaited(config, gadgets, epoch)).To(BeFalse())

	g.Expect(Begin(config, epoch.Add(300*time.Millisecond))).To(BeTrue())
	g.Expect(coverageOf(config).covers(widgets, epoch)).To(BeFalse(), "a delete in that second may have come first")
	g.Expect(coverageOf(config).covers(widgets, epoch.Add(time.Second))).To(BeTrue())
	g.Expect(Awaited(config, widgets, epoch.Add(time.Second))).To(BeFalse())
	g.Expect(Begin(config, epoch.Add(time.Hour))).To(BeFalse())
}

func TestAnyBreakStartsTheCoverageAgain(t *testing.T) {
	deleted, later := epoch.Add(time.Minute), epoch.Add(time.Hour)
	for name, c := range map[string]struct {
		change  func(*admissionv1.MutatingWebhookConfiguration)
		covered bool
	}{
		"none":                  {func(*admissionv1.MutatingWebhookConfiguration) {}, true},
		"no record was kept":    {func(c *admissionv1.MutatingWebhookConfiguration) { c.Annotations = nil }, true},
		"Audit mode":            {func(c *admissionv1.MutatingWebhookConfiguration) { *c = *registered(c, calledFor("gadgets"), deleted) }, false},
		"deleted":               {func(c *admissionv1.MutatingWebhookConfiguration) { *c = admissionv1.MutatingWebhookConfiguration{} }, false},
		"the entry was removed": {func(c *admissionv1.MutatingWebhookConfiguration) { c.Webhooks = nil }, false},
		"made to fail open":     {func(c *admissionv1.MutatingWebhookConfiguration) { *c.Webhooks[0].FailurePolicy = admissionv1.Ignore }, false},
		"the record is garbled": {func(c *admissionv1.MutatingWebhookConfiguration) { c.Annotations[annotation] = "{" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, config := NewWithT(t), registered(&admissionv1.MutatingWebhookConfiguration{}, calledFor("widgets"), epoch)
			c.change(config)
			g.Expect(coverageOf(config).covers(widgets, deleted)).To(Equal(c.covered))

			restored := coverageOf(registered(config, calledFor("gadgets", "widgets"), later))
			g.Expect(restored.covers(widgets, deleted)).To(Equal(c.covered))
			g.Expect(restored.covers(widgets, later.Add(time.Second))).To(BeTrue())
		})
	}
}
