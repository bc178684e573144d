package matchconditions

import (
	"fmt"

	"belay.dev/belay/policy/ownership"
)

const mayNotDeletePod = `!authorizer.group("").resource("pods").namespace(request.?namespace.orValue("")).name(object.metadata.name).check("delete").allowed()`

// PodBinding is true for a Binding that would put on a Pod a key which decisions read by name, by someone who may not delete that Pod.
func PodBinding(pods ownership.GuardedKind) string {
	keys := pods.AsChild.Keys.Union(pods.Others.Keys)
	for _, selector := range pods.Selectors {
		for _, requirement := range selector {
			keys.Labels.Add(requirement.Key())
		}
	}
	named := fmt.Sprintf(`na.exists(k, k.startsWith("belay.dev/") || k in %s) || nl.exists(k, k in %s)`, list(keys.Annotations.Sorted()), list(keys.Labels.Sorted()))
	if len(named) > maxCondition {
		return AnyPodBinding()
	}
	return fmt.Sprintf("(%s) && %s", define(named), mayNotDeletePod)
}

// AnyPodBinding is true for a Binding with any label or annotation, by someone who may not delete its Pod.
func AnyPodBinding() string {
	return fmt.Sprintf("(%s) && %s", define("size(na) + size(nl) > 0"), mayNotDeletePod)
}
