package main

import (
	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/uninstall"
)

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Belay's policies, webhooks, stamps and finalizers",
		Long: `Delete Belay's policies, webhook configurations and ValidatingAdmissionPolicies,
and remove its stamps and finalizers from every object. It deletes no child,
works whether or not the service runs, and can be interrupted and run again. The
CRDs and the workload stay, for Helm or kubectl to remove.`,
		Args: cobra.NoArgs,
	}
	cluster := addClusterFlags(cmd, false)
	yes := cmd.Flags().BoolP("yes", "y", false, "Don't ask")
	dryRun := cmd.Flags().Bool("dry-run", false, "Only show what would be done")
	cmd.RunE = safely(func(cmd *cobra.Command, _ []string) error {
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		survey, err := uninstall.Look(cmd.Context(), c)
		if err != nil {
			return err
		}
		p := display.NewPrinter(cmd.OutOrStdout())
		if survey.Print(p, c.Config.Host); survey.Empty() || *dryRun || p.Err() != nil {
			return p.Err()
		}
		if !*yes {
			if err := confirm(cmd, "Uninstall Belay?"); err != nil {
				return err
			}
		}
		return uninstall.Run(cmd.Context(), c, survey, p, display.Progress(cmd.ErrOrStderr(), "%d of %d"))
	})
	return cmd
}
