package programs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

// machine is an empty machine: a checkout that pins the program "greet", a PATH with only Go, and an empty cache.
type machine struct {
	*WithT
	dir   string
	greet Program
}

func newMachine(t *testing.T) *machine {
	m := &machine{WithT: NewWithT(t), dir: t.TempDir()}
	m.greet = Program{Name: "greet", Conda: "greet=1.0", Go: &GoBuild{Module: "greet", Version: "2.0", Package: "."}, controlPlane: true}
	goEnv, err := exec.Command("go", "env", "GOROOT", "GOCACHE").Output()
	m.Expect(err).NotTo(HaveOccurred())
	goRoot, goCache, _ := strings.Cut(strings.TrimSpace(string(goEnv)), "\n")
	t.Setenv("GOCACHE", goCache)
	t.Setenv("HOST_PATH", os.Getenv("PATH"))
	t.Setenv("PATH", filepath.Join(m.dir, "path")+string(os.PathListSeparator)+filepath.Join(goRoot, "bin"))
	t.Setenv("HOME", m.dir)
	t.Setenv("XDG_CACHE_HOME", filepath.Join(m.dir, "cache"))
	t.Setenv("BELAY_ASSETS", "")
	t.Setenv("BELAY_KUBERNETES", "")
	m.write("cmd/belay/main.go", "")
	m.write("e2e/tools/greet/go.mod", "module greet\n")
	m.write("e2e/tools/greet/main.go", "package main\n\nfunc main() {}\n")
	t.Chdir(filepath.Join(m.dir, "e2e"))
	return m
}

func (m *machine) write(name, text string) string {
	path := filepath.Join(m.dir, name)
	m.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
	m.Expect(os.WriteFile(path, []byte(text), 0o755)).To(Succeed())
	return path
}

// installer puts on PATH a micromamba that installs greet, notes the run and exits with status.
func (m *machine) installer(status string) {
	m.write("path/micromamba", `#!/bin/sh
PATH=$HOST_PATH
echo "$@" >> "$HOME/runs"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && touch "$2/bin/greet" && chmod +x "$2/bin/greet"
exit `+status+"\n")
}

var (
	fromConda = HaveSuffix("/belay/conda/greet-1.0/bin/greet")
	fromGo    = HaveSuffix("/belay/go/greet-2.0/greet")
)

func TestEachSourceOutranksTheNext(t *testing.T) {
	m := newMachine(t)
	m.Expect(m.greet.Find(t.Context())).To(And(fromGo, BeARegularFile()))
	m.installer("0")
	m.Expect(m.greet.Find(t.Context())).To(fromConda)
	onPath := m.write("path/greet", "")
	m.Expect(m.greet.Find(t.Context())).To(Equal(onPath))
	asset := m.write("assets/greet", "")
	t.Setenv("BELAY_ASSETS", filepath.Dir(asset))
	m.Expect(m.greet.Find(t.Context())).To(Equal(asset))

	t.Setenv("BELAY_KUBERNETES", "1.37")
	m.Expect(m.greet.Find(t.Context())).To(fromGo)
	t.Setenv("BELAY_KUBERNETES", "1.34")
	m.Expect(m.greet.Find(t.Context())).To(fromConda)
	t.Setenv("BELAY_KUBERNETES", "1.2")
	m.Expect(m.greet.Find(t.Context())).Error().To(MatchError(ContainSubstring("use 1.34 or 1.37")))
}

func TestAFailedInstallIsNotTrustedAndFallsBackToGo(t *testing.T) {
	m := newMachine(t)
	m.installer("1")
	m.Expect(m.greet.Find(t.Context())).To(fromGo)
	m.Expect(m.greet.Find(t.Context())).To(fromGo)
}

func TestConcurrentCallersInstallOnce(t *testing.T) {
	m := newMachine(t)
	m.installer("0")
	paths := make([]string, 4)
	var callers sync.WaitGroup
	for i := range paths {
		callers.Go(func() { paths[i], _ = m.greet.Find(t.Context()) })
	}
	callers.Wait()
	m.Expect(paths).To(HaveEach(fromConda))
	m.Expect(os.ReadFile(filepath.Join(m.dir, "runs"))).To(MatchRegexp(`^create .* --override-channels --channel conda-forge greet=1\.0\n$`))
}

// The version names the cached build, so a module updated without it would never be built.
func TestTheCatalogNamesTheVersionsThatTheModulesPin(t *testing.T) {
	g := NewWithT(t)
	for _, p := range []Program{Etcd, APIServer, ControllerManager, Kubectl, Helm} {
		module, _, _ := strings.Cut(p.Go.Package, "/cmd/")
		g.Expect(os.ReadFile(filepath.Join("..", "..", "tools", p.Go.Module, "go.mod"))).To(And(
			ContainSubstring(module+" v"+p.Go.Version), ContainSubstring(p.Go.Package+"\n")), p.Name)
	}
}
