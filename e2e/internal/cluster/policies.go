package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"belay.dev/belay/policy/v1alpha1"
)

// IsPolicy reports whether obj is one of Belay's policies, as its Go type.
func IsPolicy(obj client.Object) bool {
	_, loose := obj.(runtime.Unstructured)
	gvk, err := apiutil.GVKForObject(obj, Scheme)
	return !loose && err == nil && gvk.Group == v1alpha1.GroupVersion.Group && strings.HasSuffix(gvk.Kind, "Policy")
}

// ApplyPolicy grants Belay the rights for a policy of any kind, creates it and waits until it is Ready.
func (c *Cluster) ApplyPolicy(ctx context.Context, policy client.Object) error {
	if err := c.GrantFor(ctx, policy); err != nil {
		return err
	}
	if err := c.Client.Create(ctx, policy); err != nil {
		return err
	}
	return c.AwaitReady(ctx, policy)
}

// GrantFor grants Belay the rights for a policy. Earlier grants for it stay, since Belay needs them to remove stamps.
func (c *Cluster) GrantFor(ctx context.Context, policy client.Object) error {
	rules, err := c.RightsFor(policy)
	if err != nil || len(rules) == 0 {
		return err
	}
	_, err = c.Grant(ctx, GrantName(policy), rules...)
	return err
}

// RemovePolicy deletes a policy, waits until it has gone and takes back its grant.
func (c *Cluster) RemovePolicy(ctx context.Context, policy client.Object) error {
	if err := client.IgnoreNotFound(c.Client.Delete(ctx, policy)); err != nil {
		return err
	}
	if err := c.AwaitGone(ctx, policy); err != nil {
		return err
	}
	return client.IgnoreNotFound(c.Client.Delete(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: GrantName(policy)}}))
}

// GrantName is the name of the ClusterRole that GrantFor makes for a policy.
func GrantName(policy client.Object) string {
	gvk, _ := apiutil.GVKForObject(policy, Scheme)
	kind := strings.ToLower(strings.TrimSuffix(gvk.Kind, "Policy"))
	return strings.Join([]string{"belay-e2e", kind, policy.GetName()}, ":")
}

// Condition reads a policy again and returns its condition of that type. It is
// an error if there is none for the current generation.
func (c *Cluster) Condition(ctx context.Context, policy client.Object, conditionType string) (metav1.Condition, error) {
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(policy), policy); err != nil {
		return metav1.Condition{}, err
	}
	// Every kind of policy has these two fields.
	var common struct {
		Status struct {
			ObservedGeneration int64
			Conditions         []metav1.Condition
		}
	}
	encoded, err := json.Marshal(policy)
	if err := errors.Join(err, json.Unmarshal(encoded, &common)); err != nil {
		return metav1.Condition{}, err
	}
	condition := meta.FindStatusCondition(common.Status.Conditions, conditionType)
	if condition == nil || common.Status.ObservedGeneration != policy.GetGeneration() {
		return metav1.Condition{}, fmt.Errorf("policy %s has no %s condition for generation %d", policy.GetName(), conditionType, policy.GetGeneration())
	}
	return *condition, nil
}

// AwaitReady waits until a policy's current generation is Ready.
func (c *Cluster) AwaitReady(ctx context.Context, policy client.Object) error {
	return Await(ctx, func(ctx context.Context) error { return c.CheckReady(ctx, policy) })
}

// CheckReady fails unless a policy is Ready now.
func (c *Cluster) CheckReady(ctx context.Context, policy client.Object) error {
	ready, err := c.Condition(ctx, policy, v1alpha1.ConditionReady)
	if err == nil && ready.Status != metav1.ConditionTrue {
		return fmt.Errorf("policy %s is not Ready: %s: %s", policy.GetName(), ready.Reason, ready.Message)
	}
	return err
}
