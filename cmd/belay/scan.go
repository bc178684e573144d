package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/scan"
	"belay.dev/belay/internal/diagnose"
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
  belay scan -A --fail-on WillHang,WouldStrand --ignore known.yaml
  belay scan -A --suggest > policies.yaml`,
		Args: cobra.NoArgs,
	}
	cluster, output := addClusterFlags(cmd, true), addFormatFlag(cmd)
	cluster.addAllNamespaces(cmd)
	cluster.addFrom(cmd)
	var failing scan.Sections
	cmd.Flags().Var(&failing, "fail-on", "Exit with 2 if there is a finding in these sections: WillHang, WouldStrand, LeftBehind")
	_ = cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions([]string{"WillHang", "WouldStrand", "LeftBehind"}, cobra.ShellCompDirectiveNoFileComp))
	ignore := cmd.Flags().String("ignore", "", "A file that lists the findings to leave out, by cause and object")
	exitCode := cmd.Flags().Bool("exit-code", false, "Exit with 2 if there is a finding")
	suggest := cmd.Flags().Bool("suggest", false, "Say what would prevent the findings: the guardrails, and policies in Audit mode for the rest")
	cmd.RunE = safely(func(cmd *cobra.Command, _ []string) error {
		exceptions, err := readExceptions(cmd, *ignore)
		if err != nil {
			return err
		}
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		namespace, err := cluster.scope()
		if err != nil {
			return err
		}
		report, err := scan.Run(cmd.Context(), c, scan.Request{Namespace: namespace, Ignore: exceptions, Options: fixOptions(cmd, cluster)})
		if err != nil {
			return err
		}
		if *suggest {
			err = printSuggestion(cmd, report, output)
		} else {
			err = output.write(cmd, report)
		}
		found := *exitCode && len(report.Findings) > 0
		if len(failing) > 0 {
			found = report.Has(failing)
		}
		return cmp.Or(err, verdict(c, found))
	})
	return cmd
}

func readExceptions(cmd *cobra.Command, path string) (scan.Exceptions, error) {
	if path == "" {
		return nil, nil
	}
	exceptions, problems, err := scan.ReadExceptions(path, cmd.InOrStdin())
	return exceptions, cmp.Or(err, failOn(cmd, problems))
}

// fixOptions make a suggested command reach the same cluster as this one. They allow dry runs.
func fixOptions(cmd *cobra.Command, cluster *clusterFlags) diagnose.Options {
	return diagnose.Options{Probe: true, ClusterFlags: cluster.forSuggestions(cmd), Program: strings.Fields(cmd.Root().DisplayName())}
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
