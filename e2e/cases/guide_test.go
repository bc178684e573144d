package cases

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/sandbox"
)

// guideStep matches a block of commands and, if one follows at once, the block of what they print.
var guideStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

func TestOwnOperatorGuideWorksInTheSandbox(t *testing.T) {
	if os.Getenv("BELAY_E2E_KUBECONFIG") != "" {
		t.Skip("needs the sandbox, not the cluster of $BELAY_E2E_KUBECONFIG")
	}
	t.Parallel()
	g := NewWithT(t)
	guide, err := os.ReadFile("../../docs/your-own-operator.md")
	g.Expect(err).NotTo(HaveOccurred())
	steps := guideStep.FindAllStringSubmatch(string(guide), -1)
	g.Expect(steps).NotTo(BeEmpty())
	g.Expect(steps[len(steps)-1][2]).NotTo(BeEmpty(), "the guide ends by showing its result")

	s, err := sandbox.Start(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(s.Close()).To(Succeed()) })
	dir, cache := t.TempDir(), t.TempDir()
	for _, step := range steps {
		commands, want := step[1], step[2]
		ctx, cancel := context.WithTimeout(t.Context(), 2*cluster.Patience)
		cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", commands)
		var problems strings.Builder
		cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = dir, append(s.Environ(), "KUBECACHEDIR="+cache), &problems, time.Second
		out, err := cmd.Output()
		cancel()
		t.Logf("%s\n%s%s", commands, out, problems.String())
		g.Expect(err).NotTo(HaveOccurred())
		if want != "" {
			g.Expect(string(out)).To(Equal(want))
		}
	}
}
