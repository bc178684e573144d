package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

const (
	// Each value of a policy can give an error, which takes far more memory than the value did.
	maxPolicyValues = 50_000
	maxPolicyErrors = 100

	concurrentQuestions = 8
)

// validatePolicy refuses a policy that is invalid, or one too many. It warns of one that would be stored and do nothing.
func validatePolicy(_ context.Context, view *inventory.View, req *request) (answer, error) {
	kind := policykind.Named(req.Kind.Kind)
	switch {
	case req.Object == nil:
		return answer{}, malformed("the request has no object")
	case kind == nil:
		return answer{}, malformed(fmt.Sprintf("%.60q is not a kind of policy", req.Kind.Kind))
	case countValues(req.body) > maxPolicyValues:
		return refuse(fmt.Sprintf("the policy has more than %d values, old and new together, which is Belay's limit; split it", maxPolicyValues)), nil
	}
	stored := kind.New()
	text, _, err := whole[json.RawMessage](req)
	if err == nil && text != nil {
		err = kjson.Unmarshal(*text, stored)
	}
	if err != nil {
		return answer{}, malformed(err.Error())
	}
	if count := len(kind.Compiled(view.Set)); req.OldObject == nil && count >= policy.MaxPolicies {
		return refuse(fmt.Sprintf("the cluster already has %d policies of this kind, which is Belay's limit; merge some, or delete one", count)), nil
	}
	served := view.Set.Kinds()
	p := kind.Alone(stored, served)
	if errs := p.ErrorsIn(served); len(errs) > 0 {
		status := apierrors.NewInvalid(kind.GroupKind(), stored.GetName(), errs[:min(len(errs), maxPolicyErrors)]).Status()
		return answer{refusal: &status}, nil
	}
	var warnings []string
	if missing := missingRights(view, p); len(missing) > 0 {
		warnings = append(warnings, "the policy will not be in force while "+kind.ExplainMissing(p, missing, served))
	}
	for _, named := range p.Named {
		if _, err := view.Served(named); errors.Is(err, object.ErrNotServed) {
			warnings = append(warnings, policykind.ExplainNotServed(named))
		}
	}
	return answer{warnings: append(warnings, p.Warnings...)}, nil
}

// missingRights lists the rights that Belay is known to lack for a policy. A question
// that goes unanswered must not refuse the policy, whose status will have the answer.
func missingRights(view *inventory.View, p policykind.Policy) (missing []object.Right) {
	if p.Audit {
		return nil
	}
	denied := make([]bool, len(p.Rights))
	var questions errgroup.Group
	questions.SetLimit(concurrentQuestions)
	for i, right := range p.Rights {
		questions.Go(func() error {
			allowed, err := view.HasRight(right)
			denied[i] = !allowed && err == nil
			return nil
		})
	}
	_ = questions.Wait()
	for i, right := range p.Rights {
		if denied[i] {
			missing = append(missing, right)
		}
	}
	return missing
}
