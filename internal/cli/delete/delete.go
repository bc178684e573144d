// Package delete deletes objects in an order that finishes. It sends nothing but
// deletes, and only for the objects that were named and for the contents of a
// named Namespace or CRD. It keeps no state, so it can be interrupted and run again.
package delete

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
)

const concurrency = 16

// Deletion is a plan and, once it has been run, its result.
type Deletion struct {
	Steps []*Step `json:"steps"`
	plan.Outlook
	Notes []string `json:"notes,omitempty"`
	// Done says that every object that was asked for has gone.
	Done bool `json:"done"`
	// Why explains some of the objects that were still there at the timeout.
	Why        []*why.Report    `json:"why,omitempty"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`

	client  *kube.Reader
	writer  *write.Writer
	options why.Options
	// containers are the Namespaces and CRDs among the targets.
	containers []*kube.Object
}

// Action is what the command does about one object.
type Action string

// The actions of this package's own. An object that stays has the action that its plan gave it.
const (
	// actionDelete sends a delete.
	actionDelete Action = "delete"
	// actionFollow sends none: the object goes with another, by Kubernetes' or Belay's doing.
	actionFollow Action = "follow"
	actionKeep   Action = "keep"
)

// Step is one object's part.
type Step struct {
	// Stage counts from 1. A stage begins when the finalizers of the one before have cleared.
	Stage  int      `json:"stage"`
	Action Action   `json:"action"`
	Object kube.Ref `json:"object"`
	Reason string   `json:"reason"`
	// Finalizers are other controllers'.
	Finalizers []string `json:"finalizers,omitempty"`
	// Outcome is "gone" or "terminating", or "refused: " and why. It is empty if neither was seen.
	Outcome string `json:"outcome,omitempty"`

	// object is nil for one that stays.
	object *policy.Object
	phase  phase
	// named tells a target from the contents of one.
	named bool
	// depth is the number of owners above the object that this deletion takes too.
	depth int
	// sent says that its delete was accepted.
	sent bool
}

// Prepare plans the deletion of a selection, and changes nothing. It fails if the delete
// of a Namespace or CRD would be refused, since its contents must then stay too.
func Prepare(ctx context.Context, c *kube.Reader, selection Selection, options why.Options) (*Deletion, error) {
	d := &Deletion{Steps: []*Step{}, Notes: selection.notes, client: c, writer: write.New(c.API, concurrency), options: options}
	for _, o := range selection.targets {
		if !isContainer(&o.Object) {
			continue
		}
		if d.containers = append(d.containers, o); o.Terminating() {
			continue
		}
		if err := d.writer.TryRequested(ctx, o.Kind.At(o.Version), &o.Object); err != nil {
			return nil, fmt.Errorf("nothing was deleted, because the delete of %s would be refused: %w", o, err)
		}
	}
	if len(selection.targets) > 0 {
		forecast, err := plan.Deletion(ctx, c, plan.Request{Targets: selection.targets, Ordered: true, Options: options})
		if err != nil {
			return nil, err
		}
		d.Outlook, d.Notes = forecast.Outlook, append(d.Notes, forecast.Notes...)
		d.Steps = order(forecast, func(finalized, others []*policy.Object) []*policy.Object { return usersOf(ctx, c, finalized, others) })
	}
	d.keep(selection.kept)
	d.Done, d.BlindSpots = len(selection.targets) == 0, c.BlindSpots()
	return d, ctx.Err()
}

// keep shows the objects that were left out, but for those that go all the same with their Namespace, CRD or owner.
func (d *Deletion) keep(kept []*kube.Object) {
	stage := 1
	if len(d.Steps) > 0 {
		stage = d.Steps[len(d.Steps)-1].Stage
	}
	for _, o := range kept {
		if !slices.ContainsFunc(d.Steps, func(s *Step) bool { return s.Object == o.Ref() }) {
			d.Steps = append(d.Steps, &Step{Stage: stage, Action: actionKeep, Object: o.Ref(), Reason: "it is annotated to be kept"})
		}
	}
}

// Count is the number of objects that go.
func (d *Deletion) Count() int {
	return len(slices.DeleteFunc(slices.Clone(d.Steps), func(s *Step) bool { return s.object == nil }))
}

// Print writes the plan for people.
func (d *Deletion) Print(p *display.Printer) {
	rows := make([][]string, len(d.Steps))
	for i, step := range d.Steps {
		reason := step.Reason
		if len(step.Finalizers) > 0 {
			reason += "; waits for " + strings.Join(step.Finalizers, ", ")
		}
		rows[i] = []string{strconv.Itoa(step.Stage), string(step.Action), step.Object.String(), reason}
	}
	if len(rows) > 0 {
		p.Table([]string{"STAGE", "ACTION", "OBJECT", "REASON"}, rows)
	}
	for _, note := range d.Notes {
		p.Line(display.Yellow.Text("Note: "), display.Plain.Text("%s", note))
	}
	d.PrintOutlook(p)
	p.BlindSpots(d.BlindSpots)
	if d.Count() == 0 {
		p.Linef("There is nothing to delete.")
	} else {
		p.Line()
	}
}
