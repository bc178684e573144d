package object

import "k8s.io/apimachinery/pkg/runtime/schema"

// Right is a permission that Belay needs for a policy, beside reading.
type Right struct {
	Resource schema.GroupResource
	Verb     string
}
