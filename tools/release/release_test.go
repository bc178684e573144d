package release_test

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	. "github.com/onsi/gomega"

	"belay.dev/belay/tools/release"
)

var source = release.Source{Dir: "../..", Version: "v1.2.3-rc.1", Commit: "abc", Time: time.Unix(1e9, 0)}

// binaries are scripts that print their platform. e2e/install packs the real program.
func binaries(t *testing.T, platforms string) []release.Binary {
	g := NewWithT(t)
	list, err := release.ParsePlatforms(platforms)
	g.Expect(err).NotTo(HaveOccurred())
	var binaries []release.Binary
	for _, platform := range list {
		path := filepath.Join(t.TempDir(), "program")
		g.Expect(os.WriteFile(path, []byte("#!/bin/sh\necho "+platform.OS+"/"+platform.Arch), 0o600)).To(Succeed())
		binaries = append(binaries, release.Binary{Platform: platform, Path: path})
	}
	return binaries
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), "%s", out)
	return strings.TrimSpace(string(out))
}

func TestVersionFollowsTheCheckout(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	describe := func(override string) (string, error) {
		source, err := release.Describe(t.Context(), dir, override)
		return source.Version + " " + source.Commit, err
	}
	g.Expect(describe("")).To(Equal("v0.0.0-dev "))

	run(t, dir, "git", "init")
	run(t, dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "First")
	commit := run(t, dir, "git", "rev-parse", "HEAD")
	g.Expect(describe("")).To(Equal("v0.0.0-dev.g" + commit[:12] + " " + commit))

	run(t, dir, "git", "tag", "v1.0.0-rc.1")
	run(t, dir, "git", "tag", "v1.0.0")
	g.Expect(describe("")).To(Equal("v1.0.0 " + commit))

	g.Expect(os.WriteFile(filepath.Join(dir, "new.go"), nil, 0o600)).To(Succeed())
	g.Expect(describe("")).To(Equal("v0.0.0-dev.g" + commit[:12] + ".dirty " + commit + "-dirty"))
	g.Expect(describe("v2.0.0")).To(Equal("v2.0.0 " + commit + "-dirty"))
	_, err := describe("2.0")
	g.Expect(err).To(MatchError(ContainSubstring("is not like v1.2.3")))
}

func TestPushedImageHasEachPlatformAndTheSameDigestEachTime(t *testing.T) {
	g := NewWithT(t)
	for _, credentials := range []string{"HOME", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		t.Setenv(credentials, filepath.Join(t.TempDir(), "none"))
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := source.Tag(server.Listener.Addr().String() + "/belay")
	g.Expect(err).NotTo(HaveOccurred())

	digest, err := source.Push(t.Context(), tag, binaries(t, "linux/amd64, linux/arm64"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(source.Push(t.Context(), tag, binaries(t, "linux/amd64 linux/arm64"))).To(Equal(digest))

	index, err := remote.Index(tag)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(validate.Index(index)).To(Succeed())
	manifest, err := index.IndexManifest()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(manifest.Manifests).To(HaveExactElements(HaveField("Platform.Architecture", "amd64"), HaveField("Platform.Architecture", "arm64")))
}

func TestBadInputIsNamed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(release.ParsePlatforms("amd64")).Error().To(MatchError(ContainSubstring("not like linux/amd64")))
	g.Expect(source.Tag("example.com/belay:v1")).Error().To(MatchError(ContainSubstring("no tag or digest")))
	g.Expect(source.Image(binaries(t, "darwin/arm64")[0])).Error().To(MatchError(ContainSubstring("needs a linux binary")))
}
