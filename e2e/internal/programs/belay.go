package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// Root returns the checkout's top folder, which it looks for above the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "belay", "main.go")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this inside Belay's checkout")
}

var built = struct {
	sync.Mutex
	paths map[string]string
}{paths: map[string]string{}}

// Belay returns $BELAY_BIN, or else brings bin/e2e/belay up to date with the
// checkout, once in each process.
func Belay(ctx context.Context) (string, error) { return buildBelay(ctx, "belay") }

// RaceBelay is Belay with the race detector, as bin/e2e/belay-race.
func RaceBelay(ctx context.Context) (string, error) { return buildBelay(ctx, "belay-race", "-race") }

func buildBelay(ctx context.Context, name string, flags ...string) (string, error) {
	if path := os.Getenv("BELAY_BIN"); path != "" {
		if !executable(path) {
			return "", fmt.Errorf("BELAY_BIN=%s is not a program; give an absolute path", path)
		}
		return filepath.Abs(path)
	}
	built.Lock()
	defer built.Unlock()
	if path := built.paths[name]; path != "" {
		return path, nil
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "e2e", name)
	err = locked(ctx, name, func() error {
		// go build skips the link if its output is up to date, but writes the
		// output in place. Building beside it keeps other processes from starting half a file.
		staged := path + ".staged"
		if err := goBuild(ctx, name, root, append(flags, "-buildvcs=false", "-ldflags", "-s -w", "-o", staged, "./cmd/belay")...); err != nil {
			return err
		}
		link := path + ".link"
		defer func() { _ = os.Remove(link) }()
		_ = os.Remove(link)
		if err := os.Link(staged, link); err != nil {
			return err
		}
		return os.Rename(link, path)
	})
	if err != nil {
		return "", err
	}
	built.paths[name] = path
	return path, nil
}
