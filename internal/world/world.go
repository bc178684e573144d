// Package world reads a cluster once, for a command: its policies, and the objects that a deletion may concern.
// It reads the objects, and leaves every decision to package policy.
package world

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// World is a cluster's policies and the objects that they concern, read once.
type World struct {
	*inventory.View
	// Input has the policies as they were read, and edited.
	Input policy.Input
	// Unsure is set if the policies, or the name of Belay's own namespace, could not be read.
	// The service may then decide differently, so nothing may be deleted on this world's word.
	Unsure error

	client *kube.Reader
	// scopes holds each namespace that was listed; under the empty name, the whole cluster.
	scopes map[string]*scope
}

// Load reads the cluster's policies, lets edit change them if it is not nil, and
// lists the kinds that they name. What can't be read becomes a blind spot.
func Load(ctx context.Context, c *kube.Reader, edit func(*policy.Input)) (*World, error) {
	in, unsure := Policies(ctx, c)
	w := &World{Unsure: unsure, client: c, scopes: map[string]*scope{}}
	if edit != nil {
		edit(&in)
	}
	inv, err := inventory.Load(ctx, c.API, in)
	if err != nil {
		return nil, err
	}
	inv.Operators = operator.ReadDirectory(operator.NewRead(c))
	w.View, w.Input = inv.Forecast(ctx), in
	noteWithheld(c, w.Set)
	for kind := range w.Set.Watched() {
		if err := w.Problem(kind); err != nil && !errors.Is(err, object.ErrNotServed) && len(in.Ownership) > 0 {
			c.Note(w.resource(kind), err)
		}
	}
	return w, nil
}

func (w *World) resource(gk schema.GroupKind) string {
	if kind, served := w.client.Kind(gk); served {
		return kind.Resource()
	}
	return gk.String()
}

// Installed says whether the cluster has Belay's CRDs.
func Installed(c *kube.Reader) bool {
	_, served := c.Kind(v1alpha1.GroupVersion.WithKind("OwnershipPolicy").GroupKind())
	return served
}

// Policies reads the policies and Belay's own namespace. An error is also noted as a blind spot.
func Policies(ctx context.Context, c *kube.Reader) (in policy.Input, err error) {
	if !Installed(c) {
		return in, nil
	}
	if in, err = c.API.Policies(ctx); err != nil {
		c.Note("Belay's policies", err)
		return in, err
	}
	// Belay's namespace owns its webhook configurations, or has the Service that they name.
	configuration, err := kube.Whole[admissionregistrationv1.ValidatingWebhookConfiguration](ctx, c,
		kube.Ref{Group: admissionregistrationv1.GroupName, Kind: "ValidatingWebhookConfiguration", Name: "belay"})
	if kube.Absent(err) {
		return in, nil
	} else if err != nil {
		c.Note("validatingwebhookconfigurations."+admissionregistrationv1.GroupName, err)
		return in, fmt.Errorf("finding Belay's own namespace: %w", err)
	}
	for _, webhook := range configuration.Webhooks {
		if service := webhook.ClientConfig.Service; service != nil {
			in.Namespace = service.Namespace
		}
	}
	for _, owner := range configuration.OwnerReferences {
		if owner.Kind == object.KindNamespace.Kind {
			in.Namespace = owner.Name
		}
	}
	return in, nil
}

// Refusal returns the first objection of an enforcing ProtectionPolicy to an object's deletion.
func (w *World) Refusal(o *object.Object) (protection.Refusal, bool) {
	request := protection.Request{Object: o}
	if o.Orphaning {
		request.Propagation = metav1.DeletePropagationOrphan
	}
	return w.RefusalOf(request)
}

// RefusalOf is Refusal for any request, such as one for several objects.
func (w *World) RefusalOf(request protection.Request) (protection.Refusal, bool) {
	request.Now = w.client.Now()
	refusals, err := w.CheckDelete(request)
	for _, r := range refusals {
		// What the user may not list is no reason for Belay, which may, to refuse.
		if len(r.Dependents) == 0 && apierrors.IsForbidden(r.Blind) {
			err = r.Blind
		} else if !r.Audit {
			return r, true
		}
	}
	if err != nil {
		w.client.Note("the protection of "+kube.RefTo(request.Object.Ref).String(), err)
	}
	return protection.Refusal{}, false
}

// Due says when a child is deleted after its owner has gone, and is zero if it isn't scheduled to be.
func (w *World) Due(child *object.Object) time.Time {
	d, _ := w.Set.Ownership.Decide(child, w.View, ownership.Circumstances{Now: time.Now()})
	return d.Due.UTC()
}

// Claims gives a child's claims as Belay would record them now. If no policy that
// the user can read names the child's kind, it gives the claims that are stored on the child.
func (w *World) Claims(child *object.Object) []ownership.Claim {
	if len(w.Set.Ownership.AsChild(child.Kind)) == 0 {
		stored, _ := ownership.ReadBinding(child)
		if stored.For != child.Ref {
			return nil
		}
		return stored.Claims
	}
	d, err := w.Set.Ownership.Decide(child, w.View, ownership.Circumstances{Now: time.Now()})
	if err != nil {
		w.client.Note("the claims of "+kube.RefTo(child.Ref).String(), err)
	}
	return d.Claims
}

// HidesChildren says that an owner has children, as Belay's finalizer on it shows, and that the user can't list every kind of them.
func (w *World) HidesChildren(owner *object.Object) bool {
	if !owner.Owning() {
		return false
	}
	policies := w.Set.Ownership.AsOwner(owner.Kind)
	return len(policies) == 0 && w.Unsure != nil || slices.ContainsFunc(policies, func(p *ownership.Policy) bool {
		return slices.ContainsFunc(p.ChildKinds, func(kind schema.GroupKind) bool {
			return w.Problem(kind) != nil && !errors.Is(w.Problem(kind), object.ErrNotServed)
		})
	})
}

// Find reads an object, which must have the UID if one is given. Known is false if that could not be found out.
func (w *World) Find(ctx context.Context, ref object.Ref, uid types.UID) (o *object.Object, known bool) {
	if o := w.Cached(object.Mark{Ref: ref, UID: uid}); o != nil {
		return o, true
	}
	for _, s := range w.scopes {
		if o := s.byUID[uid]; o != nil {
			return o, true
		}
	}
	kind, served := w.client.Kind(ref.Kind)
	if !served || ref.Name == "" || kind.Namespaced && ref.Namespace == "" {
		return nil, false
	}
	found, err := w.client.Get(ctx, kind, ref.Namespace, ref.Name)
	switch {
	case kube.Absent(err) || err == nil && uid != "" && found.UID != uid:
		return nil, true
	case err != nil:
		w.client.Note(kube.RefTo(ref).String(), err)
		return nil, false
	}
	return &found.Object, true
}

// Sorted orders objects by namespace, kind and name.
func Sorted(objects []*object.Object) []*object.Object {
	slices.SortFunc(objects, func(a, b *object.Object) int { return kube.RefTo(a.Ref).Compare(kube.RefTo(b.Ref)) })
	return objects
}
