package main

import (
	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/restore"
)

func newPurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge [pvc/NAME | pv/NAME]",
		Short: "Destroy kept disks now",
		Long: `Destroy disks that a RecoveryPolicy keeps, without waiting for their time to end.
It shows them and asks, and waits until their provisioner has removed them. It
spares what is protected, or annotated belay.dev/keep. This can't be undone.`,
		Example: `  belay purge -n shop pvc/data
  belay purge -A`,
		Args: cobra.MaximumNArgs(2),
	}
	flags := addDiskFlags(cmd)
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		c, selection, err := flags.connect(cmd, args)
		if err != nil {
			return err
		}
		purge, err := restore.NewPurge(cmd.Context(), c, selection)
		if err != nil {
			return err
		}
		due := len(purge.Due())
		if goOn, err := flags.show(cmd, purge, due, "Destroy "+display.Count(due, "disk", "disks")+" for good?"); !goOn {
			return err
		}
		return purge.Run(cmd.Context(), flags.timeout, display.NewPrinter(cmd.OutOrStdout()))
	})
	return cmd
}
