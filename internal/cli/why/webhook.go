package why

import (
	"context"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

const (
	webhookUnreachable = "failed calling webhook"
	mutatingKind       = "MutatingWebhookConfiguration"
)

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

func (x *Examiner) webhooks(ctx context.Context) []webhook {
	return x.admission.get(func() []webhook {
		var all []webhook
		for _, kind := range []string{mutatingKind, "ValidatingWebhookConfiguration"} {
			// The fields that matter here are the same in both kinds.
			plural := strings.ToLower(kind) + "s"
			list, err := kube.JSON[admissionregistrationv1.ValidatingWebhookConfigurationList](ctx, x.cluster, "/apis/admissionregistration.k8s.io/v1/"+plural)
			if err != nil {
				x.cluster.Note(plural, err)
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

// failsClosed is true by default.
func (w webhook) failsClosed() bool {
	return ptr.Deref(w.FailurePolicy, admissionregistrationv1.Fail) == admissionregistrationv1.Fail
}

// webhookDown is nil unless the webhook's Service is seen to have nothing behind it.
func (x *Examiner) webhookDown(ctx context.Context, w webhook) *Finding {
	if service := w.ClientConfig.Service; service != nil {
		return x.serviceDown(ctx, service.Namespace, service.Name)
	}
	return nil
}

// deadAdmission gives one finding for each configuration and Service.
func (x *Examiner) deadAdmission(ctx context.Context) []*Finding {
	var findings []*Finding
	for _, w := range filter(x.webhooks(ctx), webhook.failsClosed) {
		down := x.webhookDown(ctx, w)
		if down == nil {
			continue
		}
		i := slices.IndexFunc(findings, func(f *Finding) bool { return f.Objects[0] == w.configuration && f.Because[0] == down })
		if i < 0 {
			i = len(findings)
			findings = append(findings, confirmed(causeWebhookDown, "admission webhook %s in %s fails closed", w.Name, w.configuration).
				naming(w.configuration).because(down))
		}
		findings[i].fix(x.bypasses(ctx, w)...)
	}
	return findings
}

// suspectedWebhook reads the configurations, for when a dry run is not possible.
// It can't evaluate matchConditions, so it only guesses that a dead webhook applies.
func (x *Examiner) suspectedWebhook(ctx context.Context, o *kube.Object, operation admissionregistrationv1.OperationType) *Finding {
	for _, w := range x.webhooks(ctx) {
		if belayWebhook(w.Name) || !w.failsClosed() || !x.applies(ctx, w, o, operation) {
			continue
		}
		if down := x.webhookDown(ctx, w); down != nil {
			return guess(causeWebhookDown, "admission webhook %s in %s fails closed and matches this %s", w.Name, w.configuration, strings.ToLower(string(operation))).
				naming(w.configuration).because(down).fix(x.bypasses(ctx, w)...)
		}
	}
	return nil
}

func (x *Examiner) applies(ctx context.Context, w webhook, o *kube.Object, operation admissionregistrationv1.OperationType) bool {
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
	ns := x.lookUp(ctx, namespaceRef(o.Namespace))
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
func (x *Examiner) deadWebhook(ctx context.Context, name, blocked, reason string) *Finding {
	f := confirmed(causeWebhookDown, "admission webhook %s doesn't answer, which blocks %s", name, blocked)
	if reason != "" {
		f.Summary += ": " + reason
	}
	if belayWebhook(name) {
		return f.because(x.belayDown(ctx))
	}
	for _, w := range x.webhooks(ctx) {
		if w.Name != name {
			continue
		}
		f.Objects = append(f.Objects, w.configuration)
		if service := w.ClientConfig.Service; service != nil {
			f.because(x.backend(ctx, service.Namespace, service.Name))
		} else if w.ClientConfig.URL != nil {
			f.fix(restoreURL(*w.ClientConfig.URL))
		}
		f.fix(x.bypasses(ctx, w)...)
	}
	return f
}

func (x *Examiner) denial(ctx context.Context, name string, f *Finding) *Finding {
	for _, w := range x.webhooks(ctx) {
		if w.Name == name {
			f.Objects = append(f.Objects, w.configuration)
			f.fix(Fix{Risk: RiskSafe, Summary: "Do what the refusal asks, or ask whoever runs webhook " + name + ".", Commands: []string{x.Kubectl("get", w.target(), "-o", "yaml")}})
		}
	}
	return f
}

// bypasses lists the ways past a webhook that is down. Belay's have overrides of their own.
func (x *Examiner) bypasses(ctx context.Context, w webhook) []Fix {
	switch {
	case belayWebhook(w.Name):
		return nil
	case x.leftBehind(ctx, w):
		return []Fix{x.unregister(ctx, w), x.failOpen(w)}
	}
	return []Fix{x.failOpen(w)}
}

// leftBehind says that the webhook's Service has gone, as after an uninstall that missed the configuration.
func (x *Examiner) leftBehind(ctx context.Context, w webhook) bool {
	down := x.webhookDown(ctx, w)
	return down != nil && down.Cause == causeServiceGone
}

// unregister deletes the whole configuration only if none of its webhooks has a Service left.
func (x *Examiner) unregister(ctx context.Context, w webhook) Fix {
	fix := Fix{
		Risk: RiskTradeoff, Summary: "If its server was removed for good, delete " + w.configuration.String() + ".",
		Cost:     "Nothing that its webhooks checked or changed is checked or changed any more.",
		Commands: []string{x.Kubectl("delete", w.target())},
	}
	if slices.ContainsFunc(x.webhooks(ctx), func(other webhook) bool { return other.configuration == w.configuration && !x.leftBehind(ctx, other) }) {
		fix.Summary = "If its server was removed for good, delete webhook " + w.Name + " from " + w.configuration.String() + "."
		fix.Cost = "Nothing that the webhook checked or changed is checked or changed any more."
		fix.Commands = x.patchWebhook(w, `"$patch":"delete"`)
	}
	return fix
}

func (x *Examiner) failOpen(w webhook) Fix {
	return Fix{
		Risk: RiskTradeoff, Summary: "Let requests pass webhook " + w.Name + " while it is down.",
		Cost:     "Until this is undone, nothing that the webhook checks or changes is checked or changed, anywhere.",
		Commands: x.patchWebhook(w, `"failurePolicy":"Ignore"`), Afterwards: x.patchWebhook(w, `"failurePolicy":"Fail"`),
	}
}

// patchWebhook sets fields of one webhook by a strategic merge patch, which leaves the others alone.
func (x *Examiner) patchWebhook(w webhook, fields string) []string {
	return []string{x.Kubectl("patch", w.target(), "-p", `{"webhooks":[{"name":`+quoted(w.Name)+`,`+fields+`}]}`)}
}
