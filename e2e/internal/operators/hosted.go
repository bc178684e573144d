package operators

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Hosted runs an operator only while it has a Pod labelled app=operator and can read the Secret operator, as one inside a cluster would.
type Hosted struct {
	Namespace string
	Operator  Operator
}

// ErrNoPod is the result of a pass that no Pod was there to make.
var ErrNoPod = errors.New("the operator has no Pod")

// Pass makes the operator's pass, if it can.
func (h Hosted) Pass(ctx context.Context, c client.Client) error {
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(h.Namespace), client.MatchingLabels{"app": "operator"}); err != nil {
		return err
	}
	if !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil }) {
		return ErrNoPod
	}
	if err := c.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: "operator"}, &corev1.Secret{}); err != nil {
		return err
	}
	return h.Operator.Pass(ctx, c)
}
