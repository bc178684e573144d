package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/scan"
	"belay.dev/belay/internal/cli/why"
)

func newScanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Find deletions that will hang, and objects that were left behind",
		Long: `Find finalizers that have no controller, operators whose removal would strand
their objects, dead webhooks and APIs, and what earlier deletions left behind.
Each finding has its evidence and a fix. It only reads, and works on any cluster,
with or without Belay.`,
		Example: `  belay scan -A
  belay scan -n shop --exit-code
  belay scan -A --suggest > policies.yaml`,
		Args: cobra.NoArgs,
	}
	cluster, output := addClusterFlags(cmd, true), addFormatFlag(cmd)
	cluster.addAllNamespaces(cmd)
	exitCode := cmd.Flags().Bool("exit-code", false, "Exit with 2 if there is a finding")
	suggest := cmd.Flags().Bool("suggest", false, "Print the policies that would prevent the findings, in Audit mode and with their roles")
	cmd.RunE = safely(func(cmd *cobra.Command, _ []string) error {
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		namespace, err := cluster.scope()
		if err != nil {
			return err
		}
		report, err := scan.Run(cmd.Context(), c, namespace, fixOptions(cmd, cluster))
		if err != nil {
			return err
		}
		if *suggest {
			err = printSuggestion(cmd, report, output)
		} else {
			err = output.write(cmd, report)
		}
		return cmp.Or(err, verdict(c, *exitCode && len(report.Findings) > 0))
	})
	return cmd
}

// fixOptions make a suggested command reach the same cluster as this one. They allow dry runs.
func fixOptions(cmd *cobra.Command, cluster *clusterFlags) why.Options {
	return why.Options{Probe: true, ClusterFlags: cluster.forSuggestions(cmd), Program: strings.Fields(cmd.Root().DisplayName())}
}

// printSuggestion leaves standard output to the manifests.
func printSuggestion(cmd *cobra.Command, report *scan.Report, output *format) error {
	suggestion, err := report.Suggest()
	if err != nil {
		return err
	}
	notes := display.NewPrinter(cmd.ErrOrStderr())
	for _, note := range suggestion.Notes {
		notes.Linef("note: %s", note)
	}
	notes.BlindSpots(report.BlindSpots)
	if output.chosen == "json" {
		return suggestion.JSON(cmd.OutOrStdout())
	}
	return suggestion.YAML(cmd.OutOrStdout())
}
