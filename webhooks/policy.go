package webhooks

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Each value of a policy can give an error, which takes far more memory than the value did.
	maxPolicyValues = 50_000
	maxPolicyErrors = 100
)

// validatePolicy refuses a policy that is invalid, or one too many.
func validatePolicy(_ context.Context, view *inventory.View, req *request) (answer, error) {
	if req.Object == nil {
		return answer{}, malformed("the request has no object")
	}
	if countValues(req.body) > maxPolicyValues {
		return refuse(fmt.Sprintf("the policy has more than %d values, old and new together, which is Belay's limit; split it", maxPolicyValues)), nil
	}
	var errs field.ErrorList
	var count int
	var err error
	switch req.Kind.Kind {
	case "OwnershipPolicy":
		count = len(view.Set.Ownership)
		errs, err = validate(req, policy.ValidateOwnership)
	case "TeardownPolicy":
		count = len(view.Set.Teardowns)
		errs, err = validate(req, policy.ValidateTeardown)
	default:
		err = fmt.Errorf("%.60q is not a kind of policy", req.Kind.Kind)
	}
	if err != nil {
		return answer{}, malformed(err.Error())
	}
	if req.OldObject == nil && count >= policy.MaxPolicies {
		return refuse(fmt.Sprintf("the cluster already has %d policies of this kind, which is Belay's limit; merge some, or delete one", count)), nil
	}
	if len(errs) == 0 {
		return answer{}, nil
	}
	status := apierrors.NewInvalid(v1alpha1.GroupVersion.WithKind(req.Kind.Kind).GroupKind(), req.Object.Metadata.Name, errs[:min(len(errs), maxPolicyErrors)]).Status()
	return answer{refusal: &status}, nil
}

func validate[T any](req *request, check func(*T) field.ErrorList) (field.ErrorList, error) {
	p, _, err := whole[T](req)
	if err != nil {
		return nil, err
	}
	return check(p), nil
}
