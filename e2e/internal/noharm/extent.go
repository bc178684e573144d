package noharm

import (
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

var statefulSetClaim = regexp.MustCompile(`^data-.+-\d+$`)

// isChild says whether one of the run's OwnershipPolicies may delete an object.
func isChild(kind string, obj *metav1.PartialObjectMetadata) bool {
	if kind == "PersistentVolumeClaim" && statefulSetClaim.MatchString(obj.Name) {
		return true
	}
	return obj.Annotations[v1alpha1.AnnotationOwner] != ""
}

// excess lists the stories' objects that stay without Belay, and have gone or are going with it. It compares
// the worlds as they are now, and by name, so an object that was applied again counts too.
func excess(original, without, with census) (lost []key) {
	there, here := without.staying(), with.staying()
	for k, f := range original {
		if !f.child && there[k] && !here[k] {
			lost = append(lost, k)
		}
	}
	return lost
}

// staying has the objects whose deletion nobody has asked for. One that is only stuck, or goes with one that is, isn't among them.
func (c census) staying() map[key]bool {
	stuck := map[types.UID]bool{}
	for found := true; found; {
		found = false
		for k, f := range c {
			if !stuck[f.uid] && c.going(k, stuck) {
				stuck[f.uid], found = true, true
			}
		}
	}
	staying := map[key]bool{}
	for k, f := range c {
		staying[k] = !stuck[f.uid]
	}
	return staying
}

func (c census) going(k key, stuck map[types.UID]bool) bool {
	if namespace := c[key{kind: "Namespace", name: k.namespace}]; namespace != nil && namespace.terminating {
		return true
	}
	for _, owner := range c[k].owners {
		if stuck[owner.UID] {
			return true
		}
	}
	return c[k].terminating
}
