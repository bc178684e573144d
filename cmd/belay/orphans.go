package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/orphans"
)

func newOrphansCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "orphans",
		Short: "List children that no living owner answers for",
		Long: `List pending, orphaned, scheduled, unwanted, copied, contested and unreadable children.

--delete asks, then deletes those whose owners a live read finds absent, by the
controller's own decision. It never takes a kept, copied or contested child.`,
		Example: `  belay orphans -A
  belay orphans -n shop --older-than 24h --delete`,
		Args: cobra.NoArgs,
	}
	cluster, output := addClusterFlags(cmd, true), addFormatFlag(cmd)
	cluster.addAllNamespaces(cmd)
	olderThan := cmd.Flags().Duration("older-than", 0, "Leave out children younger than this")
	remove := cmd.Flags().Bool("delete", false, "Delete the deletable ones, after asking")
	yes := cmd.Flags().BoolP("yes", "y", false, "With --delete: don't ask")
	exitCode := cmd.Flags().Bool("exit-code", false, "Exit with 2 if any is listed")
	cmd.MarkFlagsMutuallyExclusive("delete", "exit-code")
	cmd.RunE = safely(func(cmd *cobra.Command, _ []string) error {
		if *yes && !*remove {
			return errors.New("--yes goes with --delete")
		}
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		namespace, err := cluster.scope()
		if err != nil {
			return err
		}
		list, err := orphans.Find(cmd.Context(), c, namespace, *olderThan)
		if err != nil {
			return err
		}
		if !*remove {
			return cmp.Or(output.write(cmd, list), verdict(c, *exitCode && len(list.Items) > 0))
		}
		if output.chosen == "" {
			return cmp.Or(deleteOrphans(cmd, list, *yes, display.NewPrinter(cmd.OutOrStdout())), verdict(c, false))
		}
		// Standard output is left to the report, which tells each child's outcome.
		return cmp.Or(deleteOrphans(cmd, list, *yes, display.NewPrinter(cmd.ErrOrStderr())), output.write(cmd, list), verdict(c, false))
	})
	return cmd
}

func deleteOrphans(cmd *cobra.Command, list *orphans.List, yes bool, p *display.Printer) error {
	list.Print(p)
	chosen, err := list.Deletable()
	if err = cmp.Or(err, p.Err()); err != nil || len(chosen) == 0 {
		return err
	}
	if !yes {
		if err := confirm(cmd, "Delete "+display.Count(len(chosen), "deletable child", "deletable children")+"?"); err != nil {
			return err
		}
	}
	return list.Delete(cmd.Context(), chosen, p)
}
