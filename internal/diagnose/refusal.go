package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/internal/write/change"
)

var admissionPolicyError = regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`)

// refusal is what admission would do to a request. It is zero if nothing is known to refuse it.
type refusal struct {
	finding *Finding
	// seen says that a dry run was refused, so the same request must not be suggested.
	seen bool
}

type finalizerOf struct {
	object    types.UID
	finalizer string
}

// Refusal says what would refuse o's deletion, and is nil if nothing is known to.
func (x *Examiner) Refusal(ctx context.Context, o *kube.Object) *Finding {
	return x.refusedDelete(ctx, o).finding
}

// BlockedUpdate says what would stop a controller from removing one of o's finalizers, and is nil if nothing is known to.
func (x *Examiner) BlockedUpdate(ctx context.Context, o *kube.Object) *Finding {
	if len(o.Finalizers) == 0 || !o.Terminating() {
		return x.refusedRemoval(ctx, o, "").finding
	}
	for _, finalizer := range o.Finalizers {
		if f := x.refusedRemoval(ctx, o, finalizer).finding; f != nil {
			return f
		}
	}
	return nil
}

// offerDelete adds to f a fix that deletes the objects. If a dry run of that is refused, it adds the refusal instead.
func (x *Examiner) offerDelete(ctx context.Context, f *Finding, objects []*kube.Object, fix Fix, how change.Delete) *Finding {
	refused := x.refusedDelete(ctx, objects[0])
	if !refused.seen {
		how.Targets = targets(objects)
		fix.Commands = x.Commands(how)
		f.fix(fix)
	}
	return f.because(refused.finding)
}

// honoursDryRun is false for an aggregated API, whose server might carry a dry run out.
func (x *Examiner) honoursDryRun(ctx context.Context, o *kube.Object) bool {
	version := o.Kind.At(o.Version).GroupVersion()
	return !x.aggregated.get(version, func() bool { return x.cluster.Aggregated(ctx, version) })
}

func (x *Examiner) refusedDelete(ctx context.Context, o *kube.Object) refusal {
	if f := x.protected(ctx, o); f != nil {
		return refusal{f, true}
	}
	if x.Probe && x.honoursDryRun(ctx, o) && x.userMay(ctx, "delete", o) {
		if r := x.knownUnreachable(ctx, o, admissionregistrationv1.Delete); r.seen {
			return r
		}
		err := x.dryRunDelete(ctx, o)
		if err == nil {
			return refusal{}
		}
		if f := x.refusedByProtection(o, err); f != nil {
			return refusal{f, true}
		}
		if f := x.refusedBy(ctx, o, admissionregistrationv1.Delete, err); f != nil {
			return refusal{f, true}
		}
		// The user has the right, so this is one of the API server's own rules, such as the one that keeps kube-system.
		if apierrors.IsForbidden(err) {
			return refusal{confirmed(causeAdmissionDenied, "a dry run of its deletion was refused: %s", excerpt(err.Error())), true}
		}
	}
	return refusal{finding: cmp.Or(x.suspectedWebhook(ctx, o, admissionregistrationv1.Delete), x.labelledProtected(ctx, o))}
}

func (x *Examiner) dryRunDelete(ctx context.Context, o *kube.Object) error {
	propagation := metav1.DeletePropagationBackground
	if o.Orphaning {
		propagation = metav1.DeletePropagationOrphan
	}
	return write.New(x.cluster.API, 1).DryRunDelete(ctx, o.Address().Resource, &o.Object, propagation)
}

// refusedRemoval tries the removal of a finalizer, or with an empty name an update that changes nothing.
func (x *Examiner) refusedRemoval(ctx context.Context, o *kube.Object, finalizer string) refusal {
	return x.removals.get(finalizerOf{o.UID, finalizer}, func() refusal {
		if x.Probe && x.userMay(ctx, "patch", o) {
			if r := x.knownUnreachable(ctx, o, admissionregistrationv1.Update); r.seen {
				return r
			}
			if f, conclusive := x.dryRunRemoval(ctx, o, finalizer); conclusive {
				return refusal{f, f != nil}
			}
		}
		return refusal{finding: x.suspectedWebhook(ctx, o, admissionregistrationv1.Update)}
	})
}

func (x *Examiner) dryRunRemoval(ctx context.Context, o *kube.Object, finalizer string) (f *Finding, conclusive bool) {
	steps := []change.PatchStep{{Op: "test", Path: "/metadata/uid", Value: string(o.UID)}}
	removes := finalizer != "" && x.honoursDryRun(ctx, o)
	if removes {
		steps = append(steps, removal([]*kube.Object{o}, finalizer).Steps()...)
	}
	patch, _ := json.Marshal(steps) // Strings always encode.
	result, err := x.cluster.DryRun(ctx, cluster.DryRun{Address: o.Address(), JSONPatch: patch})
	if err == nil {
		if removes && len(result.Finalizers) >= len(o.Finalizers) && slices.Contains(result.Finalizers, finalizer) {
			return x.mutated(ctx, o, true, "puts finalizer "+finalizer+" back when it is removed"), true
		}
		return nil, true
	}
	if f := x.refusedBy(ctx, o, admissionregistrationv1.Update, err); f != nil {
		return f, true
	}
	// A patch whose test fails is invalid too, but names no object.
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), " is invalid: ") {
		return nil, false
	}
	reason, _, _ := strings.Cut(err.Error(), "\n")
	// The dry run touched no such field, so a complaint about a change proves that admission made one.
	changed := strings.Contains(reason, "updates may not") || strings.Contains(reason, "immutable")
	if f := x.mutated(ctx, o, changed, "changes the object in every update, so that the API server refuses it: "+excerpt(reason)); f != nil {
		return f, true
	}
	return guess(causeAdmissionDenied, "it no longer passes validation, so updates may fail: %s", excerpt(reason)).fix(Fix{
		Risk: RiskSafe, Summary: "Correct what the refusal names.", Commands: x.Commands(change.Look("edit", change.On(o))),
	}), true
}

// knownUnreachable spares a dry run that would only wait for the timeout of a webhook that has already failed one.
func (x *Examiner) knownUnreachable(ctx context.Context, o *kube.Object, operation admissionregistrationv1.OperationType) refusal {
	if len(x.unreachable) == 0 {
		return refusal{}
	}
	for _, w := range x.webhooks(ctx) {
		if f := x.unreachable[w.Name+" "+requests(o, operation)]; f != nil && len(w.MatchConditions) == 0 && x.applies(ctx, w, o, operation) {
			return refusal{f, true}
		}
	}
	return refusal{}
}

// requests is a phrase such as "updates of secrets".
func requests(o *kube.Object, operation admissionregistrationv1.OperationType) string {
	return strings.ToLower(string(operation)) + "s of " + o.Kind.Resource()
}

// refusedBy explains the error of a dry run, and is nil unless a webhook or an admission policy caused it.
func (x *Examiner) refusedBy(ctx context.Context, o *kube.Object, operation admissionregistrationv1.OperationType, err error) *Finding {
	byWebhook, byPolicy := webhookError.FindStringSubmatch(err.Error()), admissionPolicyError.FindStringSubmatch(err.Error())
	if byWebhook != nil && byWebhook[1] == webhookUnreachable {
		f := x.deadWebhook(ctx, byWebhook[2], requests(o, operation), lastClause(err.Error()))
		x.unreachable[byWebhook[2]+" "+requests(o, operation)] = f
		return f
	}
	f := confirmed(causeAdmissionDenied, "a dry run of its deletion was refused: %s", excerpt(err.Error()))
	update := operation == admissionregistrationv1.Update
	if update {
		// Admission may treat the controller otherwise than it treats this user.
		f = guess(causeAdmissionDenied, "its controller may be refused as a dry run was: %s", excerpt(err.Error()))
	}
	switch {
	case byWebhook != nil:
		x.denial(ctx, byWebhook[2], f)
		for _, w := range x.webhooks(ctx) {
			if w.Name == byWebhook[2] && update && o.Terminating() && !belayWebhook(w.Name) {
				f.fix(x.exemptFromWebhook(w))
			}
		}
	case byPolicy != nil:
		name := byPolicy[1]
		ref := kube.Ref{Group: admissionregistrationv1.GroupName, Kind: admissionPolicyKind, Name: name}
		target := change.BuiltIn(ref, "")
		f.naming(ref).fix(Fix{
			Risk: RiskSafe, Summary: "Do what the refusal asks, or ask whoever wrote policy " + name + ".", Commands: x.Commands(change.Look("get", target, "-o", "yaml")),
		})
		if update && o.Terminating() {
			f.fix(exemption("policy "+name, func(fields string) []change.Command {
				return x.Commands(change.Patch{Target: target, Body: `{"spec":{` + fields + `}}`})
			}))
		}
	default:
		return nil
	}
	return f
}

// mutated blames the mutating webhooks that match an update of o, and is nil if none does.
// The API server doesn't say which of them changed the object, so several are all listed.
func (x *Examiner) mutated(ctx context.Context, o *kube.Object, certain bool, effect string) *Finding {
	matching := filter(x.webhooks(ctx), func(w webhook) bool {
		return w.configuration.Kind == mutatingKind && !belayWebhook(w.Name) && x.applies(ctx, w, o, admissionregistrationv1.Update)
	})
	if len(matching) == 0 {
		return nil
	}
	var described []string
	f := &Finding{Cause: causeMutated, Confirmed: certain && len(matching) == 1}
	for _, w := range matching {
		described = append(described, fmt.Sprintf("%s in %s", w.Name, w.configuration))
		f.naming(w.configuration)
		if o.Terminating() {
			f.fix(x.exemptFromWebhook(w))
		}
	}
	f.Summary = "mutating webhook " + strings.Join(described, " or ") + " " + effect
	return f
}

func (x *Examiner) exemptFromWebhook(w webhook) Fix {
	return exemption("webhook "+w.Name, func(fields string) []change.Command { return x.patchWebhook(w, fields) })
}

// exemption adds a matchCondition that spares the updates of terminating objects, and nothing else.
func exemption(what string, patch func(fields string) []change.Command) Fix {
	const condition = `"matchConditions":[{"name":"skip-terminating",`
	return Fix{
		Risk: RiskTradeoff, Summary: "Have " + what + " skip the updates of objects that are being deleted.",
		Cost:       "Until this is undone, it neither checks nor changes those updates, in any namespace.",
		Assumes:    "whoever runs " + what + " agrees",
		Commands:   patch(condition + `"expression":"request.operation != \"UPDATE\" || !has(oldObject.metadata.deletionTimestamp)"}]`),
		Afterwards: patch(condition + `"$patch":"delete"}]`),
	}
}
