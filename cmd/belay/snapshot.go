package main

import (
	"bufio"
	"cmp"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/snapshot"
)

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Write the cluster to a file for --from, without its credentials",
		Long: `Write the cluster's objects to standard output. With --from, why, scan, plan and
tree answer from that file, and need no cluster. It keeps only what those answers
read: metadata, references between objects, the complaints of what is terminating, and
the fields that the cluster's policies read. It never has a Secret's data.

It covers the whole cluster or, with -n, one namespace and the cluster-scoped objects.`,
		Example: `  belay snapshot > cluster.yaml
  belay why ns/shop --from cluster.yaml`,
		Args: cobra.NoArgs,
	}
	cluster, output := addClusterFlags(cmd, true), addFormatFlag(cmd)
	cluster.addAllNamespaces(cmd)
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	cmd.RunE = safely(func(cmd *cobra.Command, _ []string) error {
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		s, err := snapshot.Take(cmd.Context(), c, *cluster.Namespace)
		if err != nil {
			return err
		}
		out, write := bufio.NewWriter(cmd.OutOrStdout()), s.YAML
		if output.chosen == "json" {
			write = s.JSON
		}
		if err := cmp.Or(write(out), out.Flush()); err != nil {
			return err
		}
		notes := display.NewPrinter(cmd.ErrOrStderr())
		notes.Linef("Wrote %s.", display.Count(s.Objects(), "object", "objects"))
		notes.BlindSpots(c.BlindSpots())
		return verdict(c, false)
	})
	return cmd
}
