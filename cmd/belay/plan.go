package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/internal/kube"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan (KIND/NAME | --release NAME | -f POLICY)",
		Short: "Show what a deletion, or a policy, would do",
		Long: `Show what deleting an object would delete, trim, keep and hold, in order;
whether it will hang or be refused; and what it would strand elsewhere.
With -f alone, show what the policies in a file would bind, prune and protect.
With both, show the deletion as it would go under those policies. It changes nothing.`,
		Example: `  belay plan configmap/source -n shop
  belay plan ns/shop --exit-code
  belay plan --release db -n shop
  belay plan -f policy.yaml`,
		Args: cobra.MaximumNArgs(2),
	}
	cluster, output, files := addClusterFlags(cmd, true), addFormatFlag(cmd), addFileFlags(cmd)
	cascades := slices.Sorted(maps.Keys(propagations))
	cascade := cmd.Flags().String("cascade", cascades[0], "As for kubectl delete: background, foreground or orphan")
	_ = cmd.RegisterFlagCompletionFunc("cascade", cobra.FixedCompletions(cascades, cobra.ShellCompDirectiveNoFileComp))
	probe := cmd.Flags().Bool("probe", true, "Use a dry run to find out whether the delete would be refused")
	exitCode := cmd.Flags().Bool("exit-code", false, "Exit with 2 if the deletion will hang, be refused or strand objects, or a policy can't work")
	release := cmd.Flags().String("release", "", "Forecast the uninstall of this Helm release")
	cluster.addFrom(cmd)
	cmd.ValidArgsFunction = cluster.completeObject
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		var proposal *plan.Proposal
		switch {
		case !slices.Contains(cascades, *cascade):
			return fmt.Errorf("--cascade=%s: use background, foreground or orphan", *cascade)
		case *release != "" && len(args) > 0:
			return errors.New("name either an object or a Helm release")
		case len(files.paths) > 0:
			contents, err := files.read(cmd)
			if err != nil {
				return err
			}
			proposal = &plan.Proposal{Ownership: contents.Ownership, Teardown: contents.Teardown, Protection: contents.Protection, Recovery: contents.Recovery}
		case len(args) == 0 && *release == "":
			return errors.New("name an object as KIND/NAME, a Helm release with --release, or a policy with -f FILE")
		}
		c, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		options := fixOptions(cmd, cluster)
		options.Probe = *probe
		if len(args) == 0 && *release == "" {
			effect, err := plan.Policies(cmd.Context(), c, proposal)
			if err != nil {
				return err
			}
			return cmp.Or(output.write(cmd, effect), verdict(c, *exitCode && effect.Fails()))
		}
		request := plan.Request{Propagation: propagations[*cascade], Proposal: proposal, Options: options}
		if request.Targets, request.Release, err = selectForPlan(cmd.Context(), cluster, c, args, *release); err != nil {
			return err
		}
		forecast, err := plan.Deletion(cmd.Context(), c, request)
		if err != nil {
			return err
		}
		return cmp.Or(output.write(cmd, &forecast.Plan), verdict(c, *exitCode && forecast.Fails()))
	})
	return cmd
}

var propagations = map[string]metav1.DeletionPropagation{
	"background": metav1.DeletePropagationBackground,
	"foreground": metav1.DeletePropagationForeground,
	"orphan":     metav1.DeletePropagationOrphan,
}

// selectForPlan reads the object that the arguments name, or else the objects of a Helm release.
func selectForPlan(ctx context.Context, cluster *clusterFlags, c *kube.Reader, args []string, name string) ([]*kube.Object, *plan.Release, error) {
	if len(args) > 0 {
		o, err := cluster.get(ctx, c, args)
		return []*kube.Object{o}, nil, err
	}
	namespace, err := cluster.scope()
	if err != nil {
		return nil, nil, err
	}
	release, err := plan.ReadRelease(ctx, c, namespace, name)
	if release == nil {
		return nil, nil, cmp.Or(err, fmt.Errorf("no Helm release %q is installed in namespace %q", name, namespace))
	}
	objects, err := release.Objects(ctx, c)
	return objects, release, err
}
