// Command belay makes deletion in Kubernetes finish. It runs the service and
// explains deletions; installed as kubectl-belay it is a kubectl plugin.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/version"
)

// exitError ends the program with a documented exit code. A nil cause prints nothing.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

func newRootCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:           "belay",
		Short:         "Make deletion in Kubernetes finish",
		Version:       version.Get().String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("belay {{.Version}}\n")
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl belay"}
	}
	root.AddCommand(
		newServeCommand(),
		newWhyCommand(),
		newScanCommand(),
		newTreeCommand(),
		newPlanCommand(),
		newDeleteCommand(),
		newOrphansCommand(),
		newRestoreCommand(),
		newPurgeCommand(),
		newCheckCommand(),
		newSnapshotCommand(),
		newUninstallCommand(),
		newVersionCommand(),
	)
	return root
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	err := newRootCommand(os.Args[0]).ExecuteContext(ctx)
	if err == nil {
		return
	}
	exit := exitError{code: 1, cause: err}
	errors.As(err, &exit)
	if exit.cause != nil {
		fmt.Fprintln(os.Stderr, "error:", exit.cause)
	}
	os.Exit(exit.code)
}
