package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var errNoConda = errors.New("it can't be installed from conda-forge, which takes a pinned package and micromamba, mamba or conda")

func (p Program) install(ctx context.Context) (string, error) {
	if p.Conda == "" {
		return "", errNoConda
	}
	prefix, err := cachePath("conda", strings.ReplaceAll(p.Conda, "=", "-"))
	if err != nil {
		return "", err
	}
	// An environment can't be moved into place, so a marker tells a finished one from an interrupted one.
	path, marker := filepath.Join(prefix, "bin", p.Name), filepath.Join(prefix, ".complete")
	installed := func() bool {
		_, err := os.Stat(marker)
		return err == nil && executable(path)
	}
	if installed() {
		return path, nil
	}
	installer := condaInstaller()
	if installer == "" {
		return "", errNoConda
	}
	return path, locked(ctx, "conda", func() error {
		if installed() {
			return nil
		}
		progress("Installing %s from conda-forge into %s (once)", p.Conda, prefix)
		if err := errors.Join(os.RemoveAll(prefix), os.MkdirAll(filepath.Dir(prefix), 0o755)); err != nil {
			return err
		}
		out, err := exec.CommandContext(ctx, installer, "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", p.Conda).CombinedOutput()
		if err != nil {
			return fmt.Errorf("installing %s: %w\n%s", p.Conda, err, out)
		}
		if !executable(path) {
			return fmt.Errorf("%s has no program %s", p.Conda, p.Name)
		}
		return os.WriteFile(marker, nil, 0o644)
	})
}

func condaInstaller() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}
