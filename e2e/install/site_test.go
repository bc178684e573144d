// Package install tests the chart and the kustomize manifests on a control plane
// with the real cert-manager, and a stand-in for the kubelet.
package install

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"k8s.io/klog/v2"

	"belay.dev/belay/e2e/internal/certmanager"
	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/node"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/tools/release"
)

func TestMain(m *testing.M) {
	// Parts of cert-manager log here, whichever logger they are given.
	klog.SetLogger(logr.Discard())
	harness.Main(m)
}

// site is a cluster with one node that has Belay's image, and nothing installed.
type site struct {
	*harness.Env
	belay chart.Release
	node  *node.Node
}

func newSite(t *testing.T, apiServerFlags ...string) *site {
	g := NewWithT(t)
	dir, err := plane.NewDir()
	g.Expect(err).NotTo(HaveOccurred())
	n, err := node.New(dir)
	g.Expect(err).NotTo(HaveOccurred())
	// This runs last, and also if the test is skipped.
	t.Cleanup(func() {
		_ = n.Stop()
		if !t.Failed() && os.Getenv("BELAY_E2E_LOGS") == "" {
			_ = os.RemoveAll(dir)
		}
	})
	flags := append(apiServerFlags, n.APIServerFlag())
	s := &site{Env: harness.Own(t, harness.Options{NoBelay: true, Plane: plane.Options{Dir: dir, APIServerFlags: flags}}), node: n}
	n.Start(s.Cluster)
	t.Cleanup(func() {
		if err := n.Stop(); err != nil {
			t.Error(err)
		}
	})

	s.belay.Cluster = s.Cluster
	s.belay.Root, err = programs.Root()
	s.Must(err)
	s.loadImage()
	return s
}

// loadImage packs the binary that the other tests run as `make image` packs a release, under the chart's default name.
func (s *site) loadImage() {
	binary, err := programs.Belay(s.Ctx)
	s.Must(err)
	source := release.Source{Version: "v0.0.0-dev"}
	s.belay.Image, err = source.Tag(release.LocalRepository)
	s.Must(err)
	archive, err := source.SaveImage(s.T.TempDir(), s.belay.Image, release.Binary{Platform: release.Platform{OS: "linux", Arch: runtime.GOARCH}, Path: binary})
	s.Must(err)
	s.Must(s.node.Load(archive, s.belay.Image))
}

// passCases runs the cases whose names start with prefix against the release. None may skip.
func (s *site) passCases(prefix string) error {
	var output bytes.Buffer
	err := s.belay.RunCases(s.Ctx, &output, "-v", "-run=^"+prefix)
	if err == nil && (!strings.Contains(output.String(), "\n--- PASS: "+prefix) || strings.Contains(output.String(), "--- SKIP")) {
		err = errors.New("not every case ran")
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, &output)
	}
	return nil
}

func (s *site) kubectl(args ...string) string {
	s.T.Helper()
	out, err := s.Kubectl("", args...)
	s.Expect(err).NotTo(HaveOccurred(), out)
	return out
}

func (s *site) applyCRDs(dir string) {
	s.kubectl("apply", "--server-side", "-f", dir)
	s.Eventually(func() error {
		_, err := s.Kubectl("", "wait", "--for=condition=Established", "-f", dir)
		return err
	}).Should(Succeed())
}

func (s *site) installCertManagerCRDs() {
	dir, err := certmanager.CRDFolder(s.Ctx)
	s.Must(err)
	s.applyCRDs(dir)
}

func (s *site) startCertManager() {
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

// replicas waits until exactly count Pods run, all ready, and returns them.
func (s *site) replicas(count int) (pods []*node.Pod) {
	s.T.Helper()
	s.Eventually(func() []bool {
		pods = s.node.Running()
		ready := []bool{}
		for _, pod := range pods {
			ready = append(ready, pod.Ready())
		}
		return ready
	}).Should(And(HaveLen(count), Not(ContainElement(false))))
	return pods
}

// logsSay waits until a running Pod has logged text.
func (s *site) logsSay(text string) {
	s.T.Helper()
	s.Eventually(func() (logs string) {
		for _, pod := range s.node.Running() {
			log, _ := pod.Log()
			logs += log
		}
		return logs
	}).Should(ContainSubstring(text))
}
