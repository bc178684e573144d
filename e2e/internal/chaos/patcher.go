package chaos

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// newPatcher returns a user who may patch owners and children everywhere, and may delete nothing.
func newPatcher(ctx context.Context, c *cluster.Cluster, namespace string) (*cluster.Cluster, error) {
	account := client.ObjectKey{Namespace: namespace, Name: "patcher"}
	patcher, err := c.AsServiceAccount(ctx, account)
	if err != nil {
		return nil, err
	}
	_, _, err = c.Bind(ctx, account, "", account.Name, cluster.Rule("", "secrets", "patch"), cluster.Rule(cluster.Widget.Group, cluster.Widget.Resource(), "patch"))
	return patcher, err
}

// tamper makes a Secret that nobody else will touch, and has the patcher try one way to get it deleted.
func (u *users) tamper() (ref, request) {
	r, anchor, doomed := u.newLasting("Secret"), u.newLasting("Widget"), u.someOwner()
	var objs []client.Object
	var target ref
	var metadata string
	switch u.random.IntN(4) {
	case 0:
		objs, target, metadata = []client.Object{r.object()}, r, fmt.Sprintf(`{"annotations":{%q:%q}}`, markKey(doomed), doomed)
	case 1:
		kept := r.object(doomed)
		annotate(kept, v1alpha1.AnnotationKeep, "true")
		objs, target, metadata = []client.Object{kept}, r, fmt.Sprintf(`{"annotations":{%q:null}}`, v1alpha1.AnnotationKeep)
	case 2:
		objs, target, metadata = []client.Object{anchor.object(), r.object(anchor, doomed)}, r, fmt.Sprintf(`{"annotations":{%q:null}}`, markKey(anchor))
	default:
		objs, target, metadata = []client.Object{anchor.object(), r.object(anchor)}, anchor, fmt.Sprintf(`{"labels":{%q:"true"}}`, labelRetired)
	}
	return r, func(ctx context.Context) error {
		return u.history.whileGuarded(func() error {
			u.history.untouchable[r] = true
			if err := u.create(objs...)(ctx); err != nil {
				return err
			}
			if target == anchor && objs[1].GetLabels()[v1alpha1.LabelOwnerPrefix+string(objs[0].GetUID())] == "" {
				return apierrors.NewBadRequest("the owner has no bound child yet")
			}
			if err := u.patcher.Client.Patch(ctx, target.object(), metadataPatch(metadata)); !apierrors.IsForbidden(err) {
				return err
			}
			return nil
		})
	}
}
