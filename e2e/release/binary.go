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

// cold has large packages that Belay spends no time in. They are built without
// inlining, and functions are packed closer, since most of an idle replica's memory is its program.
var cold = []string{
	"k8s.io/api", "k8s.io/apiextensions-apiserver", "k8s.io/kube-openapi", "k8s.io/client-go/kubernetes", "k8s.io/client-go/applyconfigurations",
	"sigs.k8s.io/kustomize", "google.golang.org/protobuf", "github.com/google/gnostic-models", "go.yaml.in/yaml",
	"github.com/antlr4-go/antlr", "github.com/google/cel-go/parser", "github.com/cert-manager/cert-manager", "belay.dev/belay/internal/cli",
}

// Build compiles a static binary that holds no path of this machine, under the checkout's bin folder.
func (s Source) Build(ctx context.Context, platform Platform) (Binary, error) {
	path, err := filepath.Abs(filepath.Join(s.Dir, "bin", platform.OS+"_"+platform.Arch, platform.program()))
	if err != nil {
		return Binary{}, err
	}
	const pkg = "belay.dev/belay/internal/version"
	flags := fmt.Sprintf("-s -w -funcalign=16 -X %s.version=%s -X %s.commit=%s", pkg, s.Version, pkg, s.Commit)
	args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags", flags, "-o", path}
	for _, module := range cold {
		args = append(args, "-gcflags="+module+"/...=-l")
	}
	cmd := exec.CommandContext(ctx, "go", append(args, "./cmd/belay")...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, os.Stderr, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Arch)
	if err := cmd.Run(); err != nil {
		return Binary{}, fmt.Errorf("building for %s/%s: %w", platform.OS, platform.Arch, err)
	}
	return Binary{platform, path}, nil
}
