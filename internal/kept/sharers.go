package kept

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/recovery"
)

// One list answers for this long, so that a command on a thousand disks doesn't make a thousand lists.
const listLasts = time.Second

// Sharers finds, in live lists, the volumes that name another's disk. Its zero value is ready for concurrent use.
type Sharers struct {
	mu      sync.Mutex
	volumes []*recovery.Volume
	listed  time.Time
}

// Of returns another volume that names the same disk, or nil if there is none.
func (s *Sharers) Of(ctx context.Context, c *kube.Reader, pv *corev1.PersistentVolume) (*recovery.Volume, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.listed) > listLasts {
		all, err := allVolumes(ctx, c)
		if err != nil {
			return nil, err
		}
		s.volumes = nil
		for i := range all {
			s.volumes = append(s.volumes, recovery.NewVolume(&all[i], nil))
		}
		s.listed = time.Now()
	}
	return recovery.NewVolume(pv, nil).Sharer(s.volumes), nil
}
