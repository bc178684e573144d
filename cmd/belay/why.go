package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
)

// whyCommand holds the flags of belay why.
type whyCommand struct {
	cluster         *clusterFlags
	output          *format
	options         why.Options
	scope           why.Scope
	operator        string
	watch, exitCode bool
}

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Explain why a deletion is stuck, and how to finish it",
		Long: `Trace a stuck deletion to its root cause and print the safest fix. It changes
nothing, and works on any cluster, with or without Belay.

For an object that is not being deleted, say what would refuse its deletion, or
what left it behind. With no argument, group what has been terminating for too
long by root cause.`,
		Example: `  belay why ns/shop
  belay why ns/shop --watch
  belay why database/orders -n shop --operator deployment/operators/db-operator
  belay why -A`,
		Args: cobra.MaximumNArgs(2),
	}
	w := &whyCommand{cluster: addClusterFlags(cmd, true), output: addFormatFlag(cmd)}
	w.cluster.addAllNamespaces(cmd)
	flags := cmd.Flags()
	flags.StringVar(&w.operator, "operator", "", "The controller behind the finalizers, as deployment/NAMESPACE/NAME; or a statefulset, daemonset or serviceaccount")
	flags.BoolVar(&w.options.Probe, "probe", true, "Use dry runs to confirm that admission refuses a request")
	flags.DurationVar(&w.scope.OlderThan, "older-than", time.Minute, "With no argument: how long is too long")
	flags.BoolVar(&w.scope.Causes, "causes", true, "With no argument: group by root cause; false only lists the objects")
	flags.BoolVarP(&w.watch, "watch", "w", false, "Explain again whenever the answer changes, until the deletion has finished")
	flags.BoolVar(&w.exitCode, "exit-code", false, "Exit with 2 if something is terminating")
	cmd.ValidArgsFunction = w.cluster.completeObject
	cmd.RunE = safely(w.run)
	return cmd
}

func (w *whyCommand) run(cmd *cobra.Command, args []string) (err error) {
	w.options.ClusterFlags, w.options.Program = w.cluster.forSuggestions(cmd), strings.Fields(cmd.Root().DisplayName())
	if w.operator != "" {
		if w.options.Operator, err = why.ParseOperator(w.operator); err != nil {
			return err
		}
	}
	c, err := w.cluster.connect(cmd)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		return w.list(cmd, c)
	}
	t, err := w.cluster.resolve(c, args)
	if err != nil {
		return err
	}
	report, err := why.Explain(cmd.Context(), c, t.kind, t.namespace, t.name, w.options)
	if err != nil {
		return t.locate(err)
	}
	if w.watch {
		return why.Follow(cmd.Context(), c, report, w.options, watcher[*why.Report](cmd, w.output))
	}
	return cmp.Or(w.output.write(cmd, report), verdict(c, w.exitCode && !report.TerminatingSince.IsZero()))
}

func (w *whyCommand) list(cmd *cobra.Command, c *kube.Reader) (err error) {
	if w.scope.Namespace, err = w.cluster.scope(); err != nil {
		return err
	}
	list, err := why.ListStuck(cmd.Context(), c, w.scope, w.options)
	if err != nil {
		return err
	}
	if w.watch {
		return cmp.Or(why.FollowList(cmd.Context(), c, list, w.options, watcher[*why.List](cmd, w.output)), verdict(c, false))
	}
	return cmp.Or(w.output.write(cmd, list), verdict(c, w.exitCode && len(list.Items) > 0))
}

// watcher writes a stream of answers: JSON values one after another, YAML documents, or text under the time of day.
func watcher[T printable](cmd *cobra.Command, output *format) why.Watcher[T] {
	first := true
	return why.Watcher[T]{
		Show: func(answer T) error {
			switch {
			case first:
				first = false
			case output.chosen == "yaml":
				fmt.Fprintln(cmd.OutOrStdout(), "---")
			case output.chosen == "":
				fmt.Fprintf(cmd.OutOrStdout(), "\n--- %s\n", time.Now().UTC().Format("15:04:05 UTC"))
			}
			return output.write(cmd, answer)
		},
		Warn: func(err error) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", safetext.Line(err.Error())) },
	}
}
