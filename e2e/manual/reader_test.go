package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/hosting"
	"belay.dev/belay/e2e/internal/programs"
)

// reader is an admin who pastes a page into bash, from top to bottom.
type reader struct {
	*harness.Env
	// dir is the working directory. It is empty but for config, a link to the checkout's.
	dir     string
	environ []string
	unread  []block
}

// open reads a page, whose path is relative to the checkout. The test fails unless it gets to the page's end.
func open(e *harness.Env, page string) *reader {
	root, err := programs.Root()
	e.Must(err)
	text, err := os.ReadFile(filepath.Join(root, page))
	e.Must(err)
	r := &reader{Env: e, dir: e.T.TempDir(), unread: blocksOf(string(text))}
	e.Must(os.Symlink(filepath.Join(root, "config"), filepath.Join(r.dir, "config")))

	bin := e.T.TempDir()
	for name, find := range map[string]func(context.Context) (string, error){"belay": programs.Belay, "kubectl": programs.Kubectl.Find, "helm": programs.Helm.Find} {
		path, err := find(e.Ctx)
		e.Must(err)
		e.Must(os.Symlink(path, filepath.Join(bin, name)))
	}
	r.environ = append(os.Environ(),
		"PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"KUBECONFIG="+e.Cluster.Kubeconfig, "KUBECACHEDIR="+e.T.TempDir(),
		// Make passes this on to `make version`, which then names the image that the node has.
		"VERSION="+hosting.Version,
	)
	e.T.Cleanup(func() {
		if !e.T.Failed() && len(r.unread) > 0 {
			e.T.Errorf("nothing ran the block under %q in %s", r.unread[0].heading, page)
		}
	})
	return r
}

// follow pastes the blocks under a heading, which must be the next that has any.
func (r *reader) follow(heading string) {
	r.T.Helper()
	r.Expect(r.unread).NotTo(BeEmpty())
	r.Expect(r.unread[0].heading).To(Equal(heading))
	for len(r.unread) > 0 && r.unread[0].heading == heading {
		r.pasteNext()
	}
}

// pasteNext runs the next block. One of sh must succeed, and one of console must print what it shows.
func (r *reader) pasteNext() {
	r.T.Helper()
	b := r.next()
	if b.language == "sh" {
		r.run(b.text)
		return
	}
	r.Expect(b.language).To(Equal("console"), "a block under %q can't be pasted", b.heading)
	for _, x := range exchangesOf(b.text) {
		output, err := r.bash(x.command)
		if failed := err != nil; failed != x.showsError() || !x.shows(output) {
			r.T.Errorf("%s ended with the error %v and the output above, but the page shows\n%s", x.command, err, x.shown)
		}
	}
}

// skip passes over the next block, which must begin with that command.
func (r *reader) skip(command string) {
	r.T.Helper()
	r.Expect(r.next().text).To(HavePrefix(command))
}

func (r *reader) next() block {
	r.T.Helper()
	r.Expect(r.unread).NotTo(BeEmpty())
	b := r.unread[0]
	r.unread = r.unread[1:]
	return b
}

// run runs commands that must succeed, and returns what they printed.
func (r *reader) run(commands string) string {
	r.T.Helper()
	output, err := r.bash(commands)
	r.Must(err)
	return output
}

func (r *reader) bash(commands string) (output string, err error) {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.Ctx, 2*cluster.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", commands)
	cmd.Dir, cmd.Env, cmd.WaitDelay = r.dir, r.environ, time.Second
	out, err := cmd.CombinedOutput()
	r.T.Logf("%s $ %s\n%s", time.Now().Format(time.TimeOnly), strings.TrimSpace(commands), out)
	return string(out), err
}
