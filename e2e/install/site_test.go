// Package install tests the chart and the kustomize manifests on a control plane
// with the real cert-manager, and a stand-in for the kubelet.
package install

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"k8s.io/klog/v2"

	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/hosting"
	"belay.dev/belay/e2e/internal/node"
	"belay.dev/belay/tools/release"
)

func TestMain(m *testing.M) {
	// Parts of cert-manager log here, whichever logger they are given.
	klog.SetLogger(logr.Discard())
	harness.Main(m)
}

// site is a cluster with one node that has Belay's image, and nothing installed.
type site struct{ *hosting.Site }

func newSite(t *testing.T, apiServerFlags ...string) *site {
	s := &site{hosting.New(t, apiServerFlags...)}
	s.LoadBelay(release.LocalRepository)
	return s
}

// passCases runs the cases whose names start with prefix against the release. None may skip.
func (s *site) passCases(prefix string) error {
	var output bytes.Buffer
	// That founding case reads the files of volumes, so it runs only on a plane that the cases start themselves.
	err := s.Release.RunCases(s.Ctx, &output, "-v", "-run=^"+prefix, "-skip=^TestFounding$/-DeletedNamespace$")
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

// replicas waits until exactly count Pods run, all ready, and returns them.
func (s *site) replicas(count int) (pods []*node.Pod) {
	s.T.Helper()
	s.Eventually(func() []bool {
		pods = s.Node.Running()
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
		for _, pod := range s.Node.Running() {
			log, _ := pod.Log()
			logs += log
		}
		return logs
	}).Should(ContainSubstring(text))
}
