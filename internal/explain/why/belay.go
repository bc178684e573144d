package why

import (
	"context"

	"belay.dev/belay/internal/explain/scan"
	"belay.dev/belay/policy/v1alpha1"
)

var ownershipPolicyKind = v1alpha1.GroupVersion.WithKind("OwnershipPolicy").GroupKind()

type belayState struct{}

func (q *inquiry) belayFinalizer(ctx context.Context, o *scan.Object, finalizer string) (*Finding, string) {
	return confirmed(causeBelayCascade, "finalizer %s", finalizer).because(q.belayDown(ctx)), ""
}
func (q *inquiry) belayHold(ctx context.Context, o *scan.Object, message string) *Finding { return nil }
