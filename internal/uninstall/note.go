package uninstall

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/policy/v1alpha1"
)

// maxUsers bounds the users in one note. The oldest makes room.
const maxUsers = 8

// note is what Belay has seen of an uninstall. It is an annotation of Helm's record, and goes with Helm's next write.
//
// Nothing else tells who is uninstalling. It is signed since a tenant may write records: an
// unsigned note could name an admin, whose next delete would then set off deletes in their name.
type note struct {
	// Namespace is the one that the release installs into, and Objects a digest of what its manifest names.
	Namespace string `json:"namespace"`
	Objects   string `json:"objects"`

	// Users have come to their deletes. All wait from Since, and at most until Deadline.
	Users    []string  `json:"users,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`

	// Refused lists the users whose deletes of the release are refused until RefusedUntil.
	Refused      []string  `json:"refused,omitempty"`
	RefusedUntil time.Time `json:"refusedUntil,omitzero"`
}

func digest(release *helm.Release) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%#v", release.Objects)))
}

// at returns the note without what has run out.
func (n note) at(now time.Time) note {
	if !now.Before(n.Deadline) {
		n.Users, n.Since, n.Deadline = nil, time.Time{}, time.Time{}
	}
	if !now.Before(n.RefusedUntil) {
		n.Refused, n.RefusedUntil = nil, time.Time{}
	}
	return n
}

func (n note) empty() bool { return len(n.Users)+len(n.Refused) == 0 }

func (n note) refuses(user string, now time.Time) bool {
	return slices.Contains(n.at(now).Refused, user)
}

func with(users []string, user string) []string {
	users = append(without(users, user), user)
	return users[max(0, len(users)-maxUsers):]
}

func without(users []string, user string) []string {
	return slices.DeleteFunc(slices.Clone(users), func(other string) bool { return other == user })
}

// sign returns the annotation for a record: the signature, a space, and the note in JSON.
func (g *Gate) sign(record helm.Record, n note) string {
	// Texts and times always encode.
	text, _ := json.Marshal(n)
	return g.signature(record, string(text)) + " " + string(text)
}

func (g *Gate) signature(record helm.Record, text string) string {
	mac := hmac.New(sha256.New, []byte(g.Secret))
	_, _ = fmt.Fprintf(mac, "uninstall %q %q %s", record.UID, record.Release, text)
	return hex.EncodeToString(mac.Sum(nil))
}

// noteOn is false unless a record has a note that Belay made for it.
func (g *Gate) noteOn(record helm.Record) (note, bool) {
	var n note
	signature, text, _ := strings.Cut(record.Annotations[v1alpha1.AnnotationUninstall], " ")
	if !hmac.Equal([]byte(signature), []byte(g.signature(record, text))) {
		return n, false
	}
	err := json.Unmarshal([]byte(text), &n)
	return n, err == nil
}

// Deadline says until when a record's uninstall may wait, or is zero. It doesn't check the signature, so it is only for reports.
func Deadline(record helm.Record) time.Time {
	var n note
	_, text, _ := strings.Cut(record.Annotations[v1alpha1.AnnotationUninstall], " ")
	if released(record) || json.Unmarshal([]byte(text), &n) != nil {
		return time.Time{}
	}
	return n.Deadline
}

func released(record helm.Record) bool {
	return record.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased
}

// waitingNote is false unless a record's deletes may have to wait.
func (g *Gate) waitingNote(record helm.Record) (note, bool) {
	n, signed := g.noteOn(record)
	return n, signed && len(n.Users) > 0 && record.Status == helm.Uninstalling && !released(record)
}
