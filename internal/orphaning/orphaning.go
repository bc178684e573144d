// Package orphaning keeps the record of since when the orphaning webhook has been called for each resource.
//
// The collector erases --cascade=orphan from an owner within moments, and that webhook notes it in an
// annotation first. So an owner without the annotation was deleted plainly only if the webhook was in
// place from the start of its deletion. It is not while a policy audits, or after someone has removed it.
// The record is on the MutatingWebhookConfiguration, and so is lost whenever that is.
package orphaning

import (
	"encoding/json"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Entry is the first part of the webhook's name.
	Entry = "orphaning"

	annotation = "belay.dev/orphaning-since"
)

// coverage says, for each resource, since when the webhook has been called without a break.
type coverage map[string]time.Time

// covers says whether the webhook would have noted a --cascade=orphan that was made at that time.
func (c coverage) covers(resource schema.GroupResource, deleted time.Time) bool {
	since, ok := c[resource.String()]
	return ok && !deleted.Before(since)
}

func coverageOf(config *admissionv1.MutatingWebhookConfiguration) coverage {
	recorded, covered := coverage{}, coverage{}
	text, kept := config.Annotations[annotation]
	if kept && json.Unmarshal([]byte(text), &recorded) != nil {
		return covered
	}
	for _, resource := range resources(config) {
		// A version of Belay that kept no record is taken at its word.
		if since, ok := recorded[resource]; ok || !kept {
			covered[resource] = since
		}
	}
	return covered
}

// webhookOf returns the webhook, or an empty one if it is missing or fails open.
func webhookOf(config *admissionv1.MutatingWebhookConfiguration) admissionv1.MutatingWebhook {
	for _, hook := range config.Webhooks {
		if hook.Name == Entry+"."+v1alpha1.GroupVersion.Group && hook.FailurePolicy != nil && *hook.FailurePolicy == admissionv1.Fail {
			return hook
		}
	}
	return admissionv1.MutatingWebhook{}
}

// resources lists those whose updates wait for the webhook.
func resources(config *admissionv1.MutatingWebhookConfiguration) (names []string) {
	for _, rule := range webhookOf(config).Rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				names = append(names, schema.GroupResource{Group: group, Resource: resource}.String())
			}
		}
	}
	return names
}

// CarryOver gives the next configuration the record of what both it and the stored one cover.
func CarryOver(stored, next *admissionv1.MutatingWebhookConfiguration) {
	before, kept := coverageOf(stored), coverage{}
	for _, resource := range resources(next) {
		if since, ok := before[resource]; ok {
			kept[resource] = since
		}
	}
	record(next, kept)
}

// Begin adds the resources that are new to the record of a configuration that the API server is known
// to be calling, and says whether there were any. A deletionTimestamp is rounded down, so the time is rounded up.
func Begin(config *admissionv1.MutatingWebhookConfiguration, now time.Time) (changed bool) {
	covered := coverageOf(config)
	for _, resource := range resources(config) {
		if _, ok := covered[resource]; !ok {
			covered[resource], changed = now.UTC().Truncate(time.Second).Add(time.Second), true
		}
	}
	record(config, covered)
	return changed
}

// Awaited says whether a configuration has the webhook called for a resource, but doesn't cover a delete made now.
func Awaited(config *admissionv1.MutatingWebhookConfiguration, resource schema.GroupResource, now time.Time) bool {
	return slices.Contains(resources(config), resource.String()) && !coverageOf(config).covers(resource, now)
}

func record(config *admissionv1.MutatingWebhookConfiguration, covered coverage) {
	// A map of times always encodes.
	text, _ := json.Marshal(covered)
	metav1.SetMetaDataAnnotation(&config.ObjectMeta, annotation, string(text))
}
