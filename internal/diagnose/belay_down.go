package diagnose

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// belayName names Belay's Lease and its ServiceAccount.
const belayName = "belay"

func belayWebhook(name string) bool { return strings.HasSuffix(name, "."+v1alpha1.GroupVersion.Group) }

// belayDown is nil unless Belay is seen to be absent or not at work.
func (x *Examiner) belayDown(ctx context.Context) *Finding {
	return x.belay.get(func() *Finding {
		if x.cluster.Discovery().Origin == cluster.FromManifests && world.Installed(x.cluster) {
			// Belay writes its webhook configurations itself, so manifests never show whether it runs.
			return nil
		}
		if !world.Installed(x.cluster) {
			return confirmed(causeBelayDown, "Belay is not installed").fix(x.uninstall())
		}
		var entry *webhook
		if i := slices.IndexFunc(x.webhooks(ctx), func(w webhook) bool { return w.configuration.Name == route.Configuration }); i >= 0 {
			entry = &x.webhooks(ctx)[i]
		}
		f := confirmed(causeBelayDown, "Belay is down")
		if entry != nil && entry.ClientConfig.Service != nil {
			f.because(x.serviceDown(ctx, entry.ClientConfig.Service.Namespace, entry.ClientConfig.Service.Name))
		}
		switch {
		case len(f.Because) > 0:
		case entry == nil:
			if len(x.cluster.BlindSpots()) > 0 {
				return nil
			}
			f = guess(causeBelayDown, "Belay is down or was removed: it has no webhook registered").fix(startBelay)
		default:
			f.because(x.belaySilent(ctx), x.leaseExpired(ctx, entry.owners))
			if len(f.Because) == 0 {
				return nil
			}
			f.fix(startBelay)
		}
		return f.fix(x.uninstall())
	})
}

var startBelay = Fix{Risk: RiskSafe, Summary: "Start Belay again. What waits for it then goes on unaided."}

func (x *Examiner) uninstall() Fix {
	return Fix{
		Risk: RiskTradeoff, Summary: "If Belay is gone for good, remove what it left behind.",
		Cost:     "All its policies go, and no child is deleted with its owner any more.",
		Commands: x.Commands(change.RunBelay("uninstall")),
	}
}

// belaySilent has the API server call Belay, by the dry run of a policy that would do nothing.
func (x *Examiner) belaySilent(ctx context.Context) *Finding {
	if !x.Probe {
		return nil
	}
	_, err := x.cluster.DryRun(ctx, cluster.DryRun{
		Address: cluster.Address{Resource: kube.TeardownPolicies},
		Create:  []byte(`{"apiVersion":"` + v1alpha1.GroupVersion.String() + `","kind":"TeardownPolicy","metadata":{"generateName":"probe-"},"spec":{"mode":"Audit"}}`),
	})
	if err == nil {
		return nil
	}
	if match := webhookError.FindStringSubmatch(err.Error()); match == nil || match[1] != webhookUnreachable || !belayWebhook(match[2]) {
		return nil
	}
	return confirmed(causeWebhookDown, "the API server can't reach its webhook: %s", lastClause(err.Error()))
}

// leaseExpired looks in the namespace that owns the webhook configurations, which is Belay's.
func (x *Examiner) leaseExpired(ctx context.Context, owners []metav1.OwnerReference) *Finding {
	i := slices.IndexFunc(owners, func(r metav1.OwnerReference) bool { return r.Kind == object.KindNamespace.Kind })
	// An export doesn't say when it was made, so the age of its Lease means nothing.
	if i < 0 || x.cluster.Discovery().Origin == cluster.FromExport {
		return nil
	}
	lease, err := kube.Whole[coordinationv1.Lease](ctx, x.cluster, kube.Ref{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: owners[i].Name, Name: belayName})
	if err != nil || lease.Spec.RenewTime == nil {
		return nil
	}
	// The margin allows for a change of leader, and for this machine's clock.
	if x.cluster.Now().Sub(lease.Spec.RenewTime.Time) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second+time.Minute {
		return nil
	}
	return confirmed(causeBelayDown, "no replica has led for %s (Lease/%s/%s)", x.age(lease.Spec.RenewTime.Time), lease.Namespace, lease.Name)
}
