// Package graph is a cluster's graph of owners and children, by Belay's claims and
// by native ownerReferences. It reads the objects, and leaves every decision to package policy.
package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Graph is a cluster's policies and the objects that they concern, read once.
type Graph struct {
	*inventory.View
	// Input has the policies as they were read, and edited.
	Input policy.Input
	// Unsure is set if the policies, or the name of Belay's own namespace, could not be read.
	// The service may then decide differently, so nothing may be deleted on this graph's word.
	Unsure error

	client *kube.Reader
	// scopes holds each namespace that was listed; under the empty name, the whole cluster.
	scopes map[string]*scope
}

// Load reads the cluster's policies, lets edit change them if it is not nil, and
// lists the kinds that they name. What can't be read becomes a blind spot.
func Load(ctx context.Context, c *kube.Reader, edit func(*policy.Input)) (*Graph, error) {
	in, unsure := Policies(ctx, c)
	g := &Graph{Unsure: unsure, client: c, scopes: map[string]*scope{}}
	if edit != nil {
		edit(&in)
	}
	inv, err := inventory.Load(ctx, c.API, in)
	if err != nil {
		return nil, err
	}
	g.View, g.Input = inv.Forecast(ctx), in
	for kind := range g.Set.Watched() {
		if err := g.Problem(kind); err != nil && !errors.Is(err, policy.ErrNotServed) && len(in.Ownership) > 0 {
			c.Note(g.resource(kind), err)
		}
	}
	return g, nil
}

func (g *Graph) resource(gk schema.GroupKind) string {
	if kind, served := g.client.Kind(gk); served {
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
	configuration, err := kube.JSON[admissionregistrationv1.ValidatingWebhookConfiguration](ctx, c, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/belay")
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
		if owner.Kind == policy.KindNamespace.Kind {
			in.Namespace = owner.Name
		}
	}
	return in, nil
}

// Deferred reads the records of deferred deletes. A failure is noted as a blind spot.
func Deferred(ctx context.Context, c *kube.Reader) []deferral.Record {
	if _, served := c.Kind(deferral.Kind.GroupKind()); !served {
		return nil
	}
	records, err := deferral.List(ctx, c.API)
	if err != nil {
		c.Note(deferral.Resource.GroupResource().String(), err)
	}
	return records
}

// Refusal returns the first objection of an enforcing ProtectionPolicy to an object's deletion.
func (g *Graph) Refusal(o *policy.Object) (policy.Refusal, bool) {
	refusals, err := g.CheckDelete(policy.DeleteRequest{Object: o, Orphan: o.Orphaning, Now: time.Now()})
	for _, r := range refusals {
		// What the user may not list is no reason for Belay, which may, to refuse.
		if len(r.Dependents) == 0 && apierrors.IsForbidden(r.Blind) {
			err = r.Blind
		} else if !r.Audit {
			return r, true
		}
	}
	if err != nil {
		g.client.Note("the protection of "+kube.RefTo(o.Ref).String(), err)
	}
	return policy.Refusal{}, false
}

// Due says when a child is deleted after its owner has gone, and is zero if it isn't scheduled to be.
func (g *Graph) Due(child *policy.Object) time.Time {
	d, _ := g.Set.Decide(child, g.View, policy.Circumstances{Now: time.Now()})
	return d.Due.UTC()
}

// Claims gives a child's claims as Belay would record them now. If no policy that
// the user can read names the child's kind, it gives the claims that are stored on the child.
func (g *Graph) Claims(child *policy.Object) []policy.Claim {
	if len(g.Set.AsChild(child.Kind)) == 0 {
		stored, _ := policy.ReadBinding(child)
		if stored.For != child.Ref {
			return nil
		}
		return stored.Claims
	}
	d, err := g.Set.Decide(child, g.View, policy.Circumstances{Now: time.Now()})
	if err != nil {
		g.client.Note("the claims of "+kube.RefTo(child.Ref).String(), err)
	}
	return d.Claims
}

// HidesChildren says that an owner has children, as Belay's finalizer on it shows, and that the user can't list every kind of them.
func (g *Graph) HidesChildren(owner *policy.Object) bool {
	if !owner.Owning() {
		return false
	}
	policies := g.Set.AsOwner(owner.Kind)
	return len(policies) == 0 && g.Unsure != nil || slices.ContainsFunc(policies, func(p *policy.Ownership) bool {
		return slices.ContainsFunc(p.ChildKinds, func(kind schema.GroupKind) bool {
			return g.Problem(kind) != nil && !errors.Is(g.Problem(kind), policy.ErrNotServed)
		})
	})
}

// ClaimBy finds an owner's claim among a child's.
func ClaimBy(owner *policy.Object, claims []policy.Claim) (policy.Claim, bool) {
	i := slices.IndexFunc(claims, func(c policy.Claim) bool { return c.UID == owner.UID || c.UID == "" && c.Owner == owner.Ref })
	if i < 0 {
		return policy.Claim{}, false
	}
	return claims[i], true
}

// Find reads an object, which must have the UID if one is given. Known is false if that could not be found out.
func (g *Graph) Find(ctx context.Context, ref policy.Ref, uid types.UID) (o *policy.Object, known bool) {
	if o := g.Cached(policy.Mark{Ref: ref, UID: uid}); o != nil {
		return o, true
	}
	for _, s := range g.scopes {
		if o := s.byUID[uid]; o != nil {
			return o, true
		}
	}
	kind, served := g.client.Kind(ref.Kind)
	if !served || ref.Name == "" || kind.Namespaced && ref.Namespace == "" {
		return nil, false
	}
	found, err := g.client.Get(ctx, kind, ref.Namespace, ref.Name)
	switch {
	case kube.Absent(err) || err == nil && uid != "" && found.UID != uid:
		return nil, true
	case err != nil:
		g.client.Note(kube.RefTo(ref).String(), err)
		return nil, false
	}
	return &found.Object, true
}

// Sorted orders objects by namespace, kind and name.
func Sorted(objects []*policy.Object) []*policy.Object {
	slices.SortFunc(objects, func(a, b *policy.Object) int { return kube.RefTo(a.Ref).Compare(kube.RefTo(b.Ref)) })
	return objects
}
