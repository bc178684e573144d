package uninstall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

// Each uninstall has a bound of its own, so that deletes which hang in one delay no other, and no cascade.
const concurrentDeletes = 4

// deleteAhead makes the deletes that a verdict calls for, and says whether any was refused.
func (t *tracker) deleteAhead(ctx context.Context, verdict teardown.Verdict, user User, propagation metav1.DeletionPropagation) bool {
	if len(verdict.Sweep) == 0 || !t.deleting.TryLock() {
		return false
	}
	defer t.deleting.Unlock()
	g := t.gate
	log := logr.FromContextOrDiscard(g.ctx)
	api, err := impersonate(g.Config, user)
	if err != nil {
		log.Error(err, "Belay can't act as Helm's user")
		return false
	}
	writer, kinds := write.New(api, concurrentDeletes), g.Inventory.Set().Kinds()
	cause := write.Cause{
		Trigger: write.Teardown, Reason: fmt.Sprintf("Helm release %s is being uninstalled, and this goes before what it needs", t.name()),
		Owner: object.Mark{Ref: t.record.Ref, UID: t.record.UID}, Policy: slices.Min(slices.Collect(maps.Keys(verdict.ByPolicy))), User: user.Username,
	}
	var refused atomic.Bool
	var deletes errgroup.Group
	deletes.SetLimit(concurrentDeletes)
	for _, o := range verdict.Sweep {
		deletes.Go(func() error {
			err := writer.DeleteAhead(logr.NewContext(ctx, log), g.Inventory.API(), kinds[o.Kind].Resource, o, propagation, cause)
			if isRefusal(err) {
				t.noteRefusal(o, err)
				refused.Store(true)
			}
			return err
		})
	}
	if err := deletes.Wait(); err != nil && ctx.Err() == nil {
		log.Error(err, "A delete ahead of Helm failed", "release", t.name().String())
	}
	return refused.Load()
}

// impersonate connects as the whole of a user's identity, so that RBAC and admission judge a delete as they would judge Helm's.
func impersonate(own *rest.Config, user User) (*kube.Client, error) {
	// An empty name would mean Belay itself.
	if user.Username == "" {
		return nil, errors.New("the request names no user")
	}
	config := rest.CopyConfig(own)
	config.Impersonate = rest.ImpersonationConfig{
		UserName: user.Username, UID: user.UID, Groups: append(slices.Clone(user.Groups), route.GroupAhead), Extra: map[string][]string{},
	}
	for key, values := range user.Extra {
		config.Impersonate.Extra[key] = values
	}
	return kube.NewClient(config)
}

// isRefusal says that the API server has answered, and would answer Helm's own delete in the same way.
// That includes the error 500 of a webhook that can't be reached.
func isRefusal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	passing := apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsUnexpectedServerError(err)
	return !passing
}
