package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/restore"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// diskFlags are what belay restore and belay purge share.
type diskFlags struct {
	cluster     *clusterFlags
	output      *format
	dryRun, yes bool
	timeout     time.Duration
}

func addDiskFlags(cmd *cobra.Command) *diskFlags {
	f := &diskFlags{cluster: addClusterFlags(cmd, true), output: addFormatFlag(cmd)}
	cmd.Flags().BoolVarP(&f.cluster.allNamespaces, "all-namespaces", "A", false, "Cover the claims of every namespace")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "Only list the disks, and show what would be done")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "Don't ask")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 2*time.Minute, "How long to wait for each disk")
	return f
}

// connect also reads which disks the arguments select.
func (f *diskFlags) connect(cmd *cobra.Command, args []string) (c *kube.Reader, s restore.Selection, err error) {
	switch {
	case f.output.chosen != "" && !f.dryRun:
		return nil, s, errors.New("--output goes with --dry-run")
	case f.timeout <= 0:
		return nil, s, errors.New("--timeout must be above zero")
	}
	if c, err = f.cluster.connect(cmd); err != nil {
		return nil, s, err
	}
	if len(args) == 0 {
		s.Namespace, err = f.cluster.scope()
		return c, s, err
	}
	t, err := f.cluster.resolve(c, args)
	switch {
	case err != nil:
	case t.kind.GroupKind == object.KindClaim:
		s = restore.Selection{Namespace: t.namespace, Claim: t.name}
	case t.kind.GroupKind == object.KindVolume:
		s = restore.Selection{Volume: t.name}
	default:
		err = fmt.Errorf("only disks are kept, so name a claim as pvc/NAME or a volume as pv/NAME, not a %s", t.kind.Kind)
	}
	return c, s, err
}

// show prints what will be done and asks for consent, unless nothing is due. It says whether to go on.
func (f *diskFlags) show(cmd *cobra.Command, report printable, due int, question string) (bool, error) {
	if err := f.output.write(cmd, report); err != nil || f.dryRun {
		return false, err
	}
	if f.yes || due == 0 {
		return true, nil
	}
	err := confirm(cmd, question)
	return err == nil, err
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [pvc/NAME | pv/NAME]",
		Short: "Bring deleted claims back, with their data",
		Long: `Make deleted PersistentVolumeClaims again, on the disks that a RecoveryPolicy has
kept, and their namespace if it has gone. It shows what it will do and asks, acts
with your rights, works with the service down, and can be interrupted and run again.

If a new claim has taken the name, --name restores under another, and --swap takes
the new claim's place once no Pod uses it. The new claim's disk is then kept too.`,
		Example: `  belay restore -A --dry-run
  belay restore -n shop
  belay restore -n shop pvc/data --swap`,
		Args: cobra.MaximumNArgs(2),
	}
	flags := addDiskFlags(cmd)
	var opts restore.Options
	cmd.Flags().StringVar(&opts.Name, "name", "", "Restore the named claim or volume under this name")
	cmd.Flags().BoolVar(&opts.Swap, "swap", false, "Delete a claim that has taken the name, and keep its disk")
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		if opts.Name != "" && len(args) == 0 {
			return errors.New("--name goes with one pvc/NAME or pv/NAME")
		}
		if problems := validation.IsDNS1123Subdomain(opts.Name); opts.Name != "" && len(problems) > 0 {
			return fmt.Errorf("--name %q: %s", opts.Name, strings.Join(problems, "; "))
		}
		c, selection, err := flags.connect(cmd, args)
		if err != nil {
			return err
		}
		opts.Selection = selection
		plan, err := restore.NewPlan(cmd.Context(), c, opts)
		if err != nil {
			return err
		}
		due := plan.Count(restore.Create, restore.Swap)
		if goOn, err := flags.show(cmd, plan, due, "Restore "+display.Count(due, "claim", "claims")+"?"); !goOn {
			return err
		}
		return plan.Run(cmd.Context(), flags.timeout, display.NewPrinter(cmd.OutOrStdout()))
	})
	return cmd
}
