package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// describe writes a record's status, if that has changed.
func (c *controller) describe(ctx context.Context, r *deferral.Record, deadline *metav1.Time, message string) error {
	deletes := deferral.InOrder(r)
	var names []string
	for _, d := range deletes[:min(len(deletes), namedObjects)] {
		names = append(names, d.Kind+"/"+d.Name)
	}
	if len(deletes) > namedObjects {
		names = append(names, "…")
	}
	next := r.DeepCopy()
	next.Status = v1alpha1.DeferredUninstallStatus{Deferred: int32(len(deletes)), Objects: strings.Join(names, ", "), Deadline: deadline, Message: message}
	if equality.Semantic.DeepEqual(next.Status, r.Status) {
		return nil
	}
	return client.IgnoreNotFound(c.client.Patch(ctx, next, client.MergeFrom(r)))
}

// record puts an event on the uninstall's policies, since its record and its namespace may both be about to go.
func (c *controller) record(set *policy.Set, u *uninstall, reason report.Reason, note string) {
	release := u.record.Spec.Release
	for _, p := range set.Teardowns {
		if slices.Contains(u.record.Spec.Policies, p.Name) {
			c.events.OnPolicy(policykind.Teardown, p, u.record.Name, reason, fmt.Sprintf("Helm release %s/%s %s", release.Namespace, release.Name, note))
		}
	}
}

// publish reports the uninstalls to the policies' status and the metrics.
func (c *controller) publish() {
	byPolicy, deferred, oldest := map[string][]v1alpha1.HeldNamespace{}, 0, int64(0)
	for _, u := range slices.SortedFunc(maps.Values(c.uninstalls), func(a, b *uninstall) int {
		return cmp.Or(a.record.Spec.Since.Compare(b.record.Spec.Since.Time), cmp.Compare(a.record.Name, b.record.Name))
	}) {
		spec, count := u.record.Spec, len(deferral.InOrder(u.record))
		for name, wait := range u.waits {
			byPolicy[name] = append(byPolicy[name], v1alpha1.HeldNamespace{
				Name: spec.Release.Namespace, HelmRelease: spec.Release.Name, Deferred: int32(count), Since: spec.Since,
				Deadline: metav1.NewTime(wait.Deadline.Truncate(time.Second)), Dependents: int32(len(wait.Dependents)), Awaiting: wait.String(),
			})
		}
		if count > 0 {
			deferred, oldest = deferred+count, cmp.Or(oldest, spec.Since.Unix())
		}
	}
	c.status.SetHeld(v1alpha1.ScopeHelmRelease, byPolicy)
	metrics.DeferredDeletes.Set(float64(deferred))
	metrics.OldestDeferral.Set(float64(oldest))
}
