package chart

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"belay.dev/belay/tools/release"
)

// OperatorVariable is the environment variable that tells the cases of an image of e2e/cmd/operator on the cluster's nodes.
const OperatorVariable = "BELAY_E2E_OPERATOR_IMAGE"

// PackOperator builds e2e/cmd/operator, with more variables for go build, into an image's archive in dir.
// RunCases then takes it that the cluster's nodes have loaded the archive.
func (r *Release) PackOperator(ctx context.Context, dir string, env ...string) (archive string, err error) {
	binary := release.Binary{Platform: release.Platform{OS: "linux", Arch: runtime.GOARCH}, Path: filepath.Join(dir, "operator")}
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary.Path, "./cmd/operator")
	build.Dir, build.Env = filepath.Join(r.Root, "e2e"), append(os.Environ(), env...)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the operator: %w\n%s", err, out)
	}
	source := release.Source{Version: "operator"}
	if r.Operator, err = source.Tag("localhost/backup"); err != nil {
		return "", err
	}
	return source.SaveImage(dir, r.Operator, binary)
}
