// Package hosting gives a test a control plane that can run Belay's chart: it has a
// stand-in for the kubelet, and the real cert-manager on request.
package hosting

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/go-logr/logr"
	"github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/certmanager"
	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/node"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/tools/release"
)

// Version is the tag of Belay's image, and the chart's default.
const Version = "v0.0.0-dev"

// Site is a cluster with one node, and nothing installed.
type Site struct {
	*harness.Env
	Release chart.Release
	Node    *node.Node
}

// New starts a cluster for this test alone.
func New(t *testing.T, apiServerFlags ...string) *Site {
	g := gomega.NewWithT(t)
	dir, err := plane.NewDir()
	g.Expect(err).NotTo(gomega.HaveOccurred())
	n, err := node.New(dir)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	// This runs last, and also if the test is skipped.
	t.Cleanup(func() {
		_ = n.Stop()
		if !t.Failed() && os.Getenv("BELAY_E2E_LOGS") == "" {
			_ = os.RemoveAll(dir)
		}
	})
	flags := append(apiServerFlags, n.APIServerFlag())
	s := &Site{Env: harness.Own(t, harness.Options{NoBelay: true, Plane: plane.Options{Dir: dir, APIServerFlags: flags}}), Node: n}
	n.Start(s.Cluster)
	t.Cleanup(func() {
		if err := n.Stop(); err != nil {
			t.Error(err)
		}
	})

	s.Release.Cluster = s.Cluster
	s.Release.Root, err = programs.Root()
	s.Must(err)
	return s
}

// LoadBelay packs the binary that the other tests run as `make image` packs a release, and gives the node that image.
func (s *Site) LoadBelay(repository string) {
	binary, err := programs.Belay(s.Ctx)
	s.Must(err)
	source := release.Source{Version: Version}
	s.Release.Image, err = source.Tag(repository)
	s.Must(err)
	archive, err := source.SaveImage(s.T.TempDir(), s.Release.Image, release.Binary{Platform: release.Platform{OS: "linux", Arch: runtime.GOARCH}, Path: binary})
	s.Must(err)
	s.Must(s.Node.Load(archive, s.Release.Image))
}

// LoadOperator gives the node the image of e2e/cmd/operator, which Release.Operator then names.
func (s *Site) LoadOperator() {
	archive, err := s.Release.PackOperator(s.Ctx, s.T.TempDir())
	s.Must(err)
	s.Must(s.Node.Load(archive, s.Release.Operator))
}

// ApplyCRDs applies the definitions in a folder, and waits until they are established.
func (s *Site) ApplyCRDs(dir string) {
	out, err := s.Kubectl("", "apply", "--server-side", "-f", dir)
	s.Expect(err).NotTo(gomega.HaveOccurred(), out)
	s.Eventually(func() error {
		_, err := s.Kubectl("", "wait", "--for=condition=Established", "-f", dir)
		return err
	}).Should(gomega.Succeed())
}

// InstallCertManagerCRDs applies cert-manager's definitions.
func (s *Site) InstallCertManagerCRDs() {
	dir, err := certmanager.CRDFolder(s.Ctx)
	s.Must(err)
	s.ApplyCRDs(dir)
}

// StartCertManager runs cert-manager's controllers until the test ends.
func (s *Site) StartCertManager() {
	log, err := os.Create(filepath.Join(s.Plane.Dir, "cert-manager.log"))
	s.Must(err)
	stop, err := certmanager.Start(s.Cluster, logr.FromSlogHandler(slog.NewTextHandler(log, nil)))
	s.Must(err)
	s.T.Cleanup(func() {
		if err := stop(); err != nil {
			s.T.Error(err)
		}
		_ = log.Close()
	})
}
