package release_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"belay.dev/belay/tools/release"
)

// standIn is a checkout with the real chart and a program that builds in a moment.
func standIn(t *testing.T) release.Source {
	g, checkout := NewWithT(t), source
	checkout.Dir = t.TempDir()
	g.Expect(os.CopyFS(checkout.Dir, fstest.MapFS{
		"go.mod":                      {Data: []byte("module belay.dev/belay\n\ngo 1.26\n")},
		"README.md":                   {Data: []byte("# Belay\n")},
		"internal/version/version.go": {Data: []byte("package version\n\nvar version string\n\nfunc Print() { println(version) }\n")},
		"cmd/belay/main.go":           {Data: []byte("package main\n\nimport \"belay.dev/belay/internal/version\"\n\nfunc main() { version.Print() }\n")},
	})).To(Succeed())
	g.Expect(os.CopyFS(filepath.Join(checkout.Dir, "config", "chart"), os.DirFS("../../config/chart"))).To(Succeed())
	return checkout
}

func TestDistIsCompleteAndReproducible(t *testing.T) {
	goreleaser, helm := os.Getenv("GORELEASER"), os.Getenv("HELM")
	if goreleaser == "" || helm == "" {
		t.Skip("make check-dist runs this, with $GORELEASER and $HELM")
	}
	g := NewWithT(t)
	write := func() string {
		checkout := standIn(t)
		dir := filepath.Join(checkout.Dir, "dist", checkout.Version)
		g.Expect(release.Dist{
			Goreleaser: goreleaser, Repository: "example.com/belay", DownloadURL: "https://example.com/v1/",
			Platforms: []release.Platform{{OS: runtime.GOOS, Arch: runtime.GOARCH}, {OS: "windows", Arch: "amd64"}},
		}.Write(t.Context(), checkout, dir)).To(Succeed())
		return dir
	}
	dir := write()
	sums := run(t, dir, "cat", "SHA256SUMS")
	g.Expect(run(t, write(), "cat", "SHA256SUMS")).To(Equal(sums))

	archive, chart := "belay_v1.2.3-rc.1_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz", "belay-1.2.3-rc.1.tgz"
	files := []string{archive, chart, "belay_v1.2.3-rc.1_windows_amd64.tar.gz"}
	g.Expect(strings.Fields(run(t, dir, "ls", "-A"))).To(ConsistOf(append(files, "SHA256SUMS", "belay.yaml")))
	sum := map[string]string{}
	for _, name := range files {
		content, err := os.ReadFile(filepath.Join(dir, name))
		g.Expect(err).NotTo(HaveOccurred())
		sum[name] = fmt.Sprintf("%x", sha256.Sum256(content))
		g.Expect(sums).To(ContainSubstring(sum[name] + "  " + name))
	}

	run(t, dir, "tar", "xzf", archive)
	g.Expect(run(t, dir, "./belay")).To(Equal("v1.2.3-rc.1"))
	g.Expect(run(t, dir, "cat", "belay.yaml")).To(And(
		MatchRegexp(`uri: https://example.com/v1/%s\s+sha256: %s`, archive, sum[archive]),
		ContainSubstring("bin: belay.exe"),
		ContainSubstring("version: v1.2.3-rc.1"),
	))
	g.Expect(run(t, dir, helm, "template", chart, "--include-crds")).To(And(
		ContainSubstring(`image: "example.com/belay:v1.2.3-rc.1"`),
		ContainSubstring("kind: CustomResourceDefinition"),
	))
}
