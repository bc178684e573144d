// Command kind runs the cases on a kind cluster that it creates and deletes. `make e2e-kind` runs it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/tools/release"
)

const (
	kindModule          = "sigs.k8s.io/kind@v0.33.0"
	certManagerManifest = "https://github.com/cert-manager/cert-manager/releases/download/v1.21.3/cert-manager.yaml"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "belay-kind-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	belay, archive, err := buildImage(ctx, dir)
	if err != nil {
		return err
	}
	// These are a release's flags, so that the image needs no C library and the two builds share their work.
	operator, err := belay.PackOperator(ctx, dir, "CGO_ENABLED=0", "GOOS=linux", "GOFLAGS=-trimpath")
	if err != nil {
		return err
	}

	// The user's own kubeconfig and kind clusters are left alone.
	name, kubeconfig := "--name="+cluster.UniqueName("belay"), filepath.Join(dir, "kubeconfig")
	defer func() {
		ctx := context.WithoutCancel(ctx)
		if err != nil {
			logs := cmp.Or(os.Getenv("BELAY_E2E_LOGS"), filepath.Join(belay.Root, "bin", "kind-logs"))
			err = errors.Join(err, kind(ctx, "export", "logs", name, logs))
		}
		err = errors.Join(err, kind(ctx, "delete", "cluster", name, "--kubeconfig="+kubeconfig))
	}()
	if err := kind(ctx, "create", "cluster", name, "--kubeconfig="+kubeconfig, "--image="+os.Getenv("KIND_NODE_IMAGE"), "--wait=5m", "--retain"); err != nil {
		return err
	}
	for _, path := range append(strings.Fields(os.Getenv("KIND_IMAGE_ARCHIVES")), archive, operator) {
		if err := kind(ctx, "load", "image-archive", name, path); err != nil {
			return err
		}
	}
	if belay.Cluster, err = cluster.Connect(kubeconfig); err != nil {
		return err
	}
	return test(ctx, belay)
}

func buildImage(ctx context.Context, dir string) (belay chart.Release, archive string, err error) {
	if belay.Root, err = programs.Root(); err != nil {
		return belay, "", err
	}
	source, err := release.Describe(ctx, belay.Root, "")
	if err != nil {
		return belay, "", err
	}
	if belay.Image, err = source.Tag(release.LocalRepository); err != nil {
		return belay, "", err
	}
	fmt.Println("Building", belay.Image)
	binary, err := source.Build(ctx, release.Platform{OS: "linux", Arch: runtime.GOARCH})
	if err != nil {
		return belay, "", err
	}
	archive, err = source.SaveImage(dir, belay.Image, binary)
	return belay, archive, err
}

func test(ctx context.Context, belay chart.Release) error {
	kubectl, err := programs.Kubectl.Find(ctx)
	if err != nil {
		return err
	}
	kubeconfig := "--kubeconfig=" + belay.Cluster.Kubeconfig
	manifest := cmp.Or(os.Getenv("CERT_MANAGER_MANIFEST"), certManagerManifest)
	for _, step := range []func() error{
		func() error { return belay.Cluster.InstallStockKinds(ctx) },
		func() error { return execute(ctx, kubectl, kubeconfig, "apply", "--server-side", "-f", manifest) },
		func() error {
			return execute(ctx, kubectl, kubeconfig, "-n", "cert-manager", "wait", "deployment", "--all", "--for=condition=Available", "--timeout=5m")
		},
		func() error { return belay.CreateNamespace(ctx) },
		func() error { return belay.AwaitCertManager(ctx) },
		func() error { return belay.Install(ctx, chart.SpareCases, "--set=log.level=debug", "--wait") },
		func() error { return belay.RunCases(ctx, os.Stdout, "-v") },
		func() error { return belay.Uninstall(ctx) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func kind(ctx context.Context, args ...string) error {
	if _, err := exec.LookPath("kind"); err == nil {
		return execute(ctx, "kind", args...)
	}
	return execute(ctx, "go", append([]string{"run", kindModule}, args...)...)
}

func execute(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
