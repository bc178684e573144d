package harness

import (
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

// Command prepares a program whose $KUBECONFIG is the admin's. It is killed when the test ends.
func (e *Env) Command(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(e.Ctx, path, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+e.Cluster.Kubeconfig, "KUBECACHEDIR="+e.T.TempDir())
	return cmd
}
