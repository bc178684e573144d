package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/kube"
)

// Exit codes, beside 0 for a complete answer and 1 for a failure.
const (
	exitFound       = 2
	exitPartial     = 3
	exitInterrupted = 130
)

// format is the value of -o. It is checked as the flag is parsed, before any slow work.
type format struct {
	chosen  string
	allowed []string
}

func addFormatFlag(cmd *cobra.Command, more ...string) *format {
	f := &format{allowed: append([]string{"json", "yaml"}, more...)}
	cmd.Flags().VarP(f, "output", "o", "Output format: "+strings.Join(f.allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) String() string { return f.chosen }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value != "" && !slices.Contains(f.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	f.chosen = value
	return nil
}

type printable interface{ Print(*display.Printer) }

func (f *format) write(cmd *cobra.Command, report printable) error {
	// An interrupted scan looks like one in which nothing could be listed.
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	switch f.chosen {
	case "json":
		return display.JSON(cmd.OutOrStdout(), report)
	case "yaml":
		return display.YAML(cmd.OutOrStdout(), report)
	}
	p := display.NewPrinter(cmd.OutOrStdout())
	report.Print(p)
	return p.Err()
}

// verdict gives the exit code of an answer that has been printed.
func verdict(c *kube.Reader, found bool) error {
	switch {
	case found:
		return exitError{code: exitFound}
	case len(c.BlindSpots()) > 0:
		return exitError{code: exitPartial}
	}
	return nil
}

// safely makes a command's errors fit for a terminal, since they may quote the cluster.
func safely(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		switch {
		case err == nil || errors.As(err, &exitError{}):
			return err
		case errors.Is(cmd.Context().Err(), context.Canceled):
			return exitError{code: exitInterrupted, cause: errors.New("interrupted")}
		}
		return errors.New(safetext.Line(err.Error()))
	}
}
