package helm

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"belay.dev/belay/e2e/internal/programs"
)

// Kubectl runs real kubectl in the release's namespace, unless the arguments name another.
func (r Release) Kubectl(ctx context.Context, stdin string, args ...string) error {
	path, err := programs.Kubectl.Find(ctx)
	if err != nil {
		return err
	}
	cache := filepath.Join(filepath.Dir(r.Cluster.Kubeconfig), "helm-cache")
	cmd := exec.CommandContext(ctx, path, slices.Concat([]string{"--kubeconfig", r.Cluster.Kubeconfig, "--cache-dir", cache, "--namespace", r.Namespace}, args)...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

var override = regexp.MustCompile(`kubectl (label [^&"\n]*belay\.dev/allow-delete=true[^&"\n]*)`)

// Override runs the command that the output of a refused uninstall gives.
func (r Release) Override(ctx context.Context, output string) error {
	commands := override.FindAllStringSubmatch(output, -1)
	if len(commands) == 0 {
		return errors.New("the output gives no override")
	}
	for _, command := range commands {
		if err := r.Kubectl(ctx, "", strings.Fields(command[1])...); err != nil {
			return err
		}
	}
	return nil
}
