package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/seeded"
	"belay.dev/belay/e2e/internal/service"
)

// patience is for a wait that may span a restart of the API server, which takes over a minute on a busy machine.
const patience = 3 * cluster.Patience

// killer sends SIGKILL to replicas and, as a kubelet would, starts those that have ended.
type killer struct {
	plane    *plane.Plane
	replicas []*service.Replica
	random   *rand.Rand
	metrics  *http.Client
	// exits counts the replicas that ended by themselves, as one does when it can't renew its Lease.
	exits atomic.Int64
}

func newKiller(p *plane.Plane, s *service.Service, random *rand.Rand) (*killer, error) {
	config := rest.CopyConfig(p.Config)
	config.TLSClientConfig, config.Timeout = rest.TLSClientConfig{CAFile: filepath.Join(s.CertDir, "ca.crt")}, 5*time.Second
	metrics, err := rest.HTTPClientFor(config)
	return &killer{plane: p, replicas: s.Replicas, random: random, metrics: metrics}, err
}

func (k *killer) supervise(ctx context.Context) {
	for seeded.Pause(ctx, 500*time.Millisecond) {
		for _, r := range k.replicas {
			if r.Crashed() {
				k.exits.Add(1)
			}
			// A replica that can't be launched never leads, and strike reports that.
			_ = r.Launch()
		}
	}
}

// strike lets a leader work for a moment, then kills it, the follower or both.
func (k *killer) strike(ctx context.Context, report *Report) error {
	work, victims, expire := between(k.random, time.Second, 4*time.Second), k.random.IntN(10), k.random.IntN(10) == 0
	var leader int
	if err := cluster.AwaitUpTo(ctx, patience, func(ctx context.Context) error {
		if leader = slices.IndexFunc(k.replicas, func(r *service.Replica) bool { return k.leads(ctx, r) }); leader < 0 {
			return errors.New("no replica leads")
		}
		return nil
	}); err != nil {
		return err
	}
	seeded.Pause(ctx, work)
	leases := k.plane.Clientset.CoordinationV1().Leases(cluster.BelayAccount.Namespace)
	lease, err := leases.Get(ctx, "belay", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if victims < 4 && k.replicas[1-leader].Running() {
		k.replicas[1-leader].Kill()
		report.Kills++
	}
	if victims == 0 || !k.replicas[leader].Running() {
		return nil
	}
	k.replicas[leader].Kill()
	report.Kills++
	report.LeaderKills++
	if expire {
		return nil
	}
	// If every Lease had to expire, a run would spend most of its time with no leader to get anything wrong.
	release := fmt.Appendf(nil, `[{"op":"test","path":"/spec/holderIdentity","value":%q},{"op":"add","path":"/spec/holderIdentity","value":""}]`, *lease.Spec.HolderIdentity)
	if _, err := leases.Patch(ctx, lease.Name, types.JSONPatchType, release, metav1.PatchOptions{}); !apierrors.IsInvalid(err) {
		return err
	}
	return nil
}

func (k *killer) leads(ctx context.Context, r *service.Replica) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+r.MetricsAddress+"/metrics", nil)
	if err != nil {
		return false
	}
	response, err := k.metrics.Do(request)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return strings.Contains(string(body), `leader_election_master_status{name="belay"} 1`)
}

var panicLine = regexp.MustCompile(`(?m)^(panic:|fatal error:|.*(Observed a panic|panicked)).*`)

func (k *killer) panics() (lines []string, _ error) {
	for _, r := range k.replicas {
		log, err := os.ReadFile(r.Log)
		if err != nil {
			return nil, err
		}
		lines = append(lines, panicLine.FindAllString(string(log), 3)...)
	}
	return lines, nil
}
