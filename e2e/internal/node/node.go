// Package node stands in for the kubelet and kube-proxy of a control plane that
// has none. It runs each Pod's one container as a process: the program out of
// the Pod's image, with the Pod's arguments, environment, token and volumes.
//
// A process has no root filesystem or network of its own, so paths and ports in
// the arguments are moved to a folder and to loopback, and the token arrives in
// $KUBECONFIG. Nothing is restarted: a container's end is its Pod's.
package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/e2e/internal/cluster"
)

// Name is the node that Pods are bound to.
const Name = "stand-in"

const syncInterval = 500 * time.Millisecond

// Node runs every Pod of a cluster whose image it has loaded.
type Node struct {
	// Cordoned keeps new Pods pending.
	Cordoned atomic.Bool
	// StaleVolumes keeps changes to Secrets and ConfigMaps from running Pods, as a kubelet does for a minute or so.
	StaleVolumes atomic.Bool

	dir, socketDir string
	listener       net.Listener
	admin          *cluster.Cluster
	cancel         context.CancelFunc
	running        sync.WaitGroup

	mu     sync.Mutex
	images map[string]image
	pods   map[types.UID]*Pod
	errs   []error
}

// New prepares a node with its files and logs in dir. Start the API server with APIServerFlag, then call Start.
func New(dir string) (*Node, error) {
	n := &Node{dir: dir, images: map[string]image{}, pods: map[types.UID]*Pod{}, cancel: func() {}}
	if err := n.listen(); err != nil {
		return nil, errors.Join(err, n.Stop())
	}
	return n, nil
}

// Start begins to run admin's Pods and to route to its Services.
func (n *Node) Start(admin *cluster.Cluster) {
	ctx, cancel := context.WithCancel(context.Background())
	n.admin, n.cancel = admin, cancel
	n.running.Go(func() { n.route(ctx) })
	n.running.Go(func() {
		for pause(ctx) {
			n.admit(ctx)
		}
	})
}

// Stop kills what runs. It returns the reasons why Pods failed, Kill aside.
func (n *Node) Stop() error {
	n.cancel()
	if n.listener != nil {
		_ = n.listener.Close()
	}
	n.running.Wait()
	return errors.Join(append(n.errs, os.RemoveAll(n.socketDir), os.RemoveAll(filepath.Join(n.dir, "images")))...)
}

// Running returns the Pods whose process runs.
func (n *Node) Running() []*Pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	var pods []*Pod
	for _, pod := range n.pods {
		if pod.process.Load().Running() {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (n *Node) admit(ctx context.Context) {
	var list corev1.PodList
	if n.Cordoned.Load() || n.admin.Client.List(ctx, &list) != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, object := range list.Items {
		image, loaded := n.images[object.Spec.Containers[0].Image]
		if !loaded || n.pods[object.UID] != nil || object.DeletionTimestamp != nil {
			continue
		}
		pod := &Pod{Object: &object, node: n, image: image, dir: filepath.Join(n.dir, object.Name)}
		n.pods[object.UID] = pod
		n.running.Go(func() {
			if err := pod.run(ctx); err != nil && ctx.Err() == nil {
				n.mu.Lock()
				defer n.mu.Unlock()
				n.errs = append(n.errs, fmt.Errorf("pod %s: %w", object.Name, err))
			}
		})
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(syncInterval):
		return true
	}
}
