// Command operator is operators.Backup as a program, for the cases that run an operator in a Pod.
// Its backups finish once the Secret "operator" in its namespace has the key "finished".
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"belay.dev/belay/e2e/internal/operators"
)

func main() {
	if err := run(signals.SetupSignalHandler(), os.Getenv("NAMESPACE")); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, namespace string) error {
	server, err := config.GetConfig()
	if err != nil {
		return err
	}
	c, err := client.New(server, client.Options{})
	if err != nil {
		return err
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := pass(ctx, c, namespace); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}, 300*time.Millisecond)
	return nil
}

func pass(ctx context.Context, c client.Client, namespace string) error {
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "operator"}, &secret); err != nil {
		return err
	}
	done := make(chan struct{})
	if _, finished := secret.Data["finished"]; finished {
		close(done)
	}
	return operators.Backup{Namespace: namespace, Done: done}.Pass(ctx, c)
}
