package chaos

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/harness"
)

func TestAShortRunFindsNothingWrong(t *testing.T) {
	if os.Getenv("BELAY_E2E_KUBECONFIG") != "" {
		t.Skip("needs a control plane of its own")
	}
	g := NewWithT(t)
	report, err := Run(t.Context(), Options{Seed: 1, Operations: 250, Kills: 6, APIServerRestarts: 1, Race: true, Timers: new(harness.ShortTimers()), Progress: t.Output()})
	g.Expect(err).NotTo(HaveOccurred())
	t.Log(report)
	g.Expect(report.Passed()).To(BeTrue())
	g.Expect(report.ByBelay).To(BeNumerically(">", 0), "a run in which Belay deletes nothing proves nothing")
}
