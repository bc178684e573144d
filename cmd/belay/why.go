package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
)

// whyCommand holds the flags of belay why.
type whyCommand struct {
	cluster         *clusterFlags
	output          *format
	options         diagnose.Options
	scope           why.Scope
	operator        string
	watch, exitCode bool
	fixing          fixFlags
}

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Explain why a deletion is stuck, and how to finish it",
		Long: `Trace a stuck deletion to its root cause and print the safest fix. It works on
any cluster, with or without Belay, and changes nothing unless given --fix.

For an object that is not being deleted, say what would refuse its deletion, or
what left it behind. With no argument, group what has been terminating for too
long by root cause.`,
		Example: `  belay why ns/shop
  belay why ns/shop --watch
  belay why ns/shop --fix
  belay why database/orders -n shop --operator deployment/operators/db-operator
  belay why -A`,
		Args: cobra.MaximumNArgs(2),
	}
	w := &whyCommand{cluster: addClusterFlags(cmd, true), output: addFormatFlag(cmd)}
	w.cluster.addAllNamespaces(cmd)
	w.cluster.addFrom(cmd)
	flags := cmd.Flags()
	flags.StringVar(&w.operator, "operator", "", "The controller behind the finalizers, as deployment/NAMESPACE/NAME; or a statefulset, daemonset or serviceaccount")
	flags.BoolVar(&w.options.Probe, "probe", true, "Use dry runs to confirm that admission refuses a request")
	flags.DurationVar(&w.scope.OlderThan, "older-than", time.Minute, "With no argument: how long is too long")
	flags.BoolVar(&w.scope.Causes, "causes", true, "With no argument: group by root cause; false only lists the objects")
	flags.BoolVarP(&w.watch, "watch", "w", false, "Explain again whenever the answer changes, until the deletion has finished")
	flags.BoolVar(&w.exitCode, "exit-code", false, "Exit with 2 if something is terminating")
	w.fixing.add(cmd)
	cmd.MarkFlagsMutuallyExclusive("from", "watch")
	cmd.ValidArgsFunction = w.cluster.completeObject
	cmd.RunE = safely(w.run)
	return cmd
}

func (w *whyCommand) run(cmd *cobra.Command, args []string) (err error) {
	w.options.ClusterFlags, w.options.Program = w.cluster.forSuggestions(cmd), strings.Fields(cmd.Root().DisplayName())
	if err := w.fixing.validate(cmd); err != nil {
		return err
	}
	if w.operator != "" {
		if w.options.Operator, err = diagnose.ParseOperator(w.operator); err != nil {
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
	report, err := diagnose.Explain(cmd.Context(), c, t.kind, t.namespace, t.name, w.options)
	ref, waits := kube.Ref{Group: t.kind.Group, Kind: t.kind.Kind, Namespace: t.namespace, Name: t.name}, w.watch || w.fixing.enabled
	// Whoever waits for a deletion wants to hear that it has finished, even if that was before they asked.
	if waits && kube.Absent(err) {
		return w.output.write(cmd, why.Gone(ref))
	}
	if answered := err == nil || kube.Absent(err); answered && !waits {
		if recoverable := why.WithKeptDisks(cmd.Context(), c, ref, report, w.options); recoverable != nil {
			return cmp.Or(w.output.write(cmd, recoverable), verdict(c, false))
		}
	}
	if err != nil {
		return t.locate(err)
	}
	explanation := why.Explanation{Report: report}
	switch {
	case w.fixing.enabled:
		return w.fix(cmd, c, func(ctx context.Context, f *why.Fixer) (printable, error) { return f.Finish(ctx, explanation) })
	case w.watch:
		return why.Follow(cmd.Context(), c, explanation, w.options, watcher[why.Explanation](cmd, w.output))
	}
	return cmp.Or(w.output.write(cmd, explanation), verdict(c, w.exitCode && !report.TerminatingSince.IsZero()))
}

func (w *whyCommand) list(cmd *cobra.Command, c *kube.Reader) (err error) {
	if w.scope.Namespace, err = w.cluster.scope(); err != nil {
		return err
	}
	if w.fixing.enabled && w.options.Operator != nil {
		return errors.New("--operator would name one controller for everything that is stuck; with --fix, name an object too")
	}
	w.scope.Causes = w.scope.Causes || w.fixing.enabled
	list, err := why.ListStuck(cmd.Context(), c, w.scope, w.options)
	if err != nil {
		return err
	}
	if w.fixing.enabled {
		return w.fix(cmd, c, func(ctx context.Context, f *why.Fixer) (printable, error) { return f.FinishAll(ctx, list) })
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
