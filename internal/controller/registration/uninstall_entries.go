package registration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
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
// Those for deletes change nothing. They are mutating since the API server calls such webhooks one by one,
// and first: every other rule judges a delete after its wait. The first also answers for protection, and is named for that.
func (c *controller) uninstallEntries(set *policy.Set) (mutating, validating []entry) {
	if seesHelmDeletes(set) || len(set.Audited().Teardown.ForUninstalls()) > 0 {
		mutating = append(mutating, c.beginUninstallEntry(set))
	}
	if seesHelmDeletes(set) {
		mutating = append(mutating,
			c.helmDeleteEntry(set, "helm.protect", route.Uninstall, waiting.WebhookTimeout),
			c.helmDeleteEntry(set, "again.uninstall", route.UninstallAgain, route.UninstallAgainTimeout))
	}
	if uninstall.MayRefuse(set) {
		validating = append(validating, c.uninstallHookEntry(set))
	}
	return mutating, validating
}

// seesHelmDeletes says whether an uninstall may have to wait, or be refused.
func seesHelmDeletes(set *policy.Set) bool {
	return len(set.Teardown.ForUninstalls()) > 0 || uninstall.MayRefuse(set)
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
	e := c.uninstallEntry(set, name, path, timeout, rulesFor(set, kinds, nil, admissionv1.Delete), c.helmDelete())
	e.ObjectSelector = &metav1.LabelSelector{MatchLabels: helm.ManagedByHelm}
	return e
}

// helmDelete is the matchCondition of a helmDeleteEntry, which also selects by Helm's label.
func (c *controller) helmDelete() string {
	return strings.Join([]string{
		fmt.Sprintf(`%q in oldObject.metadata.?annotations.orValue({})`, helm.AnnotationRelease),
		`request.?name.orValue("") != ""`,
		`!has(oldObject.metadata.deletionTimestamp)`,
		fmt.Sprintf(`!(%q in request.userInfo.?groups.orValue([]))`, route.GroupAhead),
		fmt.Sprintf(`!(%s)`, callerIn(append(c.Callers.Names(), c.Username)...)),
	}, " && ")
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
