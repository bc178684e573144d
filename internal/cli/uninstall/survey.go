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
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Survey is what is left of Belay.
type Survey struct {
	policies, configurations, stamped []*kube.Object
	volumes                           volumes
	// recorded has the kinds that a policy says it may have stamped.
	recorded map[schema.GroupKind]bool
	// unlisted has the recorded kinds that can't be listed, and blind the others.
	unlisted []error
	blind    []kube.BlindSpot
}

// Empty says that there is nothing to do.
func (s *Survey) Empty() bool {
	return len(s.policies)+len(s.configurations)+len(s.stamped)+len(s.volumes.bound) == 0
}

// Look surveys the cluster.
func Look(ctx context.Context, c *kube.Reader) (*Survey, error) {
	in, err := c.API.Policies(ctx)
	if err != nil {
		return nil, err
	}
	s := &Survey{recorded: map[schema.GroupKind]bool{}}
	for _, p := range in.Ownership {
		for _, kind := range p.Status.StampedKinds {
			s.recorded[kind.GroupKind()] = true
		}
	}
	if slices.ContainsFunc(in.Recovery, func(p v1alpha1.RecoveryPolicy) bool { return slices.Contains(p.Finalizers, v1alpha1.FinalizerPolicy) }) {
		s.recorded[object.KindVolume] = true
	}
	s.configurations, err = findConfigurations(ctx, c)
	if err != nil {
		return nil, err
	}
	var anyVolume atomic.Bool
	objects, failures := c.List(ctx, kube.Query{Keep: func(o *kube.Object) bool {
		if _, has := o.Annotations[v1alpha1.AnnotationRecoveryRecord]; has && o.Kind.GroupKind == object.KindVolume {
			anyVolume.Store(true)
		}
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
	if anyVolume.Load() {
		if s.volumes, err = sortVolumes(ctx, c); err != nil {
			return nil, err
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
	return orphaning || timed || o.Stamped() || slices.ContainsFunc(o.Finalizers, object.OwnFinalizer)
}

// Print says what uninstalling would do.
func (s *Survey) Print(p *display.Printer, server string) {
	if s.Empty() {
		p.Linef("Belay has no policy, webhook configuration or stamp at %s.", server)
		s.volumes.printLeft(p)
		s.printBlind(p)
		return
	}
	p.Line(display.Bold.Text("At %s this will:", server))
	for _, o := range slices.Concat(s.policies, s.configurations) {
		p.Linef("  delete %s", o)
	}
	counts, going := map[string]int{}, 0
	for _, o := range s.stamped {
		counts[o.Kind.Resource()]++
		if o.Terminating() && slices.ContainsFunc(o.Finalizers, object.OwnFinalizer) {
			going++
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(counts)) {
		p.Linef("  remove Belay's stamps and finalizers from %s (%d)", resource, counts[resource])
	}
	if bound := len(s.volumes.bound) - len(s.volumes.shared); bound > 0 {
		p.Linef("  give %s the reclaim policy Delete back", display.Count(bound, "bound volume", "bound volumes"))
	}
	for _, shared := range s.volumes.shared {
		p.Linef("  leave %s", shared)
	}
	if going > 0 {
		p.Line(display.Yellow.Text("Belay will stop holding back %s already being deleted, and finishes no cascade.", display.Count(going, "object that is", "objects that are")))
	}
	p.Linef("It deletes no child. Marks, keep annotations and Belay's CRDs stay.")
	s.volumes.printLeft(p)
	s.printBlind(p)
}

func (s *Survey) printBlind(p *display.Printer) {
	if len(s.blind) > 0 {
		p.Linef("Not checked, though no policy records stamps there:")
		p.Spots(s.blind)
	}
}
