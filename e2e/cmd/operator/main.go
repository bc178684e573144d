// Command operator is operators.Backup as a program, for the cases that run an operator in a Pod.
// Its backups finish once the Secret "operator" in its namespace has the key "finished".
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/operators"
)

func main() {
	home := os.Getenv("NAMESPACE")
	backup := operators.Backup{Kind: cluster.Database}
	flag.StringVar(&backup.Kind.Kind, "kind", backup.Kind.Kind, "the kind in example.com that gets the finalizer")
	flag.StringVar(&backup.Namespace, "watch", home, "the namespace of those objects, or empty for all")
	flag.DurationVar(&backup.Takes, "takes", 0, "how long a backup takes")
	name := flag.String("name", "", "its field manager, in place of the name of the program's file")
	flag.Parse()
	if err := run(signals.SetupSignalHandler(), *name, home, backup); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, name, home string, backup operators.Backup) error {
	server, err := config.GetConfig()
	if err != nil {
		return err
	}
	c, err := client.New(server, client.Options{FieldOwner: name})
	if err != nil {
		return err
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := pass(ctx, c, home, backup); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}, 300*time.Millisecond)
	return nil
}

func pass(ctx context.Context, c client.Client, home string, backup operators.Backup) error {
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: home, Name: "operator"}, &secret); err != nil {
		return err
	}
	done := make(chan struct{})
	if _, finished := secret.Data["finished"]; finished {
		close(done)
	}
	backup.Done = done
	return backup.Pass(ctx, c)
}
