package main

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/why"
)

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Explain why a deletion is stuck, and how to finish it",
		Long: `Trace a stuck deletion to its root cause and print the safest fix. It changes
nothing, and works on any cluster, with or without Belay.

With no argument, list what has been terminating for too long.`,
		Example: `  belay why ns/shop
  belay why database/orders -n shop --operator deployment/operators/db-operator
  belay why -A`,
		Args: cobra.MaximumNArgs(2),
	}
	cluster, output := addClusterFlags(cmd, true), addFormatFlag(cmd)
	cluster.addAllNamespaces(cmd)
	operator := cmd.Flags().String("operator", "", "The controller behind the finalizers, as deployment/NAMESPACE/NAME; or a statefulset, daemonset or serviceaccount")
	probe := cmd.Flags().Bool("probe", true, "Use dry runs to confirm that a webhook blocks")
	olderThan := cmd.Flags().Duration("older-than", time.Minute, "With no argument: how long is too long")
	exitCode := cmd.Flags().Bool("exit-code", false, "Exit with 2 if something is terminating")
	cmd.ValidArgsFunction = cluster.completeObject
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) (err error) {
		options := why.Options{Probe: *probe, ClusterFlags: cluster.forSuggestions(cmd), Program: strings.Fields(cmd.Root().DisplayName())}
		if *operator != "" {
			if options.Operator, err = why.ParseOperator(*operator); err != nil {
				return err
			}
		}
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			namespace, err := cluster.scope()
			if err != nil {
				return err
			}
			list, err := why.ListStuck(cmd.Context(), c, namespace, *olderThan)
			if err != nil {
				return err
			}
			return cmp.Or(output.write(cmd, list), verdict(c, *exitCode && len(list.Items) > 0))
		}
		t, err := cluster.resolve(c, args)
		if err != nil {
			return err
		}
		report, err := why.Explain(cmd.Context(), c, t.kind, t.namespace, t.name, options)
		if err != nil {
			return t.locate(err)
		}
		return cmp.Or(output.write(cmd, report), verdict(c, *exitCode && !report.TerminatingSince.IsZero()))
	})
	return cmd
}
