package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

// The crowd is a large cluster. Half its objects are Secrets, and half custom resources.
// One object in ten has the finalizer of one of its operators.
const (
	crowdCRDs      = 200
	crowdObjects   = 50 * thousand
	crowdOperators = 10
	// operatorsHome is the namespace that the operators run in.
	operatorsHome = "operators"
)

// createCrowd needs a plane with crowdCRDs.
func (b *bench) createCrowd(ctx context.Context) (err error) {
	if b.homes, err = b.createNamespaces(ctx, "home", b.size(homes)); err != nil {
		return err
	}
	if _, err := b.CreateNamespace(ctx, operatorsHome, nil); err != nil {
		return err
	}
	for i := range b.size(crowdOperators) {
		if err := b.createOperator(ctx, i); err != nil {
			return err
		}
	}
	return b.addToCrowd(ctx, 0, b.size(crowdObjects))
}

func operatorName(i int) string { return fmt.Sprintf("extra%dthing-operator", i) }

// createOperator makes a workload that has the rights to finalize one kind.
func (b *bench) createOperator(ctx context.Context, i int) error {
	kind, workload := extraKind(i), deployment(operatorsHome, operatorName(i))
	workload.Spec.Replicas, workload.Spec.Template.Spec.ServiceAccountName = new(int32(1)), workload.Name
	account := client.ObjectKeyFromObject(workload)
	if _, err := b.AsServiceAccount(ctx, account); err != nil {
		return err
	}
	if _, _, err := b.Bind(ctx, account, "", workload.Name, cluster.Rule(kind.Group, kind.Resource(), "get", "list", "watch", "update")); err != nil {
		return err
	}
	return b.Client.Create(ctx, workload)
}

// deployment has no replicas.
func deployment(namespace, name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: cluster.ScheduledPod()},
	}}
}

// addToCrowd makes the objects that are numbered from first up to end. Each namespace gets its share of every sort.
func (b *bench) addToCrowd(ctx context.Context, first, end int) error {
	return inParallel(ctx, end-first, func(ctx context.Context, job int) error {
		i := first + job
		home, name, turn := b.homes[i%len(b.homes)], fmt.Sprint("object-", i), i/len(b.homes)
		switch {
		case turn%10 == 0:
			operator := turn / 10 % b.size(crowdOperators)
			kind := extraKind(operator)
			finalized := kind.New(home, name)
			finalized.SetFinalizers([]string{kind.Group + "/cleanup"})
			return b.Client.Create(ctx, finalized, client.FieldOwner(operatorName(operator)))
		case turn%2 == 0:
			return b.Client.Create(ctx, extraKind((turn+i%len(b.homes))%b.size(crowdCRDs)).New(home, name))
		}
		return b.Client.Create(ctx, secret(home, name))
	})
}
