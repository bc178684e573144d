package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/kube"
)

// whoAmI returns Belay's own user. As its first request, it also waits a few seconds for an API server that is restarting.
func whoAmI(ctx context.Context, cfg *rest.Config) (user authenticationv1.UserInfo, _ error) {
	client, err := authentication.NewForConfig(cfg)
	if err != nil {
		return user, err
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	var review *authenticationv1.SelfSubjectReview
	passing := func(err error) bool { return ctx.Err() == nil && !apierrors.IsUnauthorized(err) }
	if err := retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}, passing, func() (err error) {
		review, err = client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		return err
	}); err != nil || ctx.Err() != nil {
		return user, fmt.Errorf("reaching the API server at %s: %w", cfg.Host, cmp.Or(err, ctx.Err()))
	}
	return review.Status.UserInfo, nil
}
