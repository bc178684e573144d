package diagnose

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// maxCommands keeps a fix short enough to read before pasting it.
const maxCommands = 10

// RemoveLeftovers is the fix for live objects that one thing left behind. It leaves out
// what the graph says would hang, or would take along something that is not left behind.
func (x *Examiner) RemoveLeftovers(ctx context.Context, l *leftover.Leftover, objects []*kube.Object) Fix {
	fix := Fix{Risk: RiskTradeoff, Summary: "If nothing needs them, delete them.", Cost: l.Cost, RestsOnGuess: !l.Confirmed, Assumes: "nothing needs what was left behind"}
	if len(objects) == 1 {
		fix.Summary = "If nothing needs it, delete it."
	}
	if l.Reclaim {
		fix.Summary = "If nobody needs the data, have the volume reclaimed."
		for _, volume := range objects[:min(maxCommands, len(objects))] {
			fix.Commands = append(fix.Commands, x.Commands(SetReclaimPolicy(change.On(volume), corev1.PersistentVolumeReclaimDelete))...)
		}
		return fix
	}
	stages, omitted := x.deletionStages(ctx, objects)
	covered := 0
	for _, stage := range stages {
		for len(stage) > 0 && len(fix.Commands) < maxCommands {
			batch := filter(stage, func(o *kube.Object) bool { return o.Namespace == stage[0].Namespace })
			batch = batch[:min(maxTargets, len(batch))]
			stage = filter(stage, func(o *kube.Object) bool { return !slices.Contains(batch, o) })
			fix.Commands, covered = append(fix.Commands, x.Commands(change.Delete{Targets: targets(batch), Wait: true})...), covered+len(batch)
		}
	}
	if covered+len(omitted) < len(objects) {
		fix.Summary += fmt.Sprintf(" This covers the first %d; scan again for the rest.", covered)
	}
	for _, reason := range omitted[:min(maxQuotes, len(omitted))] {
		fix.Summary += " " + reason
	}
	return fix
}

// deletionStages puts objects in the graph's order. Omitted has a sentence for each one that it leaves out.
func (x *Examiner) deletionStages(ctx context.Context, objects []*kube.Object) (stages [][]*kube.Object, omitted []string) {
	// Exploring lists every kind, which objects that neither wait nor contain anything don't call for.
	if !slices.ContainsFunc(objects, func(o *kube.Object) bool { return o.Finalized() || object.IsContainer(o.Kind.GroupKind) }) {
		return [][]*kube.Object{objects}, nil
	}
	g := x.graph(ctx)
	if g == nil {
		return nil, nil
	}
	containers, deleted := partition(objects, func(o *kube.Object) bool { return object.IsContainer(o.Kind.GroupKind) })
	deleted = filter(deleted, func(o *kube.Object) bool {
		reason := x.wouldHang(ctx, o)
		if reason != "" {
			omitted = append(omitted, fmt.Sprintf("%s is left out: %s.", o, reason))
		}
		return reason == ""
	})
	asked, _ := x.explore(ctx, deleted...)
	for _, container := range containers {
		if reason := x.wouldTakeMore(ctx, container, asked); reason != "" {
			omitted = append(omitted, fmt.Sprintf("%s is left out: %s.", container, reason))
		} else {
			deleted = append(deleted, container)
		}
	}
	// The world notes a failure as a blind spot, and the order then rests on what is known.
	all, _ := x.explore(ctx, deleted...)
	order, _ := all.Order(false)
	for _, stage := range order.Stages {
		stages = append(stages, filter(deleted, func(o *kube.Object) bool {
			return slices.ContainsFunc(stage, func(t *graph.Taken) bool { return t.UID == o.UID })
		}))
	}
	return stages, omitted
}

func (x *Examiner) explore(ctx context.Context, targets ...*kube.Object) (*graph.Deletion, error) {
	g := x.graph(ctx)
	d := g.Delete("")
	for _, o := range targets {
		d.Add("", &o.Object)
	}
	return d, d.Explore(ctx, g)
}

// wouldHang is empty unless nobody would remove one of a live object's finalizers.
func (x *Examiner) wouldHang(ctx context.Context, o *kube.Object) string {
	for _, finalizer := range o.FinalizersBy(object.ByOperator) {
		if state := x.Controller(ctx, o, finalizer).State; state == ControllerGone || state == ControllerDown {
			return "its deletion would hang on finalizer " + finalizer
		}
	}
	return ""
}

// wouldTakeMore is empty if a Namespace or a CRD has nothing in it but what is asked for, and what Kubernetes puts in every namespace.
func (x *Examiner) wouldTakeMore(ctx context.Context, container *kube.Object, asked *graph.Deletion) string {
	d, err := x.explore(ctx, container)
	for _, t := range d.All()[1:] {
		automatic := (t.Kind == object.KindServiceAccount && t.Name == "default") || (t.Kind == object.KindConfigMap && t.Name == "kube-root-ca.crt")
		if also, _ := asked.Named(t.Ref); also == nil && !automatic {
			return "it would take " + kube.RefTo(t.Ref).String() + " along"
		}
	}
	if err != nil || len(x.cluster.BlindSpots()) > 0 {
		return "not all that it would take along can be seen"
	}
	return x.wouldHang(ctx, container)
}
