package registration

import (
	"context"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy"
)

// A missing right is asked for again this often. One that was granted is asked for
// again only after a refusal or a change of policy, so that Belay is silent at rest.
const recheckDenied = time.Second

// rights remembers the API server's answers, by policy version.
type rights map[question]verdict

type question struct {
	version string
	policy.Right
}

type verdict struct {
	allowed bool
	at      time.Time
}

// maxRemembered keeps the answers for past versions of policies from piling up.
const maxRemembered = 50_000

// missing names the rights that Belay lacks, or is empty.
func (c *controller) missing(ctx context.Context, of client.Object, needed []policy.Right) (string, error) {
	var lacking []string
	for _, right := range needed {
		q := question{fmt.Sprint(of.GetUID(), of.GetGeneration()), right}
		v, known := c.rights[q]
		if !known || !v.allowed && time.Since(v.at) >= recheckDenied {
			var err error
			if v, err = c.ask(ctx, right); err != nil {
				return "", err
			}
			c.rights[q] = v
		}
		if !v.allowed {
			lacking = append(lacking, right.Verb+" "+right.Resource.String())
		}
	}
	if len(lacking) == 0 {
		return "", nil
	}
	return fmt.Sprintf("Belay may not %s; grant that in a ClusterRole labelled belay.dev/aggregate-to-belay=true, which `belay check -f FILE --rbac` prints", strings.Join(lacking, ", ")), nil
}

// ask asks the API server once in each run, however many policies need the right.
func (c *controller) ask(ctx context.Context, right policy.Right) (verdict, error) {
	if v, ok := c.asked[right]; ok {
		return v, nil
	}
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Group: right.Resource.Group, Resource: right.Resource.Resource, Verb: right.Verb},
	}}
	if err := c.client.Create(ctx, review); err != nil {
		return verdict{}, fmt.Errorf("checking Belay's rights: %w", err)
	}
	c.asked[right] = verdict{review.Status.Allowed, time.Now()}
	return c.asked[right], nil
}
