package programs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// GoBuild says how to build a program from a pinned module.
type GoBuild struct {
	// Module is the folder under e2e/tools whose go.mod pins the program.
	// Without one, the program is built by its own go.mod.
	Module string
	// Version is the pinned version, which names the cached build.
	Version string
	// Package is the main package.
	Package string
	// LinkFlags are further linker flags.
	LinkFlags string
}

func (p Program) build(ctx context.Context) (string, error) {
	if p.Go == nil {
		return "", errors.New("no Go module is pinned for it")
	}
	name := cmp.Or(p.Go.Module, p.Name) + "-" + p.Go.Version
	path, err := cachePath("go", name, p.Name)
	if err != nil || executable(path) {
		return path, err
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	return path, locked(ctx, name, func() error {
		if executable(path) {
			return nil
		}
		progress("Building %s %s from Go modules into %s (once)", p.Name, p.Go.Version, filepath.Dir(path))
		if p.controlPlane {
			progress("  the whole control plane takes about 20 CPU-minutes")
		}
		if p.Go.Module == "" {
			return runGo(ctx, p.Name, root, []string{"GOBIN=" + filepath.Dir(path)}, "install", p.Go.Package+"@v"+p.Go.Version)
		}
		partial := path + ".partial"
		if err := goBuild(ctx, p.Name, filepath.Join(root, "e2e", "tools", p.Go.Module), "-ldflags", "-s -w "+p.Go.LinkFlags, "-o", partial, p.Go.Package); err != nil {
			return err
		}
		return os.Rename(partial, path)
	})
}

func goBuild(ctx context.Context, name, dir string, args ...string) error {
	return runGo(ctx, name, dir, nil, append([]string{"build"}, args...)...)
}

// runGo runs the go command in dir and says now and then that it is still at work.
func runGo(ctx context.Context, name, dir string, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "GOWORK=off"), env...)
	done := make(chan error, 1)
	go func() {
		out, err := cmd.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		done <- err
	}()
	for start := time.Now(); ; {
		select {
		case err := <-done:
			return err
		case <-time.After(30 * time.Second):
			progress("  still building %s (%s)", name, time.Since(start).Round(time.Second))
		}
	}
}
