// Package delete deletes objects in an order that finishes. It sends nothing but
// deletes, and only for the objects that were named and for the contents of a
// named Namespace or CRD. It keeps no state, so it can be interrupted and run again.
package delete

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const concurrency = 16

// Deletion is a plan and, once it has been run, its result.
type Deletion struct {
	Steps []*Step `json:"steps"`
	plan.Outlook
	Notes []string `json:"notes,omitempty"`
	// Done says that every object that was asked for has gone.
	Done bool `json:"done"`
	// Remains lists what the deletion leaves behind: before a run as forecast, and after it as found.
	Remains []Remnant `json:"remains,omitempty"`
	// Next is the command that removes the rest of a Helm release.
	Next string `json:"next,omitempty"`
	// User is who ran the deletion, as the API server names them.
	User       string    `json:"user,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Why explains some of the objects that were still there at the timeout.
	Why        []*diagnose.Report `json:"why,omitempty"`
	BlindSpots []kube.BlindSpot   `json:"blindSpots"`

	client  *kube.Reader
	writer  *write.Writer
	options diagnose.Options
	// containers are the Namespaces and CRDs among the targets.
	containers []*kube.Object
	// stuck says that no order of the deletes finishes.
	stuck bool
}

// Action is what the command does about one object.
type Action string

// The actions of this package's own. An object that stays has the action that its plan gave it.
const (
	// actionDelete sends a delete.
	actionDelete Action = "delete"
	// actionFollow sends none: the object goes with another, by Kubernetes' or Belay's doing.
	actionFollow Action = "follow"
	// actionLeave leaves the object to helm uninstall.
	actionLeave Action = "leave"
	actionKeep  Action = "keep"
)

// Step is one object's part.
type Step struct {
	// Stage counts from 1. A stage begins when the finalizers of the one before have cleared.
	Stage  int       `json:"stage"`
	Action Action    `json:"action"`
	Object kube.Ref  `json:"object"`
	UID    types.UID `json:"uid,omitempty"`
	Reason string    `json:"reason"`
	// Finalizers are other controllers'.
	Finalizers []string `json:"finalizers,omitempty"`
	// Outcome is "gone" or "terminating", or "refused: " and why. It is empty if neither was seen.
	Outcome string `json:"outcome,omitempty"`

	// object is nil for one that stays.
	object *object.Object
	// early says that it goes ahead of the rest, and position orders the deletes.
	early    bool
	position int
	// named tells a target from the contents of one.
	named bool
	// owners get their deletes first, or they would make the object again.
	owners []types.UID
	// sent says that its delete was accepted, and abandoned that it is not tried again.
	sent, abandoned bool
}

// Prepare plans the deletion of a selection, and changes nothing. It fails if a dry run shows
// that a delete would be refused, since what goes before that must then stay too.
func Prepare(ctx context.Context, c *kube.Reader, selection Selection, options diagnose.Options) (*Deletion, error) {
	d := &Deletion{Steps: []*Step{}, Notes: selection.notes, client: c, writer: write.New(c.API, concurrency), options: options}
	for _, o := range selection.targets {
		if object.IsContainer(o.Kind.GroupKind) && selection.release == nil {
			d.containers = append(d.containers, o)
		}
	}
	if len(selection.targets) > 0 {
		forecast, err := plan.Deletion(ctx, c, plan.Request{Targets: selection.targets, Release: selection.release, Ordered: true, Options: options})
		if err != nil {
			return nil, err
		}
		d.Outlook, d.Notes = forecast.Outlook, append(d.Notes, forecast.Notes...)
		d.Steps, d.stuck = steps(forecast, selection.release != nil), len(forecast.Order.Stuck) > 0
		if d.Outcome != plan.Refused {
			if err := d.tryTargets(ctx, selection.targets, forecast.World.Unsure == nil); err != nil {
				return nil, err
			}
		}
		if selection.release == nil {
			d.Remains = remnants(ctx, c, forecast)
		}
	}
	if release := selection.release; release != nil {
		d.Next = safetext.Command(slices.Concat([]string{"helm", "uninstall", release.Name, "-n", release.Namespace}, helmFlags(options.ClusterFlags))...)
	}
	d.keep(selection.kept)
	d.Done, d.BlindSpots = d.Count() == 0, c.BlindSpots()
	return d, ctx.Err()
}

// tryTargets makes dry runs of the deletes, and fails if one is refused in a way that no earlier stage will mend.
// Asked says that the forecast has asked Belay's protection about the whole deletion.
func (d *Deletion) tryTargets(ctx context.Context, targets []*kube.Object, asked bool) error {
	for _, o := range targets {
		isContainer := slices.Contains(d.containers, o)
		settled := o.Terminating() || asked && !isContainer
		// Another server than the API server might carry a dry run out.
		if settled || !d.client.Live() || !isContainer && d.client.Aggregated(ctx, o.Kind.At(o.Version).GroupVersion()) {
			continue
		}
		err := d.writer.TryRequested(ctx, o.Kind.At(o.Version), &o.Object)
		switch {
		case err == nil, asked && apierrors.HasStatusCause(err, v1alpha1.CauseStillNeeded):
		case isContainer, apierrors.HasStatusCause(err, v1alpha1.CauseAlwaysProtected):
			return fmt.Errorf("nothing was deleted, because the delete of %s would be refused: %w", o, err)
		}
	}
	return nil
}

// helmFlags gives kubectl's flags for reaching a cluster the names that Helm has for them.
func helmFlags(kubectlFlags []string) (flags []string) {
	for _, flag := range kubectlFlags {
		name, value, _ := strings.Cut(flag, "=")
		if renamed := map[string]string{"--kubeconfig": "--kubeconfig", "--context": "--kube-context", "--server": "--kube-apiserver"}[name]; renamed != "" {
			flags = append(flags, renamed+"="+value)
		}
	}
	return flags
}

// Hopeless is an error if the deletion would stop half-way. Nothing should be deleted then.
func (d *Deletion) Hopeless() error {
	switch {
	case d.Outcome == plan.Refused:
		return errors.New("nothing was deleted, because a ProtectionPolicy would refuse a part of it")
	case d.stuck:
		return errors.New("nothing was deleted, because no order of these deletes finishes: an operator would go before its objects")
	}
	return nil
}

// keep shows the objects that were left out, but for those that go all the same with their Namespace, CRD or owner.
func (d *Deletion) keep(kept []*kube.Object) {
	const reason = "it is annotated to be kept"
	stage := 1
	if len(d.Steps) > 0 {
		stage = d.Steps[len(d.Steps)-1].Stage
	}
	for _, o := range kept {
		if !slices.ContainsFunc(d.Steps, func(s *Step) bool { return s.Object == o.Ref() }) {
			d.Steps = append(d.Steps, &Step{Stage: stage, Action: actionKeep, Object: o.Ref(), UID: o.UID, Reason: reason})
			d.Remains = append(d.Remains, Remnant{o.Ref(), o.UID, reason})
		}
	}
}

// Count is the number of objects that go.
func (d *Deletion) Count() int { return len(d.planned()) }

// planned lists the steps of the objects that go.
func (d *Deletion) planned() []*Step {
	return slices.DeleteFunc(slices.Clone(d.Steps), func(s *Step) bool { return s.object == nil })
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
	switch {
	case d.Count() > 0:
		p.Line()
	case d.Next != "":
		p.Linef("The release has no dependent to delete first. Helm removes it:")
		p.Linef("  %s", d.Next)
	default:
		p.Linef("There is nothing to delete.")
	}
}
