package why

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

const webhookUnreachable = "failed calling webhook"

var webhookError = regexp.MustCompile(`(` + webhookUnreachable + `|admission webhook) "([^"]+)"`)

// webhook is one entry of either kind of configuration.
type webhook struct {
	admissionregistrationv1.ValidatingWebhook
	configuration kube.Ref
	owners        []metav1.OwnerReference
}

func (w webhook) target() string {
	return strings.ToLower(w.configuration.Kind) + "/" + w.configuration.Name
}

func (q *inquiry) webhooks(ctx context.Context) []webhook {
	return q.admission.get(struct{}{}, func() []webhook {
		var all []webhook
		for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
			// The fields that matter here are the same in both kinds.
			plural := strings.ToLower(kind) + "s"
			list, err := kube.JSON[admissionregistrationv1.ValidatingWebhookConfigurationList](ctx, q.client, "/apis/admissionregistration.k8s.io/v1/"+plural)
			if err != nil {
				q.client.Note(plural, err)
				continue
			}
			for _, c := range list.Items {
				for _, entry := range c.Webhooks {
					all = append(all, webhook{entry, kube.Ref{Group: admissionregistrationv1.GroupName, Kind: kind, Name: c.Name}, c.OwnerReferences})
				}
			}
		}
		return all
	})
}

// blockedUpdate finds what would stop a controller from removing o's finalizers.
// A dead webhook answers only at its timeout, so each kind is tried once.
func (q *inquiry) blockedUpdate(ctx context.Context, o *kube.Object) *Finding {
	return q.probes.get(o.Kind.Resource()+"/"+o.Namespace, func() *Finding {
		if q.Probe {
			if f, conclusive := q.probeUpdate(ctx, o); conclusive {
				return f
			}
		}
		if dead := q.deadWebhooks(ctx, o, admissionregistrationv1.Update); len(dead) > 0 {
			return dead[0]
		}
		return nil
	})
}

func (q *inquiry) probeUpdate(ctx context.Context, o *kube.Object) (f *Finding, conclusive bool) {
	// Another server might ignore dryRun, so it gets a patch that asks for no change.
	steps := []patchStep{{"test", "/metadata/uid", string(o.UID)}}
	if o.Terminating() && len(o.Finalizers) > 0 && !q.client.Aggregated(ctx, o.Kind.At(o.Version).GroupVersion()) {
		steps = append(steps, removal(o, o.Finalizers[0])...)
	}
	_, err := q.client.API.Metadata.Resource(o.Kind.At(o.Version)).Namespace(o.Namespace).
		Patch(ctx, o.Name, types.JSONPatchType, []byte(jsonPatch(steps...)), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return nil, true
	}
	match := webhookError.FindStringSubmatch(err.Error())
	switch {
	case match != nil && match[1] == webhookUnreachable:
		return q.deadWebhook(ctx, match[2], "updates of "+o.Kind.Resource(), lastClause(err.Error())), true
	case match != nil:
		return q.denial(ctx, match[2], guess(causeAdmissionDenied, "its controller may be refused as a dry run was: %s", err)), true
	case strings.Contains(err.Error(), "ValidatingAdmissionPolicy"):
		return guess(causeAdmissionDenied, "its controller may be refused as a dry run was: %s", err), true
	case apierrors.IsInvalid(err) && strings.Contains(err.Error(), " is invalid: "):
		return guess(causeAdmissionDenied, "it no longer passes validation, so updates may fail: %s", err), true
	}
	return nil, false
}

