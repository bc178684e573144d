// Package plane runs a Kubernetes control plane on loopback: etcd, the API
// server with RBAC, and the controller manager. It has no nodes, so Pods stay Pending.
package plane

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/process"
)

// Options adjusts a control plane. Flags come after the defaults and so override them.
type Options struct {
	// Dir receives logs, credentials and data. The default is a new folder from NewDir.
	Dir string
	// Measured leaves Go's garbage collection as a real control plane has it, for
	// benchmarks. Otherwise the programs collect less often, which trades memory for CPU.
	Measured bool

	EtcdFlags              []string
	APIServerFlags         []string
	ControllerManagerFlags []string
}

// Plane is a running control plane. Its Cluster acts as an admin.
type Plane struct {
	*cluster.Cluster
	// Dir holds the logs and the kubeconfig.
	Dir string

	options                            Options
	etcdAddress, apiAddress            string
	etcd, apiServer, controllerManager *process.Process
}

// NewDir makes a folder for one plane under $BELAY_E2E_LOGS, or else under the temporary folder.
func NewDir() (string, error) {
	parent := os.Getenv("BELAY_E2E_LOGS")
	if parent != "" {
		if err := os.MkdirAll(parent, 0o755); err != nil {
			return "", err
		}
	}
	dir, err := os.MkdirTemp(parent, "belay-e2e-")
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

// starting lets a few planes start at a time. A start keeps about half a core
// busy, and on a busy machine many at once would all miss their deadline together.
var starting = make(chan struct{}, 3)

// Start starts a control plane that serves the stock kinds. ctx bounds only the start.
func Start(ctx context.Context, options Options) (_ *Plane, err error) {
	p := &Plane{Dir: options.Dir, options: options}
	if p.Dir == "" {
		if p.Dir, err = NewDir(); err != nil {
			return nil, err
		}
	}
	starting <- struct{}{}
	defer func() { <-starting }()
	for _, step := range []func(context.Context) error{
		p.writeCredentials,
		p.startEtcd,
		p.StartAPIServer,
		// The collector looks for new kinds only every 30 seconds, but knows at once those that precede it.
		func(ctx context.Context) error { return p.InstallStockKinds(ctx) },
		p.StartControllerManager,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, p.Stop())
		}
	}
	return p, nil
}

// Stop ends the programs and removes their data. The logs stay.
func (p *Plane) Stop() error {
	p.controllerManager.Kill()
	p.apiServer.Kill()
	p.etcd.Kill()
	return os.RemoveAll(p.path("etcd"))
}

// Remove stops the plane and removes its folder, logs included.
func (p *Plane) Remove() error {
	return errors.Join(p.Stop(), os.RemoveAll(p.Dir))
}

func (p *Plane) path(elem ...string) string {
	return filepath.Join(append([]string{p.Dir}, elem...)...)
}
