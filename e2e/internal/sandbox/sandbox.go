// Package sandbox runs a throwaway control plane with Belay on it, for a person at a shell.
package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/e2e/internal/service"
)

// Sandbox is a running plane and Belay. Belay may patch and delete Secrets and ConfigMaps, and has no policy yet.
type Sandbox struct {
	Plane *plane.Plane
	Belay *service.Service
	// Bin is a folder for PATH, with kubectl, belay and kubectl-belay.
	Bin string
}

// Start starts a sandbox. ctx bounds only the start. If it fails, the logs stay.
func Start(ctx context.Context) (*Sandbox, error) {
	belay, err := programs.Belay(ctx)
	if err != nil {
		return nil, err
	}
	kubectl, err := programs.Kubectl.Find(ctx)
	if err != nil {
		return nil, err
	}
	p, err := plane.Start(ctx, plane.Options{})
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Plane: p, Bin: filepath.Join(p.Dir, "bin")}
	if s.Belay, err = service.Start(ctx, p.Cluster, p.Dir, service.Options{Flags: []string{"--log-format=text"}}); err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	_, err = p.Grant(ctx, "belay-sandbox", cluster.Rule("", "secrets", "patch", "update", "delete"), cluster.Rule("", "configmaps", "patch", "update", "delete"))
	if err := errors.Join(err,
		os.Mkdir(s.Bin, 0o755),
		os.Symlink(kubectl, filepath.Join(s.Bin, "kubectl")),
		os.Symlink(belay, filepath.Join(s.Bin, "belay")),
		os.Symlink(belay, filepath.Join(s.Bin, "kubectl-belay")),
	); err != nil {
		s.Belay.Close()
		return nil, errors.Join(err, p.Stop())
	}
	return s, nil
}

// Environ returns this process's environment, with KUBECONFIG and PATH pointing at the sandbox.
func (s *Sandbox) Environ() []string {
	return append(os.Environ(), "KUBECONFIG="+s.Plane.Kubeconfig, "PATH="+s.Bin+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// Close stops everything and removes the sandbox's folder.
func (s *Sandbox) Close() error {
	s.Belay.Close()
	return s.Plane.Remove()
}
