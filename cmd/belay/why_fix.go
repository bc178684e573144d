package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
)

// fixFlags are the flags of belay why --fix.
type fixFlags struct {
	enabled, yes, force bool
	timeout             time.Duration
}

func (f *fixFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.enabled, "fix", false, "Carry out the safest fix, wait for the deletion, and undo what was temporary")
	flags.BoolVarP(&f.yes, "yes", "y", false, "With --fix: don't ask, and leave out what rests on a guess")
	flags.BoolVar(&f.force, "force", false, "With --fix: remove finalizers by force where nothing else can be done")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "With --fix: how long to wait after each fix; 0 waits for ever")
	cmd.MarkFlagsMutuallyExclusive("fix", "watch")
	cmd.MarkFlagsMutuallyExclusive("fix", "from")
}

func (f *fixFlags) validate(cmd *cobra.Command) error {
	for _, name := range []string{"yes", "force", "timeout"} {
		if cmd.Flags().Changed(name) && !f.enabled {
			return fmt.Errorf("--%s needs --fix", name)
		}
	}
	return nil
}

// fix runs finish with a fixer, and then prints what is left.
func (w *whyCommand) fix(cmd *cobra.Command, c *kube.Reader, finish func(context.Context, *why.Fixer) (printable, error)) error {
	// A terminal that closes, or a pipe that does, must not leave temporary rights behind.
	parent := cmd.Context()
	ctx, stop := signal.NotifyContext(parent, syscall.SIGHUP, syscall.SIGPIPE)
	cmd.SetContext(ctx)
	defer func() {
		stop()
		cmd.SetContext(parent)
	}()
	// With -o, standard output is left to the last answer.
	out := cmd.OutOrStdout()
	if w.output.chosen != "" {
		out = cmd.ErrOrStderr()
	}
	fixer := &why.Fixer{Cluster: c, Options: w.options, Out: display.NewPrinter(out), Force: w.fixing.force, Timeout: w.fixing.timeout}
	if !w.fixing.yes {
		fixer.Ask = asker(cmd)
	}
	if _, err := exec.LookPath("helm"); err == nil && !w.cluster.hasOwnIdentity(cmd) {
		fixer.RunHelm = runHelm
	}
	last, err := finish(ctx, fixer)
	if err != nil && !errors.Is(err, why.ErrUnfinished) {
		return err
	}
	fixer.Out.Line()
	if writeErr := w.output.write(cmd, last); writeErr != nil {
		return writeErr
	}
	if err == nil || w.fixing.force {
		return err
	}
	return fmt.Errorf("%w; nothing is forced without --force", err)
}

// asker returns a function that asks one question after another. Anything but yes is no.
func asker(cmd *cobra.Command) func(question string) (bool, error) {
	lines := bufio.NewReader(cmd.InOrStdin())
	return func(question string) (bool, error) {
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", safetext.Line(question))
		answers := make(chan string, 1)
		go func() {
			line, _ := lines.ReadString('\n')
			answers <- line
		}()
		select {
		case <-cmd.Context().Done():
			return false, cmd.Context().Err()
		case line := <-answers:
			if line == "" {
				_, _ = io.WriteString(cmd.ErrOrStderr(), "\n")
				return false, errors.New("no answer, so that was not done; --yes skips the questions")
			}
			return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line))), nil
		}
	}
}

// hasOwnIdentity says that a flag chooses who the user is, and that another program would not be given it.
func (*clusterFlags) hasOwnIdentity(cmd *cobra.Command) bool {
	return slices.ContainsFunc([]string{"as", "as-group", "as-uid", "token", "client-certificate", "client-key"}, cmd.Flags().Changed)
}

func runHelm(ctx context.Context, words []string) error {
	if output, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}
