package cleanup

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

func TestOnlyItsOwnPolicysLimitBrakesAChildUnderOrderFirst(t *testing.T) {
	stored := func(name string, limit *int32) v1alpha1.OwnershipPolicy {
		return v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.OwnershipPolicySpec{CascadeLimit: limit}}
	}
	view := &inventory.View{Set: policy.Compile(policy.Input{Ownership: []v1alpha1.OwnershipPolicy{
		stored("data", new(int32(1))), stored("access", nil), stored("limited-access", new(int32(1))),
	}})}
	decisions := map[string]ownership.Decision{
		"data":           {Action: ownership.Delete},
		"access":         {Action: ownership.Delete, FirstUnder: []string{"access"}},
		"limited-access": {Action: ownership.Delete, FirstUnder: []string{"limited-access"}},
		"spared":         {Action: ownership.Stay},
	}
	for name, c := range map[string]struct {
		state            ownership.CascadeState
		permit           ownership.Permit
		pausedBy, braked []string
	}{
		"granted":                     {ownership.CascadeRunning, granted, nil, nil},
		"approved":                    {ownership.CascadeRunning, granted, []string{"data", "limited-access"}, nil},
		"settling":                    {ownership.CascadeSettling, settling, nil, []string{"data", "limited-access"}},
		"paused by another policy":    {ownership.CascadePaused, paused, []string{"data"}, []string{"data"}},
		"paused by its own":           {ownership.CascadePaused, paused, []string{"limited-access"}, []string{"data", "limited-access"}},
		"abandoned by another policy": {ownership.CascadeAbandoned, granted, []string{"data"}, []string{"data"}},
		"abandoned by its own":        {ownership.CascadeAbandoned, granted, []string{"limited-access"}, []string{"data", "limited-access"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := &look{view: view, permit: c.permit, cascade: &cascade{progress: ownership.CascadeProgress{State: c.state}, pausedBy: c.pausedBy}}
			var braked []string
			for child, decision := range decisions {
				if l.braked(ownership.Step{Decision: decision}) {
					braked = append(braked, child)
				}
			}
			NewWithT(t).Expect(braked).To(ConsistOf(c.braked))
		})
	}
}
