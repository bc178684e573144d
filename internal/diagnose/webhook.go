package diagnose

import (
	"context"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

const (
	webhookUnreachable  = "failed calling webhook"
	admissionPolicyKind = "ValidatingAdmissionPolicy"
	mutatingKind        = "MutatingWebhookConfiguration"
)

var webhookError = regexp.MustCompile(`(` + webhookUnreachable + `|admission webhook) "([^"]+)"`)

// webhook is one entry of either kind of configuration.
type webhook struct {
	admissionregistrationv1.ValidatingWebhook
	configuration kube.Ref
	uid           types.UID
	owners        []metav1.OwnerReference
}

func (w webhook) target() change.Target { return change.BuiltIn(w.configuration, w.uid) }

func (x *Examiner) webhooks(ctx context.Context) []webhook {
	return x.admission.get(func() []webhook {
		var all []webhook
		for _, kind := range []string{mutatingKind, "ValidatingWebhookConfiguration"} {
			// The fields that matter here are the same in both kinds.
			plural := strings.ToLower(kind) + "s"
			list, err := listWhole[admissionregistrationv1.ValidatingWebhookConfiguration](ctx, x, admissionregistrationv1.GroupName, kind, "")
			if err != nil {
				x.cluster.Note(plural, err)
			}
			for _, c := range list {
				for _, entry := range c.Webhooks {
					all = append(all, webhook{entry, kube.Ref{Group: admissionregistrationv1.GroupName, Kind: kind, Name: c.Name}, c.UID, c.OwnerReferences})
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
	x.noteUntried(ctx, o, operation)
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

// noteUntried records, for files, each webhook and admission policy whose answer to a request only a dry run could tell.
func (x *Examiner) noteUntried(ctx context.Context, o *kube.Object, operation admissionregistrationv1.OperationType) {
	if x.cluster.Live() {
		return
	}
	for _, w := range x.webhooks(ctx) {
		if !belayWebhook(w.Name) && x.applies(ctx, w, o, operation) {
			x.cluster.Note("the answer of webhook "+w.Name, cluster.ErrNotInFiles)
		}
	}
	policies := x.admissionPolicies.get(func() []admissionregistrationv1.ValidatingAdmissionPolicy {
		// Files that lack the kind are already known to be partial.
		policies, _ := listWhole[admissionregistrationv1.ValidatingAdmissionPolicy](ctx, x, admissionregistrationv1.GroupName, admissionPolicyKind, "")
		return policies
	})
	for _, p := range policies {
		match := ptr.Deref(p.Spec.MatchConstraints, admissionregistrationv1.MatchResources{})
		alike := webhook{ValidatingWebhook: admissionregistrationv1.ValidatingWebhook{NamespaceSelector: match.NamespaceSelector, ObjectSelector: match.ObjectSelector}}
		for _, rule := range match.ResourceRules {
			alike.Rules = append(alike.Rules, rule.RuleWithOperations)
		}
		if !strings.HasPrefix(p.Name, belayName) && x.applies(ctx, alike, o, operation) {
			x.cluster.Note("the answer of "+admissionPolicyKind+" "+p.Name, cluster.ErrNotInFiles)
		}
	}
}

func ruleMatches(r admissionregistrationv1.RuleWithOperations, kind kube.Kind, operation admissionregistrationv1.OperationType) bool {
	resourceMatches := covers(r.Resources, kind.Plural) || slices.Contains(r.Resources, "*/*")
	scope := ptr.Deref(r.Scope, admissionregistrationv1.AllScopes)
	scopeMatches := scope == admissionregistrationv1.AllScopes || (scope == admissionregistrationv1.NamespacedScope) == kind.Namespaced
	return covers(r.Operations, operation) && covers(r.APIGroups, kind.Group) && resourceMatches && scopeMatches
}

func (x *Examiner) applies(ctx context.Context, w webhook, o *kube.Object, operation admissionregistrationv1.OperationType) bool {
	ruled := slices.ContainsFunc(w.Rules, func(r admissionregistrationv1.RuleWithOperations) bool { return ruleMatches(r, o.Kind, operation) })
	if !ruled || !selects(w.ObjectSelector, o.Labels) {
		return false
	}
	if o.Kind.GroupKind == object.KindNamespace {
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
			f.fix(Fix{Risk: RiskSafe, Summary: "Do what the refusal asks, or ask whoever runs webhook " + name + ".", Commands: x.Commands(change.Look("get", w.target(), "-o", "yaml"))})
		}
	}
	return f
}

// bypasses lists the ways past a webhook that is down. Belay's have overrides of their own.
func (x *Examiner) bypasses(ctx context.Context, w webhook) []Fix {
	switch {
	// A namespace's condition may still blame a webhook that already fails open.
	case belayWebhook(w.Name) || !w.failsClosed():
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
		Commands: x.Commands(change.Delete{Targets: []change.Target{w.target()}, Wait: true}),
		Assumes:  "its server was removed for good",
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
func (x *Examiner) patchWebhook(w webhook, fields string) []change.Command {
	return x.Commands(change.Patch{Target: w.target(), Body: `{"webhooks":[{"name":` + quoted(w.Name) + `,` + fields + `}]}`})
}
