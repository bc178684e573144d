package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/tree"
)

func newTreeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tree KIND/NAME",
		Short: "Show an object's owners and children",
		Long:  "Show an object's owners and children across namespaces, by Belay's claims and by\nnative ownerReferences.",
		Example: `  belay tree configmap/source -n shop
  belay tree tenant/acme -o dot | dot -Tsvg > acme.svg`,
		Args: cobra.RangeArgs(1, 2),
	}
	cluster, output := addClusterFlags(cmd, true), addFormatFlag(cmd, "dot", "mermaid")
	cluster.addFrom(cmd)
	cmd.ValidArgsFunction = cluster.completeObject
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		o, err := cluster.get(cmd.Context(), c, args)
		if err != nil {
			return err
		}
		t, err := tree.Build(cmd.Context(), c, o)
		if err = cmp.Or(err, cmd.Context().Err()); err != nil {
			return err
		}
		draw := map[string]func(*display.Printer){"dot": t.Dot, "mermaid": t.Mermaid}[output.chosen]
		if draw == nil {
			return cmp.Or(output.write(cmd, t), verdict(c, false))
		}
		p := display.NewPrinter(cmd.OutOrStdout())
		draw(p)
		display.NewPrinter(cmd.ErrOrStderr()).BlindSpots(t.BlindSpots)
		return cmp.Or(p.Err(), verdict(c, false))
	})
	return cmd
}
