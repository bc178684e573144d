package service

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
)

// webhookToken returns the secret that all replicas share. A Belay that the chart didn't install may have no ClusterRole of that name.
func webhookToken(ctx context.Context, api *kube.Client, user authenticationv1.UserInfo) (string, error) {
	var role *object.Object
	passing := func(err error) bool { return ctx.Err() == nil && !apierrors.IsForbidden(err) }
	err := retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}, passing, func() (err error) {
		role, err = api.Get(ctx, rbacv1.SchemeGroupVersion.WithResource("clusterroles"), object.Ref{Kind: object.KindClusterRole, Name: "belay"})
		return err
	})
	switch {
	case err != nil && !apierrors.IsForbidden(err):
		return "", fmt.Errorf("making the webhooks' token: %w", err)
	case role == nil:
		return route.Token(user.UID, ""), nil
	}
	return route.Token(user.UID, string(role.UID)), nil
}
