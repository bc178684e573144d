package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"belay.dev/belay/e2e/internal/programs"
)

// Kubectl runs kubectl as an admin, with stdin as its input. It returns what kubectl printed on both streams.
func (e *Env) Kubectl(stdin string, args ...string) (string, error) {
	e.T.Helper()
	path, err := programs.Kubectl.Find(e.Ctx)
	e.Must(err)
	cmd := e.Command(path, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// CLI prepares a run of the belay binary as an admin.
func (e *Env) CLI(args ...string) *exec.Cmd {
	e.T.Helper()
	path, err := programs.Belay(e.Ctx)
	e.Must(err)
	return e.Command(path, args...)
}

// Ask runs a belay command that only reads, and returns what it printed. A partial answer will do, since
// the kind of another test on the same cluster may be unreadable at that moment.
func (e *Env) Ask(args ...string) (string, error) {
	e.T.Helper()
	return e.AskWith("", args...)
}

// AskWith is Ask with stdin as the command's input.
func (e *Env) AskWith(stdin string, args ...string) (string, error) {
	e.T.Helper()
	const partialAnswer = 3
	var stderr strings.Builder
	cmd := e.CLI(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != partialAnswer {
		return string(out), fmt.Errorf("belay %s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out), nil
}

// Command prepares a program whose $KUBECONFIG is the admin's. It is killed when the test ends.
func (e *Env) Command(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(e.Ctx, path, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+e.Cluster.Kubeconfig, "KUBECACHEDIR="+e.T.TempDir())
	return cmd
}
