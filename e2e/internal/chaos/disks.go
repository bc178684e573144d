package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/e2e/internal/seeded"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	keepFor       = 10 * time.Second
	diskNamespace = "disks"
	claimNames    = 4
)

// diskUsers delete claims on real host-path volumes, and bring them back, beside the other users.
// They choose among what the cluster allows at that moment, so the seed doesn't fix their operations.
type diskUsers struct {
	cluster *cluster.Cluster
	random  *rand.Rand
	history *history
	done    map[string]int

	mu sync.Mutex
	// changes has every version of every volume, in order.
	changes []volumeChange
}

func newDiskUsers(ctx context.Context, c *cluster.Cluster, random *rand.Rand, h *history, background *sync.WaitGroup) (*diskUsers, error) {
	u := &diskUsers{cluster: c, random: random, history: h, done: map[string]int{}}
	_, err := c.CreateNamespace(ctx, diskNamespace, nil)
	policy := &v1alpha1.RecoveryPolicy{ObjectMeta: metav1.ObjectMeta{Name: "chaos"}, Spec: v1alpha1.RecoveryPolicySpec{
		KeepFor: &metav1.Duration{Duration: keepFor}, StorageClassNames: []string{cluster.HostPathClass},
	}}
	if err := errors.Join(err, c.InstallHostPathClass(ctx), c.ApplyPolicy(ctx, policy)); err != nil {
		return nil, err
	}
	background.Go(func() { u.follow(ctx) })
	return u, nil
}

// follow records the volumes' changes, and writes a file into each new one.
func (u *diskUsers) follow(ctx context.Context) {
	for version := "1"; seeded.Pause(ctx, 100*time.Millisecond); {
		w, err := u.cluster.Clientset.CoreV1().PersistentVolumes().Watch(ctx, metav1.ListOptions{ResourceVersion: version, LabelSelector: "!" + labelHoard})
		if err != nil {
			continue
		}
		for event := range w.ResultChan() {
			pv, ok := event.Object.(*corev1.PersistentVolume)
			if !ok {
				break
			}
			version = pv.ResourceVersion
			if event.Type == watch.Added {
				// The checker reports a file that is missing.
				_ = os.WriteFile(fileOf(pv), nil, 0o600)
			}
			c := volumeChange{PersistentVolume: pv, gone: event.Type == watch.Deleted, at: time.Now()}
			u.history.note(c.at, "revision %s: volume %s gone=%t %s %s claim=%v annotations=%v", version, pv.Name, c.gone, pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy, pv.Spec.ClaimRef, pv.Annotations)
			u.mu.Lock()
			u.changes = append(u.changes, c)
			u.mu.Unlock()
		}
		w.Stop()
	}
}

func fileOf(pv *corev1.PersistentVolume) string { return filepath.Join(pv.Spec.HostPath.Path, "data") }

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (u *diskUsers) snapshot() []volumeChange {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.changes)
}

// removeFolders removes the disks that are left when the run ends.
func (u *diskUsers) removeFolders() (err error) {
	for _, c := range u.snapshot() {
		err = errors.Join(err, os.RemoveAll(c.Spec.HostPath.Path))
	}
	return err
}

func (u *diskUsers) work(ctx context.Context) {
	for seeded.Pause(ctx, between(u.random, 50*time.Millisecond, 400*time.Millisecond)) {
		name, sent := fmt.Sprint("claim-", u.random.IntN(claimNames)), time.Now()
		did, err := u.operate(ctx, name)
		if did == "" {
			continue
		}
		u.history.note(sent, "asked: %s %s: error %v", did, name, err)
		if err == nil {
			u.done[did]++
		}
	}
}

// operate does one thing to the claim of that name, and says what.
func (u *diskUsers) operate(ctx context.Context, name string) (string, error) {
	claim := &corev1.PersistentVolumeClaim{}
	err := u.cluster.Client.Get(ctx, client.ObjectKey{Namespace: diskNamespace, Name: name}, claim)
	if client.IgnoreNotFound(err) != nil {
		return "", err
	}
	exists := err == nil
	var bound, kept *corev1.PersistentVolume
	for _, pv := range liveVolumes(u.snapshot()) {
		switch {
		case pv.Spec.ClaimRef.Name != name || !retained(pv):
		case exists && pv.Spec.ClaimRef.UID == claim.UID:
			bound = pv
		default:
			kept = pv
		}
	}
	switch draw := u.random.IntN(10); {
	case exists && bound == nil:
		// Belay promises nothing for a volume that it has not seen yet.
		return "", nil
	case exists && kept != nil && draw < 5:
		return "swap a kept disk in", u.restore(ctx, kept)
	case exists:
		return "delete a claim", u.cluster.Client.Delete(ctx, claim)
	case kept == nil || draw < 4:
		return "create a claim", u.cluster.Client.Create(ctx, cluster.HostPathClaim(diskNamespace, name))
	case draw < 6:
		return "restore a claim", u.restore(ctx, kept)
	case draw < 8:
		killed, cancel := context.WithTimeout(ctx, between(u.random, 100*time.Millisecond, time.Second))
		defer cancel()
		_ = u.restore(killed, kept)
		return "kill a restore", nil
	case draw < 9:
		return "rebind a volume by hand", u.rebind(ctx, kept.DeepCopy())
	}
	return "", nil
}

func (u *diskUsers) restore(ctx context.Context, pv *corev1.PersistentVolume) error {
	belay, err := programs.Belay(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, belay, "restore", "pv/"+pv.Name, "--swap", "--yes", "--timeout=20s", "--kubeconfig="+u.cluster.Kubeconfig).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (u *diskUsers) rebind(ctx context.Context, pv *corev1.PersistentVolume) error {
	pv.Spec.ClaimRef.UID, pv.Spec.ClaimRef.ResourceVersion = "", ""
	if err := u.cluster.Client.Update(ctx, pv); err != nil {
		return err
	}
	claim := cluster.HostPathClaim(diskNamespace, pv.Spec.ClaimRef.Name)
	claim.Spec.VolumeName = pv.Name
	return u.cluster.Client.Create(ctx, claim)
}

// finishRestores runs the restores again that were cut short. The checker reports one that stays so.
func (u *diskUsers) finishRestores(ctx context.Context) {
	for _, pv := range liveVolumes(u.snapshot()) {
		if pv.Spec.ClaimRef.UID == "" {
			u.history.note(time.Now(), "asked: finish the restore of %s: error %v", pv.Name, u.restore(ctx, pv))
		}
	}
}
