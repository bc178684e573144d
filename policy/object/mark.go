package object

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// Mark is an owner as a child names it: by name, by UID, or by both. With a UID
// the name and namespace may be unknown.
type Mark struct {
	Ref
	UID types.UID
}

// String gives the form of the default mark, or the kind and UID if there is no name.
func (m Mark) String() string {
	if m.Name == "" {
		return fmt.Sprintf("%s with UID %s", m.Kind, m.UID)
	}
	return m.Ref.String()
}
