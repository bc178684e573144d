// Package plan forecasts a deletion, or the effect of a policy. It asks package graph what goes
// and in which order, and package diagnose what stands in the way.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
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
	// Problems are those of the proposed policies.
	Problems   []string         `json:"problems,omitempty"`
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

	// In the plan of a deletion, one of these two is set.
	Taken *graph.Taken   `json:"-"`
	Stays *object.Object `json:"-"`
}

// Fails says that the deletion will hang, be refused or strand something, or that a proposed policy can't work.
func (p *Plan) Fails() bool {
	return p.Outcome == Hangs || p.Outcome == Refused || len(p.Stranded)+len(p.Problems) > 0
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
	for _, problem := range p.Problems {
		out.Line(display.Red.Text("Problem: "), display.Plain.Text("%s", problem))
	}
	for _, note := range p.Notes {
		out.Line(display.Yellow.Text("Note: "), display.Plain.Text("%s", note))
	}
	p.PrintOutlook(out)
	out.BlindSpots(p.BlindSpots)
}
