package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/internal/kube"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan (KIND/NAME | -f POLICY)",
		Short: "Show what a deletion, or a policy, would do",
		Long: `Show what deleting an object would delete, trim, keep and hold, in order;
whether it will hang or be refused; and what it would strand elsewhere.
With -f alone, show what the policies in a file would bind, prune and protect.
With both, show the deletion as it would go under those policies. It changes nothing.`,
		Example: `  belay plan configmap/source -n shop
  belay plan ns/shop --exit-code
  belay plan -f policy.yaml`,
		Args: cobra.MaximumNArgs(2),
	}
	cluster, output, files := addClusterFlags(cmd, true), addFormatFlag(cmd), addFileFlags(cmd)
	cascades := []string{"background", "foreground", "orphan"}
	cascade := cmd.Flags().String("cascade", cascades[0], "As for kubectl delete: background, foreground or orphan")
	_ = cmd.RegisterFlagCompletionFunc("cascade", cobra.FixedCompletions(cascades, cobra.ShellCompDirectiveNoFileComp))
	probe := cmd.Flags().Bool("probe", true, "Use a dry run to find out whether the delete would be refused")
	exitCode := cmd.Flags().Bool("exit-code", false, "Exit with 2 if the deletion will hang or be refused")
	cmd.ValidArgsFunction = cluster.completeObject
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		var proposal *plan.Proposal
		switch {
		case !slices.Contains(cascades, *cascade):
			return fmt.Errorf("--cascade=%s: use background, foreground or orphan", *cascade)
		case len(files.paths) > 0:
			contents, err := files.read(cmd)
			if err != nil {
				return err
			}
			proposal = &plan.Proposal{Ownership: contents.Ownership, Teardown: contents.Teardown, Protection: contents.Protection}
		case len(args) == 0:
			return errors.New("name an object as KIND/NAME, or a policy with -f FILE")
		}
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		options := fixOptions(cmd, cluster)
		options.Probe = *probe
		var forecast *plan.Plan
		if len(args) == 0 {
			forecast, err = plan.Policies(cmd.Context(), c, proposal)
		} else if o, getErr := cluster.get(cmd.Context(), c, args); getErr != nil {
			return getErr
		} else {
			forecast, err = plan.Deletion(cmd.Context(), c, plan.Request{
				Targets: []*kube.Object{o}, Orphan: *cascade == "orphan", Proposal: proposal, Options: options,
			})
		}
		if err != nil {
			return err
		}
		return cmp.Or(output.write(cmd, forecast), verdict(c, *exitCode && forecast.Blocked()))
	})
	return cmd
}
