// Package uninstall removes all that Belay has put in a cluster, but for its
// CRDs and workload. It needs no running service and deletes no child.
//
// It keeps no state of its own. Each pass looks at the cluster afresh, so it can
// be interrupted anywhere and run again.
package uninstall

import (
	"context"
	"fmt"
	"maps"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Survey is what is left of Belay.
type Survey struct {
	policies, configurations, stamped []*kube.Object
	// deferred has the Helm uninstalls whose deletes nobody would make once Belay has gone.
	deferred []deferral.Record
	// recorded has the kinds that a policy says it may have stamped.
	recorded map[schema.GroupKind]bool
	// unlisted has the recorded kinds that can't be listed, and blind the others.
	unlisted []error
	blind    []kube.BlindSpot
}

// Empty says that there is nothing to do.
func (s *Survey) Empty() bool {
	return len(s.policies)+len(s.configurations)+len(s.stamped)+len(s.deferred) == 0
}

// Look surveys the cluster.
func Look(ctx context.Context, c *kube.Reader) (*Survey, error) {
	in, err := c.API.Policies(ctx)
	if err != nil {
		return nil, err
	}
	s := &Survey{recorded: map[schema.GroupKind]bool{}}
	if s.deferred, err = deferral.List(ctx, c.API); err != nil {
		return nil, err
	}
	for _, p := range in.Ownership {
		for _, kind := range p.Status.StampedKinds {
			s.recorded[kind.GroupKind()] = true
		}
	}
	for _, name := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		kind, _ := c.Kind(schema.GroupKind{Group: admissionregistrationv1.GroupName, Kind: name})
		if o, err := c.Get(ctx, kind, "", route.Configuration); err == nil {
			s.configurations = append(s.configurations, o)
		} else if !kube.Absent(err) {
			return nil, err
		}
	}
	objects, failures := c.List(ctx, kube.Query{Keep: func(o *kube.Object) bool {
		if !isPolicy(o) && !stamped(o) {
			return false
		}
		o.ManagedFields = nil
		maps.DeleteFunc(o.Annotations, func(key, _ string) bool { return !isStampAnnotation(key) })
		return true
	}})
	for _, o := range objects {
		if isPolicy(o) {
			s.policies = append(s.policies, o)
		} else {
			s.stamped = append(s.stamped, o)
		}
	}
	s.noteFailures(c, failures)
	return s, ctx.Err()
}

func (s *Survey) noteFailures(c *kube.Reader, failures []kube.Failure) {
	for _, f := range failures {
		if s.recorded[f.Kind.GroupKind] || f.Kind.Group == v1alpha1.GroupVersion.Group {
			s.unlisted = append(s.unlisted, fmt.Errorf("listing %s: %w", f.Kind.Resource(), f.Err))
		} else {
			s.blind = append(s.blind, kube.NewBlindSpot(f.Kind.Resource(), f.Err))
		}
	}
	for _, gv := range c.Undiscovered() {
		s.blind = append(s.blind, kube.DownAPI(gv))
		for kind := range s.recorded {
			if _, served := c.Kind(kind); !served && kind.Group == gv.Group {
				s.unlisted = append(s.unlisted, fmt.Errorf("listing %s: the API %s doesn't answer", kind, gv))
			}
		}
	}
}

func isPolicy(o *kube.Object) bool {
	return o.Kind.Group == v1alpha1.GroupVersion.Group && policykind.Named(o.Kind.Kind) != nil
}

func isStampAnnotation(key string) bool {
	return key == v1alpha1.AnnotationBindings || key == v1alpha1.AnnotationOrphaning || key == v1alpha1.AnnotationCascadeStarted
}

func stamped(o *kube.Object) bool {
	_, orphaning := o.Annotations[v1alpha1.AnnotationOrphaning]
	_, timed := o.Annotations[v1alpha1.AnnotationCascadeStarted]
	return orphaning || timed || o.Stamped() || slices.ContainsFunc(o.Finalizers, policy.OwnFinalizer)
}

// Print says what uninstalling would do.
func (s *Survey) Print(p *display.Printer, server string) {
	if s.Empty() {
		p.Linef("Belay has no policy, webhook configuration or stamp at %s.", server)
		s.printBlind(p)
		return
	}
	p.Line(display.Bold.Text("At %s this will:", server))
	for _, o := range slices.Concat(s.policies, s.configurations) {
		p.Linef("  delete %s", o)
	}
	for i := range s.deferred {
		r := &s.deferred[i]
		p.Linef("  make the %s of Helm release %s/%s, without waiting for its dependents",
			display.Count(len(deferral.InOrder(r)), "deferred delete", "deferred deletes"), r.Spec.Release.Namespace, r.Spec.Release.Name)
	}
	counts, going := map[string]int{}, 0
	for _, o := range s.stamped {
		counts[o.Kind.Resource()]++
		if o.Terminating() && slices.ContainsFunc(o.Finalizers, policy.OwnFinalizer) {
			going++
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(counts)) {
		p.Linef("  remove Belay's stamps and finalizers from %s (%d)", resource, counts[resource])
	}
	if going > 0 {
		p.Line(display.Yellow.Text("Belay will stop holding back %s already being deleted, and finishes no cascade.", display.Count(going, "object that is", "objects that are")))
	}
	p.Linef("It deletes no child. Marks, keep annotations and Belay's CRDs stay.")
	s.printBlind(p)
}

func (s *Survey) printBlind(p *display.Printer) {
	if len(s.blind) > 0 {
		p.Linef("Not checked, though no policy records stamps there:")
		p.Spots(s.blind)
	}
}
