package install

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/programs"
)

var (
	readmePolicy = regexp.MustCompile("(?s)```yaml\n(apiVersion: belay.dev/.*?)```")
	readmeSteps  = regexp.MustCompile("(?s)```sh\n(belay check .*?)```")
)

// followReadme pastes the README's commands into a shell, for each of its policies.
func (s *site) followReadme() {
	readme, err := os.ReadFile(filepath.Join(s.belay.Root, "README.md"))
	s.Must(err)
	policies, steps := readmePolicy.FindAllStringSubmatch(string(readme), -1), readmeSteps.FindStringSubmatch(string(readme))
	s.Expect(policies).To(HaveLen(3))
	s.Expect(steps).NotTo(BeEmpty())

	belay, err := programs.Belay(s.Ctx)
	s.Must(err)
	kubectl, err := programs.Kubectl.Find(s.Ctx)
	s.Must(err)
	dir := s.T.TempDir()
	s.Must(os.Symlink(belay, filepath.Join(dir, "belay")))
	s.Must(os.Symlink(kubectl, filepath.Join(dir, "kubectl")))
	paste := func(commands string) string {
		shell := s.Command("sh", "-ec", commands)
		shell.Dir, shell.Env = dir, append(shell.Env, "PATH="+dir)
		out, err := shell.CombinedOutput()
		s.Expect(err).NotTo(HaveOccurred(), string(out))
		return string(out)
	}
	for _, policy := range policies {
		s.Must(os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(policy[1]), 0o600))
		if strings.Contains(policy[1], "OwnershipPolicy") {
			s.Expect(paste("kubectl apply -f policy.yaml --dry-run=server")).To(And(ContainSubstring("Warning"), ContainSubstring("--rbac")))
		}
		paste(steps[1])
		s.Expect(paste("kubectl apply -f policy.yaml")).To(HaveSuffix(" unchanged\n"))
	}

	source := harness.ConfigMap(s.Namespace().Name, "db")
	dispatched := harness.Marked(harness.Secret(s.Namespace().Name, "db"), s.Mark(source))
	s.Create(source, dispatched)
	s.Bound(source, dispatched)
	s.Delete(source)
	s.Gone(dispatched, source)
}
