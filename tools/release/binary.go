package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Platform is an operating system and an architecture, as Go names them.
type Platform struct{ OS, Arch string }

// ParsePlatforms reads a list such as "linux/amd64 linux/arm64", with spaces or commas.
func ParsePlatforms(list string) ([]Platform, error) {
	var platforms []Platform
	for _, field := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		system, arch, _ := strings.Cut(field, "/")
		if system == "" || arch == "" || strings.Contains(arch, "/") {
			return nil, fmt.Errorf("the platform %q is not like linux/amd64", field)
		}
		platforms = append(platforms, Platform{system, arch})
	}
	if len(platforms) == 0 {
		return nil, fmt.Errorf("no platform in %q", list)
	}
	return platforms, nil
}

func (p Platform) program() string {
	if p.OS == "windows" {
		return "belay.exe"
	}
	return "belay"
}

// Binary is the belay program, built for one platform.
type Binary struct {
	Platform
	Path string
}

// linkFlags strip the program and tell it its version.
func (s Source) linkFlags() string {
	const pkg = "belay.dev/belay/internal/version"
	return fmt.Sprintf("-s -w -X %s.version=%s -X %s.commit=%s", pkg, s.Version, pkg, s.Commit)
}

// Build compiles a static binary that holds no path of this machine, under the checkout's bin folder.
func (s Source) Build(ctx context.Context, platform Platform) (Binary, error) {
	path, err := filepath.Abs(filepath.Join(s.Dir, "bin", platform.OS+"_"+platform.Arch, platform.program()))
	if err != nil {
		return Binary{}, err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", s.linkFlags(), "-o", path, "./cmd/belay")
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, os.Stderr, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Arch)
	if err := cmd.Run(); err != nil {
		return Binary{}, fmt.Errorf("building for %s/%s: %w", platform.OS, platform.Arch, err)
	}
	return Binary{platform, path}, nil
}
