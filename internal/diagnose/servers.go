package diagnose

import (
	"context"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"belay.dev/belay/internal/kube"
)

// DeadWebhooksFor finds a webhook with nothing behind it that would fail such a request for o.
func (x *Examiner) DeadWebhooksFor(ctx context.Context, o *kube.Object, operation admissionregistrationv1.OperationType) []*Finding {
	return found(x.suspectedWebhook(ctx, o, operation))
}
