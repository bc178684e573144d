package process_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/process"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "parent" {
		child, err := process.Start(os.Args[2], "sleep", "120")
		if err != nil {
			panic(err)
		}
		fmt.Println(child.PID())
		time.Sleep(2 * time.Minute)
		return
	}
	os.Exit(m.Run())
}

func TestAChildEndsWhenItsParentIsKilled(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	log := filepath.Join(t.TempDir(), "log")
	parent, err := process.Start(log, os.Args[0], "parent", log)
	g.Expect(err).NotTo(HaveOccurred())
	defer parent.Kill()
	g.Eventually(func() ([]byte, error) { return os.ReadFile(log) }).Should(HaveSuffix("\n"))
	pid, _ := os.ReadFile(log)
	// A zombie's command line is empty too.
	commandLine := func() []byte {
		text, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline")
		return text
	}
	g.Eventually(commandLine).Should(ContainSubstring("sleep"))

	parent.Kill()
	g.Eventually(commandLine).Should(BeEmpty())
}

func TestAProgramThatFailsToStartIsReportedWithItsLog(t *testing.T) {
	g := NewWithT(t)
	log := filepath.Join(t.TempDir(), "log")
	p, err := process.Start(log, "sh", "-c", "echo unknown flag >&2; exit 2")
	g.Expect(err).NotTo(HaveOccurred())

	err = p.Await(t.Context(), func(context.Context) error { return errors.New("refused") })
	g.Expect(err).To(MatchError(And(ContainSubstring("exit status 2"), ContainSubstring("unknown flag"), ContainSubstring(log))))
}
