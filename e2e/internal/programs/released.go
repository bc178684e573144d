package programs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ReleasedCommit is the release whose behaviour and stored data every later version keeps working.
const ReleasedCommit = "7b54144"

// ReleasedSource returns a folder with the files of ReleasedCommit, which it takes from git's history once.
func ReleasedSource(ctx context.Context) (string, error) {
	dir, err := cachePath("released", ReleasedCommit)
	if err != nil {
		return "", err
	}
	return dir, locked(ctx, "released", func() error {
		if _, err := os.Stat(dir); err == nil {
			return nil
		}
		root, err := Root()
		if err != nil {
			return err
		}
		archive, err := exec.CommandContext(ctx, "git", "-C", root, "archive", ReleasedCommit).Output()
		if err != nil {
			return fmt.Errorf("reading commit %s, which needs a clone with its history (git fetch --unshallow): %w", ReleasedCommit, err)
		}
		partial := dir + ".partial"
		if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o755)); err != nil {
			return err
		}
		unpack := exec.CommandContext(ctx, "tar", "-x", "-C", partial)
		unpack.Stdin = bytes.NewReader(archive)
		if out, err := unpack.CombinedOutput(); err != nil {
			return fmt.Errorf("unpacking commit %s: %w\n%s", ReleasedCommit, err, out)
		}
		return os.Rename(partial, dir)
	})
}

// ReleasedBelay returns the program of ReleasedCommit, which it builds once.
func ReleasedBelay(ctx context.Context) (string, error) {
	source, err := ReleasedSource(ctx)
	if err != nil {
		return "", err
	}
	path := filepath.Join(source, "bin", "belay")
	return path, locked(ctx, "released", func() error {
		if executable(path) {
			return nil
		}
		progress("Building belay %s into %s (once)", ReleasedCommit, filepath.Dir(path))
		partial := path + ".partial"
		if err := goBuild(ctx, "belay "+ReleasedCommit, source, "-buildvcs=false", "-ldflags", "-s -w", "-o", partial, "./cmd/belay"); err != nil {
			return err
		}
		return os.Rename(partial, path)
	})
}
