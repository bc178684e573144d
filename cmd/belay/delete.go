package main

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	deletion "belay.dev/belay/internal/cli/delete"
	"belay.dev/belay/internal/cli/display"
)

func newDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete (KIND/NAME... | KIND -l SELECTOR | -f FILE | -k FOLDER | --release NAME)",
		Short: "Delete objects in an order that finishes",
		Long: `Delete objects as kubectl would, but finalized objects first, then the
rest, with operators and their access last. It shows the plan and asks, can be
interrupted and run again, never removes a finalizer, and deletes nothing that
the plain delete would not. It works with or without Belay in the cluster.`,
		Example: `  belay delete ns/shop
  belay delete -k overlays/preview
  belay delete --release db -n shop`,
	}
	cluster, output, files := addClusterFlags(cmd, true), addFormatFlag(cmd), addFileFlags(cmd)
	cmd.Flags().Lookup("filename").Usage = "File or directory of manifests; - is standard input"
	selectors := addSelectionFlags(cmd, cluster, files)
	yes := cmd.Flags().BoolP("yes", "y", false, "Don't ask")
	dryRun := cmd.Flags().Bool("dry-run", false, "Only show the plan")
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "How long to wait before explaining what is left; 0 waits for ever")
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		c, selection, err := selectors.read(cmd, args)
		if err != nil {
			return err
		}
		d, err := deletion.Prepare(cmd.Context(), c, selection, fixOptions(cmd, cluster))
		if err != nil {
			return err
		}
		if *dryRun || d.Count() == 0 || d.Hopeless() != nil {
			return cmp.Or(output.write(cmd, d), d.Hopeless())
		}
		// With -o, standard output is left to the report, which tells each object's outcome.
		p := display.NewPrinter(cmd.OutOrStdout())
		if output.chosen != "" {
			p = display.NewPrinter(cmd.ErrOrStderr())
		}
		d.Print(p)
		if !*yes {
			if err := confirmDeletion(cmd, files, d.Count()); err != nil {
				return err
			}
		}
		err = d.Run(cmd.Context(), *timeout, p)
		if output.chosen != "" {
			return cmp.Or(err, output.write(cmd, d))
		}
		return cmp.Or(err, p.Err())
	})
	return cmd
}

// confirmDeletion asks on the terminal if standard input was taken up by the manifests.
func confirmDeletion(cmd *cobra.Command, files *fileFlags, count int) error {
	if slices.Contains(files.paths, "-") {
		terminal, err := os.Open("/dev/tty")
		if err != nil {
			return errors.New("standard input has the manifests and there is no terminal to ask on, so nothing was changed; --yes skips the question")
		}
		defer func() { _ = terminal.Close() }()
		cmd.SetIn(terminal)
	}
	return confirm(cmd, "Delete "+display.Count(count, "object", "objects")+"?")
}
