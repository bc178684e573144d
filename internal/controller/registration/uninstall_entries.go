package registration

import (
	"fmt"
	"maps"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/uninstall"
	"belay.dev/belay/internal/waiting"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// uninstallEntries makes the webhooks for Helm uninstalls. All fail open.
//
// Those for deletes change nothing. They are mutating since the API server calls such
// webhooks one by one, and first: protection and every other rule judge a delete after its wait.
func (c *controller) uninstallEntries(set *policy.Set) (mutating, validating []entry) {
	waits, refuses := len(set.Teardown.ForUninstalls()) > 0, uninstall.MayRefuse(set)
	if waits || refuses || len(set.Audited().Teardown.ForUninstalls()) > 0 {
		mutating = append(mutating, c.beginUninstallEntry(set))
	}
	if waits || refuses {
		mutating = append(mutating,
			c.helmDeleteEntry(set, "uninstall", route.Uninstall, waiting.WebhookTimeout),
			c.helmDeleteEntry(set, "again.uninstall", route.UninstallAgain, route.SlowTimeout))
	}
	if refuses {
		validating = append(validating, c.uninstallHookEntry(set))
	}
	return mutating, validating
}

// beginUninstallEntry sees Helm store the status "uninstalling", and no other change to such a record.
func (c *controller) beginUninstallEntry(set *policy.Set) entry {
	condition := fmt.Sprintf(`object.metadata.?labels.status.orValue("") == %q && object.?data != oldObject.?data`, helm.Uninstalling)
	e := c.uninstallEntry(set, "begin.uninstall", route.BeginUninstall, waiting.WebhookTimeout, rulesFor(set, helm.StorageKinds, nil, admissionv1.Update), condition)
	e.ObjectSelector = &metav1.LabelSelector{MatchLabels: helm.RecordsIn(helm.Uninstalling)}
	return e
}

// helmDeleteEntry sees a client delete, by name, an object of any kind that Helm has installed.
func (c *controller) helmDeleteEntry(set *policy.Set, name, path string, timeout time.Duration) entry {
	kinds := slices.DeleteFunc(slices.Collect(maps.Keys(set.Kinds())), func(kind schema.GroupKind) bool { return !set.Kinds()[kind].Deletable })
	condition := fmt.Sprintf(`request.?name.orValue("") != "" && !has(oldObject.metadata.deletionTimestamp) && %q in oldObject.metadata.?annotations.orValue({}) && `+
		`!(%q in request.userInfo.?groups.orValue([])) && !(%s)`, helm.AnnotationRelease, route.GroupAhead, callerIn(append(c.Callers.Names(), c.Username)...))
	e := c.uninstallEntry(set, name, path, timeout, rulesFor(set, kinds, nil, admissionv1.Delete), condition)
	e.ObjectSelector = &metav1.LabelSelector{MatchLabels: helm.ManagedByHelm}
	return e
}

// uninstallHookEntry sees Helm start a pre-delete hook.
func (c *controller) uninstallHookEntry(set *policy.Set) entry {
	condition := fmt.Sprintf(`object.metadata.?annotations[?%q].orValue("").contains(%q)`, helm.AnnotationHook, helm.PreDelete)
	kinds := []schema.GroupKind{{Group: "batch", Kind: "Job"}, object.KindPod}
	return c.uninstallEntry(set, "hook.uninstall", route.UninstallHook, route.SlowTimeout, rulesFor(set, kinds, nil, admissionv1.Create), condition)
}

func (c *controller) uninstallEntry(set *policy.Set, name, path string, timeout time.Duration, rules []admissionv1.RuleWithOperations, condition string) entry {
	e := c.entry(name, path+"/"+c.Token, admissionv1.Ignore, rules, condition)
	e.SideEffects, e.TimeoutSeconds = new(admissionv1.SideEffectClassNoneOnDryRun), new(int32(timeout/time.Second))
	// Only Belay's own namespace is left out: a release in kube-system is like any other.
	e.NamespaceSelector = except(nil, set.Independent()[1:]...)
	return e
}
