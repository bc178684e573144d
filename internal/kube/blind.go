package kube

import (
	"cmp"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cluster"
)

// BlindSpot is something that an answer needed and could not read.
type BlindSpot struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
}

// ReasonForbidden is the reason of every blind spot that comes of the user's rights.
const ReasonForbidden = "forbidden"

// ReasonNotInFiles is the reason of every blind spot that comes of reading files in place of a cluster.
const ReasonNotInFiles = "not in the files"

// leftOut stands for all that an export may lack. A must-gather has a part of hundreds of kinds.
var leftOut = BlindSpot{What: "whatever the export left out", Reason: ReasonNotInFiles}

// NewBlindSpot describes a failed read.
func NewBlindSpot(what string, err error) BlindSpot {
	if apierrors.IsForbidden(err) {
		return BlindSpot{What: what, Reason: ReasonForbidden}
	}
	if errors.Is(err, cluster.ErrPartlyInFiles) {
		return leftOut
	}
	if errors.Is(err, cluster.ErrNotInFiles) {
		return BlindSpot{What: what, Reason: ReasonNotInFiles}
	}
	return BlindSpot{What: what, Reason: err.Error()}
}

// DownAPI describes a group whose discovery failed.
func DownAPI(gv schema.GroupVersion) BlindSpot {
	return BlindSpot{What: "every kind in " + gv.String(), Reason: "the API doesn't answer"}
}

// Note records a blind spot.
func (r *Reader) Note(what string, err error) { r.note(NewBlindSpot(what, err)) }

func (r *Reader) note(spot BlindSpot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.blind, func(s BlindSpot) bool { return s.What == spot.What }) {
		r.blind = append(r.blind, spot)
	}
}

// NoteUndiscovered records each API that is down, and that an export may lack any kind, for an answer that covers every kind.
func (r *Reader) NoteUndiscovered() {
	for gv := range r.discovery.Failed {
		r.note(DownAPI(gv))
	}
	if r.discovery.Origin == cluster.FromExport {
		r.note(leftOut)
	}
}

// BlindSpots lists what has been noted. It is never nil.
func (r *Reader) BlindSpots() []BlindSpot {
	r.mu.Lock()
	defer r.mu.Unlock()
	spots := append([]BlindSpot{}, r.blind...)
	slices.SortFunc(spots, func(a, b BlindSpot) int { return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.What, b.What)) })
	return spots
}
