package noharm

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/policy/v1alpha1"
)

// world is one of the two control planes, with every story on it.
type world struct {
	*plane.Plane
	hasBelay bool
	stages   []*stage
	// files are the shipped files that are applied, where there is a Belay.
	files []string
	// census is from before the first deletion, and present from the latest look.
	census, present census
}

const (
	// labelTimeout, on a story's namespaces, picks the policies with the short or the default timeout.
	labelTimeout = "example.com/timeout"
	shortTimeout = 15 * time.Second
)

func timeoutLabels(short bool) map[string]string {
	if short {
		return map[string]string{labelTimeout: "short"}
	}
	return map[string]string{labelTimeout: "default"}
}

// prepare installs what the stories need before their objects are made.
func (w *world) prepare(ctx context.Context) error {
	if err := w.installRelics(ctx); err != nil || !w.hasBelay {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, file := range w.files {
		group.Go(func() error { return w.applyShipped(ctx, file) })
	}
	for _, policy := range ownPolicies() {
		group.Go(func() error { return w.ApplyPolicy(ctx, policy) })
	}
	return group.Wait()
}

func ownPolicies() (all []client.Object) {
	claims := v1alpha1.Kind{Kind: "PersistentVolumeClaim"}
	for _, short := range []bool{false, true} {
		namespaces := &metav1.LabelSelector{MatchLabels: timeoutLabels(short)}
		named := func(name string) metav1.ObjectMeta {
			return metav1.ObjectMeta{Name: name + "-" + namespaces.MatchLabels[labelTimeout]}
		}
		var timeout *metav1.Duration
		if short {
			timeout = &metav1.Duration{Duration: shortTimeout}
		}
		ownership := func(name string, owner v1alpha1.Kind, children ...v1alpha1.Kind) *v1alpha1.OwnershipPolicy {
			policy := &v1alpha1.OwnershipPolicy{ObjectMeta: named(name), Spec: v1alpha1.OwnershipPolicySpec{
				Owner:    v1alpha1.Owner{Group: owner.Group, Kind: owner.Kind, NamespaceSelector: namespaces},
				Children: v1alpha1.Children{Kinds: children, NamespaceSelector: namespaces},
				Timeout:  timeout,
			}}
			all = append(all, policy)
			return policy
		}
		ownership("widgets", cluster.Widget.PolicyKind(), v1alpha1.Kind{Kind: "Secret"}, v1alpha1.Kind{Kind: "ConfigMap"}, v1alpha1.Kind{Kind: "ServiceAccount"})
		ownership("jobs", v1alpha1.Kind{Group: "batch", Kind: "Job"}, claims)
		ownership("statefulsets", v1alpha1.Kind{Group: "apps", Kind: "StatefulSet"}, claims).Spec.Owner.From = &v1alpha1.OwnerFrom{
			Name: &v1alpha1.Source{Field: "name", Pattern: `^data-(.+)-\d+$`},
		}
		if short {
			ownership("relics", cluster.Widget.PolicyKind(), relic.PolicyKind())
		}
		all = append(all, &v1alpha1.TeardownPolicy{ObjectMeta: named("rbac"), Spec: v1alpha1.TeardownPolicySpec{NamespaceSelector: namespaces, Timeout: timeout}})
		needed := &metav1.LabelSelector{MatchLabels: map[string]string{labelNeeded: "true"}}
		all = append(all, &v1alpha1.ProtectionPolicy{ObjectMeta: named("needed"), Spec: v1alpha1.ProtectionPolicySpec{
			Objects:  []v1alpha1.Protect{{Kind: v1alpha1.Kind{Kind: "Secret"}, Selector: needed, NamespaceSelector: namespaces, Name: &v1alpha1.DependentSource{Path: "metadata.name"}}},
			NeededBy: &v1alpha1.NeededBy{Kinds: []v1alpha1.DependentKind{{Kind: cluster.Database.PolicyKind(), Selector: needed}}},
			Timeout:  timeout,
		}})
	}
	return all
}

// populate makes every story's objects.
func (w *world) populate(ctx context.Context, stories []*story) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, story := range stories {
		s := newStage(w, story)
		w.stages = append(w.stages, s)
		group.Go(func() error {
			if err := s.build(ctx); err != nil {
				return fmt.Errorf("setting up %s: %w", story, err)
			}
			return nil
		})
	}
	return group.Wait()
}
