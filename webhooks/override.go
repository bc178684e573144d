package webhooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/requester"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// overridden records the delete of an object that has the allow-delete label, if that label is why it passes. It never refuses.
func (h *handlers) overridden(ctx context.Context, view *inventory.View, req *request, deletion protection.Request) answer {
	if req.DryRun || !h.genuine(req) {
		return answer{}
	}
	listing, cancel := context.WithTimeout(ctx, listingBudget)
	defer cancel()
	o, user := deletion.Object, req.UserInfo.Username
	override, unchecked := view.WithContext(listing).CheckOverride(deletion)
	for _, policy := range override.Policies {
		metrics.ProtectionOverrides.WithLabelValues(policy).Inc()
		h.log.Info("A delete passed by an override", "policy", policy, "object", o.String(), "uid", o.UID, "user", user)
		h.protectionEvent(view, policy, o.String()+" by "+user, report.Overridden,
			fmt.Sprintf("the delete of %s by %s passed by the label %s", o.Ref, user, v1alpha1.LabelAllowDelete))
	}
	// The collector may begin as soon as the API server has the answer, so this must be stored first.
	unrecorded := requester.New(h.inv.API(), h.Namespace).RecordOverride(ctx, o, user, override.Owners)
	if err := errors.Join(unchecked, unrecorded); err != nil {
		h.log.Error(err, "Protected objects may outlive an owner whose delete was overridden", "object", o.String(), "uid", o.UID, "user", user)
		return answer{warnings: []string{"the override could not be recorded in full, so protected objects that this one owns may stay"}}
	}
	return answer{}
}

// guardProtection stops a right to create or to patch from becoming a right to lift protection.
func (h *handlers) guardProtection(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	old, updated := req.view(req.OldObject), req.view(req.Object)
	if updated == nil {
		return answer{}, malformed("the request has no object")
	}
	listing, cancel := context.WithTimeout(ctx, listingBudget)
	defer cancel()
	if kept := h.keptInScaleDown(view.WithContext(listing), req, old, updated); kept != nil {
		return answer{patch: patch(updated, kept)}, nil
	}
	wipe, unknown := h.guardDisk(ctx, view.WithContext(listing), req, old, updated)
	if wipe.refusal != nil {
		return wipe, nil
	}
	without, warnings := view.WithContext(listing).NewlySelected(old, updated, time.Now())
	passes := answer{warnings: warnings}
	// Only the mutating webhook has the token, and may patch.
	if without != nil && h.genuine(req) {
		passes.patch = patch(updated, without)
	}
	lifts, doubt := view.WithContext(listing).Lifts(old, updated, time.Now())
	if len(lifts) == 0 {
		return passes, cmp.Or(doubt, unknown)
	}
	user := req.UserInfo.Username
	allowed, err := h.mayOn(ctx, view, req, "delete", updated)
	if err != nil {
		return answer{}, err
	}
	if !allowed {
		return refuse(fmt.Sprintf("%s: %s could get around a ProtectionPolicy, so it takes the right to delete it, which %s lacks; leave that as it is, or ask for the right",
			updated.Ref, lifts[0].Change, user)), nil
	}
	for _, lift := range lifts {
		for _, p := range lift.Policies {
			if !p.AdmitsOverrideBy(req.UserInfo) {
				return refuse(fmt.Sprintf("%s: %s overrides ProtectionPolicy %s, which %s may not do%s; leave that as it is, or ask someone who may",
					updated.Ref, lift.Change, p.Name, user, protection.Aside(p.Spec.Message))), nil
			}
			// A manifest that lacks the label removes it without anyone meaning to.
			if !protection.Lifted(updated) {
				passes.warnings = append(passes.warnings, fmt.Sprintf("%s: %s lifts ProtectionPolicy %s", updated.Ref, lift.Change, p.Name))
			}
		}
	}
	h.recordLifts(view, req, updated, lifts)
	// The verdict on what is known stands. An error now would make the closed webhook refuse someone who has the right.
	return passes, nil
}

// guardDisk refuses an update after which a protected volume's disk would be destroyed.
func (h *handlers) guardDisk(ctx context.Context, view *inventory.View, req *request, old, updated *object.Object) (answer, error) {
	if old == nil || old.Kind != object.KindVolume {
		return answer{}, nil
	}
	content, _, err := whole[object.Content](req)
	if err != nil {
		return answer{}, err
	}
	next, err := graph.ReadSpec(object.KindVolume, *content)
	if err != nil {
		return answer{}, err
	}
	refusals, err := view.CheckVolume(updated, next, time.Now())
	for _, r := range refusals {
		if !r.Audit {
			h.recordRefusal(view, req, r)
			return refuse("after this change its disk would be destroyed, and " + h.explain(ctx, view, req, r)), nil
		}
	}
	return answer{}, err
}

// recordLifts leaves a trace of who lifted a protection, who needn't be the one who deletes.
func (h *handlers) recordLifts(view *inventory.View, req *request, o *object.Object, lifts []protection.Lift) {
	if req.DryRun || !h.genuine(req) {
		return
	}
	user := req.UserInfo.Username
	for _, lift := range lifts {
		for _, p := range lift.Policies {
			h.protectionEvent(view, p.Name, o.String()+" by "+user, report.ProtectionLifted, fmt.Sprintf("%s lifted the protection of %s, by %s", user, o.Ref, lift.Change))
		}
	}
}

// keptInScaleDown returns a protected claim without the reference to its Pod that a StatefulSet's controller
// is adding, and is nil for any other update. Refusing the collector later would keep the claim too, but
// the StatefulSet would then never make that Pod again: it waits for a claim whose Pod has gone to be collected.
func (h *handlers) keptInScaleDown(view *inventory.View, req *request, old, updated *object.Object) *object.Object {
	if old == nil || old.Kind != object.KindClaim || !h.genuine(req) || !h.Callers.ScalesStatefulSets(req.UserInfo.Username) {
		return nil
	}
	kept := updated
	for _, owner := range protection.AddedOwners(old, updated) {
		if object.ReferenceKind(owner) == object.KindPod {
			kept = object.WithoutReference(kept, owner.UID)
		}
	}
	if kept == updated {
		return nil
	}
	// If this fails the collector's delete is asked about.
	refusals, _ := view.CheckDelete(protection.Request{Object: old, Now: time.Now()})
	i := slices.IndexFunc(refusals, func(r protection.Refusal) bool { return !r.Audit && r.Always() })
	if i < 0 {
		return nil
	}
	h.recordRefusal(view, req, refusals[i])
	return kept
}
