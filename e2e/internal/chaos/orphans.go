package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"belay.dev/belay/e2e/internal/programs"
)

// reportedOrphans asks belay orphans.
func reportedOrphans(ctx context.Context, kubeconfig string) (map[ref]bool, error) {
	belay, err := programs.Belay(ctx)
	if err != nil {
		return nil, err
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, belay, "orphans", "--all-namespaces", "--output=json", "--kubeconfig="+kubeconfig)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECACHEDIR="+filepath.Join(filepath.Dir(kubeconfig), "cache")), &complaints
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("belay orphans: %w: %s", err, &complaints)
	}
	var list struct{ Items []struct{ Object ref } }
	if err := json.Unmarshal(out, &list); err != nil {
		return nil, fmt.Errorf("belay orphans: %w", err)
	}
	reported := map[ref]bool{}
	for _, item := range list.Items {
		reported[item.Object] = true
	}
	return reported, nil
}
