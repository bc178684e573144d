package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// reportedOrphans asks belay orphans. A child that is due for a prune counts only if that waits for approval.
func reportedOrphans(ctx context.Context, c *cluster.Cluster) (map[ref]bool, error) {
	var policies v1alpha1.OwnershipPolicyList
	if err := c.Client.List(ctx, &policies); err != nil {
		return nil, err
	}
	paused := map[string]bool{}
	for _, p := range policies.Items {
		paused[p.Name] = meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionPaused)
	}
	belay, err := programs.Belay(ctx)
	if err != nil {
		return nil, err
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, belay, "orphans", "--all-namespaces", "--output=json", "--kubeconfig="+c.Kubeconfig)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECACHEDIR="+filepath.Join(filepath.Dir(c.Kubeconfig), "cache")), &complaints
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("belay orphans: %w: %s", err, &complaints)
	}
	var list struct {
		Items []struct {
			Object   ref
			State    string
			Policies []string
		}
	}
	if err := json.Unmarshal(out, &list); err != nil {
		return nil, fmt.Errorf("belay orphans: %w", err)
	}
	reported := map[ref]bool{}
	for _, item := range list.Items {
		reported[item.Object] = item.State != "unwanted" || slices.ContainsFunc(item.Policies, func(name string) bool { return paused[name] })
	}
	return reported, nil
}
