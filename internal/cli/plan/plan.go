// Package plan forecasts a deletion, or the effect of a policy. It plays events
// out on a copy of the cluster, and leaves every decision to package policy.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Action is what would happen to one object.
type Action string

// The actions, in the order of a summary.
const (
	actionBind    Action = "bind"
	actionRelease Action = "release"
	actionReport  Action = "report"
	actionProtect Action = "protect"
	actionDelete  Action = "delete"
	actionHold    Action = "hold"
	actionPrune   Action = "prune"
	actionTrim    Action = "trim"
	actionKeep    Action = "keep"
)

var actions = []Action{actionBind, actionRelease, actionReport, actionProtect, actionDelete, actionHold, actionPrune, actionTrim, actionKeep}

// Plan has one step for each object that is affected.
type Plan struct {
	Steps []Step `json:"steps"`
	Outlook
	Notes      []string         `json:"notes,omitempty"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`
}

// Step is one object's fate. A held object is deleted when its stage comes.
type Step struct {
	// Stage counts from 1. Steps of one stage happen together, and each follows the step that causes it.
	Stage  int      `json:"stage"`
	Action Action   `json:"action"`
	Object kube.Ref `json:"object"`
	Reason string   `json:"reason"`
	// Keys are the shared keys that a trim removes.
	Keys []string `json:"keys,omitempty"`
	// Finalizers are other controllers'. The later steps assume that they clear; the outlook says if they won't.
	Finalizers []string `json:"finalizers,omitempty"`

	// Deleted is the object as it is now, if the step deletes it. Cause is the object whose deletion leads to that, or nil.
	Deleted *policy.Object `json:"-"`
	Cause   *policy.Object `json:"-"`
	// Instance says that the cause is the CRD which defines the object.
	Instance bool `json:"-"`
}

// order sorts the steps and closes the gaps between their stages.
func (p *Plan) order() {
	slices.SortStableFunc(p.Steps, func(a, b Step) int {
		return cmp.Or(a.Stage-b.Stage, slices.Index(actions, a.Action)-slices.Index(actions, b.Action), a.Object.Compare(b.Object))
	})
	stage, previous := 0, -1
	for i := range p.Steps {
		if p.Steps[i].Stage != previous {
			stage, previous = stage+1, p.Steps[i].Stage
		}
		p.Steps[i].Stage = stage
	}
}

// Print writes the plan for people.
func (p *Plan) Print(out *display.Printer) {
	rows, counts := make([][]string, len(p.Steps)), map[Action]int{}
	for i, step := range p.Steps {
		reason := step.Reason
		if len(step.Keys) > 0 {
			reason = "loses " + strings.Join(step.Keys, ", ") + "; " + reason
		}
		if len(step.Finalizers) > 0 {
			reason += "; waits for " + strings.Join(step.Finalizers, ", ")
		}
		rows[i] = []string{strconv.Itoa(step.Stage), string(step.Action), step.Object.String(), reason}
		counts[step.Action]++
	}
	if len(rows) == 0 {
		out.Linef("No object was found that would be affected.")
	} else {
		out.Table([]string{"STAGE", "ACTION", "OBJECT", "REASON"}, rows)
		var totals []string
		for _, action := range actions {
			if counts[action] > 0 {
				totals = append(totals, fmt.Sprintf("%d to %s", counts[action], action))
			}
		}
		heading := "Plan"
		if p.Outcome == Refused {
			heading = "Plan, once nothing refuses it"
		}
		out.Heading("%s: %s. Nothing was changed.", heading, strings.Join(totals, ", "))
	}
	for _, note := range p.Notes {
		out.Line(display.Yellow.Text("Note: "), display.Plain.Text("%s", note))
	}
	p.PrintOutlook(out)
	out.BlindSpots(p.BlindSpots)
}
