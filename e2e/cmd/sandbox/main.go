// Command sandbox runs a throwaway control plane with Belay on it until it is interrupted.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"belay.dev/belay/e2e/internal/sandbox"
)

const instructions = `
The sandbox is running. In another terminal:

  export KUBECONFIG="%s"
  export PATH="%s:$PATH"
  kubectl get ownershippolicies,teardownpolicies

PATH then has kubectl and belay. There is no policy yet, and no node, so Pods stay Pending.
Belay may patch and delete Secrets and ConfigMaps. To grant more, create a ClusterRole with
the label belay.dev/aggregate-to-belay=true.

Belay's log: %s
Press Ctrl-C to stop the sandbox and remove all of it.
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fmt.Println("Starting a Kubernetes control plane and Belay on 127.0.0.1 ...")
	s, err := sandbox.Start(ctx)
	if err != nil {
		return err
	}
	fmt.Printf(instructions, s.Plane.Kubeconfig, s.Bin, s.Belay.Replicas[0].Log)
	<-ctx.Done()
	if err := s.Close(); err != nil {
		return err
	}
	fmt.Println("\nThe sandbox has stopped.")
	return nil
}
