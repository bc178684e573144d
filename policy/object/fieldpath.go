package object

import "strings"

// The steps of a FieldPath that name no field.
const (
	// EachItem leads to every item of a list. In a map it reads the keys and no value, and in a text the whole text.
	EachItem = "[]"
	// AnyKey leads to every value of a map, or every item of a list.
	AnyKey = "*"
)

// FieldPath names a part of a whole object that something reads.
type FieldPath struct {
	Steps []string
	// PresenceOnly says that it matters whether the field is there, but not what it holds.
	PresenceOnly bool
}

// ParseFieldPath reads a path such as spec.users[].secretName. A ? at its end stands for PresenceOnly.
func ParseFieldPath(text string) FieldPath {
	text, presenceOnly := strings.CutSuffix(text, "?")
	return FieldPath{strings.Split(strings.ReplaceAll(text, EachItem, "."+EachItem), "."), presenceOnly}
}

func (p FieldPath) String() string {
	text := strings.ReplaceAll(strings.Join(p.Steps, "."), "."+EachItem, EachItem)
	if p.PresenceOnly {
		return text + "?"
	}
	return text
}

// Covers says whether whoever has the part of an object at p also has all that the other path reads.
func (p FieldPath) Covers(other FieldPath) bool {
	for i := range min(len(p.Steps), len(other.Steps)) {
		if p.Steps[i] != other.Steps[i] && p.Steps[i] != AnyKey {
			return false
		}
	}
	if other.PresenceOnly && len(other.Steps) <= len(p.Steps) {
		return true
	}
	return !p.PresenceOnly && len(p.Steps) <= len(other.Steps)
}

// Annotation returns the key of the one annotation that the path leads to, if it does.
func (p FieldPath) Annotation() (key string, named bool) {
	if len(p.Steps) < 3 || p.Steps[0] != "metadata" || p.Steps[1] != "annotations" {
		return "", false
	}
	return p.Steps[2], p.Steps[2] != EachItem && p.Steps[2] != AnyKey
}
