package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	deletion "belay.dev/belay/internal/cli/delete"
	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policyfile"
)

func newDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete (KIND/NAME | -f FILE)",
		Short: "Delete objects in an order that finishes",
		Long: `Delete a Namespace, or the objects in files: finalized objects first, then the
rest, with operators and their access last. It shows the plan and asks, can be
interrupted and run again, never removes a finalizer, and deletes nothing that
the plain delete would not. It works with or without Belay in the cluster.`,
		Example: `  belay delete ns/shop
  helm get manifest db -n shop | belay delete -n shop -f -`,
		Args: cobra.MaximumNArgs(2),
	}
	cluster, output, files := addClusterFlags(cmd, true), addFormatFlag(cmd), addFileFlags(cmd)
	cmd.Flags().Lookup("filename").Usage = "File or directory of manifests; - is standard input"
	yes := cmd.Flags().BoolP("yes", "y", false, "Don't ask")
	dryRun := cmd.Flags().Bool("dry-run", false, "Only show the plan")
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "How long to wait before explaining what is left; 0 waits for ever")
	cmd.RunE = safely(func(cmd *cobra.Command, args []string) error {
		if (len(args) == 0) == (len(files.paths) == 0) {
			return errors.New("name one object as KIND/NAME, or files with -f")
		}
		c, selection, err := selectForDeletion(cmd, cluster, files, args)
		if err != nil {
			return err
		}
		d, err := deletion.Prepare(cmd.Context(), c, selection, fixOptions(cmd, cluster))
		if err != nil {
			return err
		}
		if *dryRun || d.Count() == 0 {
			return output.write(cmd, d)
		}
		// With -o, standard output is left to the report, which tells each object's outcome.
		p := display.NewPrinter(cmd.OutOrStdout())
		if output.chosen != "" {
			p = display.NewPrinter(cmd.ErrOrStderr())
		}
		if d.Print(p); !*yes {
			if err := confirmDeletion(cmd, files, d.Count()); err != nil {
				return err
			}
		}
		if err = d.Run(cmd.Context(), *timeout, p); output.chosen != "" {
			return cmp.Or(err, output.write(cmd, d))
		}
		return cmp.Or(err, p.Err())
	})
	return cmd
}

func selectForDeletion(cmd *cobra.Command, cluster *clusterFlags, files *fileFlags, args []string) (c *kube.Reader, s deletion.Selection, err error) {
	manifests, problems, err := policyfile.Manifests(files.paths, files.recursive, cmd.InOrStdin())
	if err = cmp.Or(err, failOn(cmd, problems)); err != nil {
		return nil, s, err
	}
	if len(args)+len(manifests) == 0 {
		return nil, s, fmt.Errorf("no object in %s", strings.Join(files.paths, ", "))
	}
	if c, err = cluster.connect(cmd); err != nil {
		return nil, s, err
	}
	if len(args) > 0 {
		t, err := cluster.resolve(c, args)
		if err == nil {
			s, err = deletion.SelectOne(cmd.Context(), c, t.kind, t.namespace, t.name)
		}
		return c, s, err
	}
	namespace, err := cluster.scope()
	if err == nil {
		s, err = deletion.Select(cmd.Context(), c, manifests, namespace, cmd.Flags().Changed("namespace"))
	}
	return c, s, err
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
