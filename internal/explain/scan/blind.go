package scan

import (
	"cmp"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// BlindSpot is something that an answer needed and could not read.
type BlindSpot struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
}

// ReasonForbidden is the reason of every blind spot that comes of the user's rights.
const ReasonForbidden = "forbidden"

// Note records a blind spot.
func (c *Client) Note(what string, err error) {
	spot := BlindSpot{What: what, Reason: err.Error()}
	if apierrors.IsForbidden(err) {
		spot.Reason = ReasonForbidden
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.ContainsFunc(c.blind, func(s BlindSpot) bool { return s.What == what }) {
		c.blind = append(c.blind, spot)
	}
}

// NoteUndiscovered records each API that is down, for an answer that covers every kind.
func (c *Client) NoteUndiscovered() {
	for gv := range c.undiscovered {
		c.Note("every kind in "+gv.String(), errors.New("the API doesn't answer"))
	}
}

// BlindSpots lists what has been noted. It is never nil.
func (c *Client) BlindSpots() []BlindSpot {
	c.mu.Lock()
	defer c.mu.Unlock()
	spots := append([]BlindSpot{}, c.blind...)
	slices.SortFunc(spots, func(a, b BlindSpot) int { return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.What, b.What)) })
	return spots
}
