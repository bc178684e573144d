package registration

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// sideEffectsEntry sees the deletes, by name, of what may take a claim or a server along. It has no rules unless a policy has operators.
// Programs in Pods and Kubernetes' own show a warning to nobody, so their deletes never wait for it.
func (c *controller) sideEffectsEntry(set *policy.Set) entry {
	if !set.Protection.ProtectsOperators() {
		return entry{}
	}
	kinds := []schema.GroupKind{object.KindNamespace, object.KindDefinition, object.KindService, object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}
	for kind, served := range set.Kinds() {
		if operator.Custom(kind) && served.Deletable && kind.Group != v1alpha1.GroupVersion.Group {
			kinds = append(kinds, kind)
		}
	}
	byProgram := fmt.Sprintf(`"authentication.kubernetes.io/pod-name" in request.userInfo.?extra.orValue({}) || %s || request.userInfo.username.startsWith("system:serviceaccount:kube-system:")`,
		callerIn(append(c.Callers.Names(), c.Username)...))
	condition := fmt.Sprintf("!(%s) && !has(oldObject.metadata.deletionTimestamp) && !(%s)", collectionDelete, byProgram)
	e := c.entry("side-effects", route.SideEffects+"/"+c.Token, admissionv1.Ignore, rulesFor(set, kinds, nil, admissionv1.Delete), condition)
	e.NamespaceSelector, e.TimeoutSeconds = except(nil, set.Independent()[1:]...), new(int32(3))
	return e
}
