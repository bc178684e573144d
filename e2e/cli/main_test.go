// Package cli tests the belay command as a user runs it: the real binary against a real control plane.
package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/programs"
)

func TestMain(m *testing.M) { harness.Main(m) }

type result struct {
	stdout, stderr string
	code           int
}

func belay(e *harness.Env, args ...string) result {
	e.T.Helper()
	return answering(e, "", args...)
}

func answering(e *harness.Env, stdin string, args ...string) result {
	e.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := e.CLI(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		e.Must(err)
	}
	r := result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if !strings.HasPrefix(r.stdout, "{") {
		e.T.Logf("$ belay %s\n%s%s(exit %d)", strings.Join(args, " "), r.stdout, r.stderr, r.code)
	}
	return r
}

func report[T any](e *harness.Env, args ...string) T {
	e.T.Helper()
	r := belay(e, append(args, "-o", "json")...)
	var decoded T
	if err := json.Unmarshal([]byte(r.stdout), &decoded); err != nil {
		e.T.Fatalf("%v in %q; exit %d: %s", err, r.stdout, r.code, r.stderr)
	}
	return decoded
}

// paste runs suggested commands in a shell.
func paste(e *harness.Env, commands []string) {
	e.T.Helper()
	if len(commands) == 0 {
		e.T.Fatal("no command was suggested")
	}
	kubectl, err := programs.Kubectl.Find(e.Ctx)
	e.Must(err)
	helm, err := programs.Helm.Find(e.Ctx)
	e.Must(err)
	shell := e.Command("bash", "-euo", "pipefail", "-c", strings.Join(commands, "\n"))
	shell.Env = append(shell.Env, "PATH="+strings.Join([]string{filepath.Dir(kubectl), filepath.Dir(helm), os.Getenv("PATH")}, string(os.PathListSeparator)))
	if out, err := shell.CombinedOutput(); err != nil {
		e.T.Fatalf("%q: %v\n%s", commands, err, out)
	}
}

// as returns the flag that makes a command run as that user.
func as(e *harness.Env, user *cluster.Cluster) string {
	path := filepath.Join(e.T.TempDir(), "kubeconfig")
	e.Must(cluster.WriteKubeconfig(path, user.Config))
	return "--kubeconfig=" + path
}

func apply(e *harness.Env, manifest string) {
	e.T.Helper()
	objects, err := cluster.Decode([]byte(manifest))
	e.Must(err)
	e.Create(objects...)
}

// sideBySide runs subtests in parallel on e's plane, and returns when all have finished.
func sideBySide(e *harness.Env, group string, tests map[string]func(*harness.Env)) {
	// On a busy machine, many more at once leave the namespace controller minutes behind.
	turns := make(chan struct{}, 10)
	e.T.Run(group, func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				turns <- struct{}{}
				t.Cleanup(func() { <-turns })
				test(e.Within(t))
			})
		}
	})
}

type ref struct{ Group, Kind, Namespace, Name string }

type blindSpot struct{ What, Reason string }
