// Package programs finds, installs or builds the programs that the tests run.
// What it installs or builds is cached in the user's cache folder, under belay.
package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Program says where a program can be had.
type Program struct {
	// Name is the executable's name.
	Name string
	// Conda is a pinned conda-forge package, as "name=version". Optional.
	Conda string
	// Go builds the program from a pinned module. Optional.
	Go *GoBuild

	controlPlane bool
	// exact says that no other version will do, so the one on PATH is passed over.
	exact bool
}

// Find returns the program's path. It tries $BELAY_ASSETS, PATH, conda-forge and
// a Go build, in that order. $BELAY_KUBERNETES picks the control plane's route
// outright: 1.34 is conda-forge's and 1.37 the Go build.
func (p Program) Find(ctx context.Context) (string, error) {
	if version := os.Getenv("BELAY_KUBERNETES"); version != "" && p.controlPlane {
		switch version {
		case "1.34", condaKubernetes:
			return p.install(ctx)
		case "1.37", goKubernetes:
			return p.build(ctx)
		}
		return "", fmt.Errorf("BELAY_KUBERNETES=%s: use 1.34 or 1.37, or put another version's programs in $BELAY_ASSETS", version)
	}
	if dir := os.Getenv("BELAY_ASSETS"); dir != "" && !p.exact {
		if _, err := os.Stat(dir); err != nil {
			return "", fmt.Errorf("BELAY_ASSETS: %w", err)
		}
		if path := filepath.Join(dir, p.Name); executable(path) {
			return filepath.Abs(path)
		}
	}
	if path, err := exec.LookPath(p.Name); err == nil && !p.exact {
		return path, nil
	}

	path, condaErr := p.install(ctx)
	if condaErr == nil || ctx.Err() != nil {
		return path, condaErr
	}
	if !errors.Is(condaErr, errNoConda) {
		progress("%v", condaErr)
	}
	path, goErr := p.build(ctx)
	if goErr != nil {
		return "", fmt.Errorf("%s is not in $BELAY_ASSETS or on PATH; %w; %w", p.Name, condaErr, goErr)
	}
	return path, nil
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