// deadWebhooks reads the configurations, for when a dry run is not possible.
// It can't evaluate matchConditions, so it only guesses that a webhook applies.
func (q *inquiry) deadWebhooks(ctx context.Context, o *kube.Object, operation admissionregistrationv1.OperationType) []*Finding {
	var findings []*Finding
	for _, w := range q.webhooks(ctx) {
		service := w.ClientConfig.Service
		if service == nil || belayWebhook(w.Name) || w.FailurePolicy != nil && *w.FailurePolicy == admissionregistrationv1.Ignore || !q.applies(ctx, w, o, operation) {
			continue
		}
		if down := q.serviceDown(ctx, service.Namespace, service.Name); down != nil {
			f := guess(causeWebhookDown, "admission webhook %s in %s fails closed and matches this %s", w.Name, w.configuration, strings.ToLower(string(operation)))
			f.Objects = []kube.Ref{w.configuration}
			findings = append(findings, f.because(down).fix(q.failOpen(w)))
		}
	}
	return findings
}

func (q *inquiry) applies(ctx context.Context, w webhook, o *kube.Object, operation admissionregistrationv1.OperationType) bool {
	if !selects(w.ObjectSelector, o.Labels) || !slices.ContainsFunc(w.Rules, func(r admissionregistrationv1.RuleWithOperations) bool {
		return covers(r.Operations, operation) && covers(r.APIGroups, o.Kind.Group) &&
			(covers(r.Resources, o.Kind.Plural) || slices.Contains(r.Resources, "*/*")) &&
			(r.Scope == nil || *r.Scope == admissionregistrationv1.AllScopes || (*r.Scope == admissionregistrationv1.NamespacedScope) == o.Kind.Namespaced)
	}) {
		return false
	}
	if o.Kind.GroupKind == policy.KindNamespace {
		return selects(w.NamespaceSelector, o.Labels)
	}
	if o.Namespace == "" {
		return true
	}
	ns := q.lookUp(ctx, namespaceRef(o.Namespace))
	return ns == nil || selects(w.NamespaceSelector, ns.Labels)
}

func covers[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || compiled.Matches(set)
}

// deadWebhook explains a webhook that the API server has failed to call.
func (q *inquiry) deadWebhook(ctx context.Context, name, blocked, reason string) *Finding {
	f := confirmed(causeWebhookDown, "admission webhook %s doesn't answer, which blocks %s", name, blocked)
	if reason != "" {
		f.Summary += ": " + reason
	}
	if belayWebhook(name) {
		return f.because(q.belayDown(ctx))
	}
	for _, w := range q.webhooks(ctx) {
		if w.Name != name {
			continue
		}
		f.Objects = append(f.Objects, w.configuration)
		if service := w.ClientConfig.Service; service != nil {
			f.because(q.backend(ctx, service.Namespace, service.Name))
		} else if w.ClientConfig.URL != nil {
			f.fix(restoreURL(*w.ClientConfig.URL))
		}
		f.fix(q.failOpen(w))
	}
	return f
}

func (q *inquiry) denial(ctx context.Context, name string, f *Finding) *Finding {
	for _, w := range q.webhooks(ctx) {
		if w.Name == name {
			f.Objects = append(f.Objects, w.configuration)
			f.fix(Fix{Risk: RiskSafe, Summary: "Do what the refusal asks, or ask whoever runs webhook " + name + ".", Commands: []string{q.kubectl("get", w.target(), "-o", "yaml")}})
		}
	}
	return f
}

func (q *inquiry) failOpen(w webhook) Fix {
	set := func(policy admissionregistrationv1.FailurePolicyType) []string {
		name, _ := json.Marshal(w.Name) // A string always encodes.
		return []string{q.kubectl("patch", w.target(), "-p", `{"webhooks":[{"name":`+string(name)+`,"failurePolicy":"`+string(policy)+`"}]}`)}
	}
	return Fix{
		Risk: RiskTradeoff, Summary: "Let requests pass webhook " + w.Name + " while it is down.",
		Cost:     "Until this is undone, nothing that the webhook checks or changes is checked or changed, anywhere.",
		Commands: set(admissionregistrationv1.Ignore), Afterwards: set(admissionregistrationv1.Fail),
	}
}

// lastClause drops the wrapping that the API server puts around a failed call.
func lastClause(message string) string {
	if _, after, cut := strings.Cut(message, `": `); cut && strings.Contains(message, `Post "`) {
		return lastClause(after)
	}
	return message
}
