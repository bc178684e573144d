package kept

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
)

// Decide reads a volume's claim and its namespace, and says what the service would do with the volume under some policies.
func Decide(ctx context.Context, c *kube.Reader, sharers *Sharers, set *recovery.Set, pv *corev1.PersistentVolume) (recovery.Decision, error) {
	v := recovery.NewVolume(pv, nil)
	if v.Unclaimed() {
		return set.Decide(v, nil, nil, c.Now()), nil
	}
	claim, err := kube.Whole[corev1.PersistentVolumeClaim](ctx, c, kube.RefTo(object.Ref{Kind: object.KindClaim, Namespace: v.Claim.Namespace, Name: v.Claim.Name}))
	var namespace *corev1.Namespace
	if err == nil {
		namespace, err = kube.Whole[corev1.Namespace](ctx, c, kube.RefTo(object.NamespaceRef(v.Claim.Namespace)))
	}
	switch {
	case kube.Absent(err):
		return set.Decide(v, nil, nil, c.Now()), nil
	case err != nil:
		return recovery.Decision{}, err
	}
	d := set.Decide(v, recovery.NewClaim(claim), recovery.NewNamespace(namespace), c.Now())
	if d.Action != recovery.GiveBack {
		return d, nil
	}
	other, err := sharers.Of(ctx, c, pv)
	if err != nil {
		return recovery.Decision{}, err
	}
	if other != nil {
		// Under Delete, the delete of this claim would destroy the other volume's data.
		d.Reclaim = v.Reclaim
	}
	return d, nil
}
