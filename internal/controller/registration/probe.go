package registration

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/route"
)

const (
	labelProbe = "belay.dev/probe"
	probeFor   = 3 * time.Second
)

// probeEntry matches only a policy that is labelled with the token, which is a digest of the configuration's other entries.
func (c *controller) probeEntry(token string) entry {
	e := c.entry("probe", route.Probe, admissionv1.Fail, policyRules(admissionv1.Update), "")
	e.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{labelProbe: token}}
	return e
}

// probe makes a dry run that only the new configuration refuses. The refusal shows that
// the API server has loaded it, can reach Belay and trusts its certificate.
func (c *controller) probe(ctx context.Context, r *run, with client.Object, token string) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, labelProbe, token))
	// Any policy will do, so one that has just been deleted gives way to the next.
	candidates := []client.Object{with}
	for _, p := range r.compiled {
		candidates = append(candidates, p.Object)
	}
	cause := errors.New("it has not loaded the configuration yet")
	err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, probeFor, true, func(context.Context) (bool, error) {
		err := c.client.Patch(ctx, candidates[0].DeepCopyObject().(client.Object), patch, client.DryRunAll)
		switch {
		case err == nil:
		case strings.Contains(err.Error(), route.ProbeAnswer):
			return true, nil
		case apierrors.IsNotFound(err):
			candidates, cause = candidates[1:], inventory.ErrPoliciesChanged
			if len(candidates) == 0 {
				return false, cause
			}
		default:
			cause = err
		}
		return false, nil
	})
	if err != nil {
		return fmt.Errorf("the API server doesn't call Belay's webhooks: %w", cause)
	}
	return nil
}

func digest(entries []entry) string {
	// API types always encode.
	text, _ := json.Marshal(entries)
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

// tokenOf returns the token of the probe entry among the entries, or is empty if there is none.
func tokenOf(entries []entry) string {
	for _, e := range entries {
		if e.ObjectSelector != nil && e.ObjectSelector.MatchLabels[labelProbe] != "" {
			return e.ObjectSelector.MatchLabels[labelProbe]
		}
	}
	return ""
}
