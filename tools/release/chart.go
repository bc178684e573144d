package release

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// LocalRepository is the chart's default image. No registry serves it, so it can only be one that was loaded onto the nodes.
const LocalRepository = "localhost/belay"

func (s Source) chartVersion() string { return strings.TrimPrefix(s.Version, "v") }

// chart packs the chart with this version and repository as its defaults. Unlike
// helm package, it can set a value, and it needs no Helm.
func (s Source) chart(repository string) ([]byte, error) {
	edits := []struct{ file, old, new string }{
		{"Chart.yaml", "\nversion: 0.0.0-dev\n", "\nversion: " + s.chartVersion() + "\n"},
		{"Chart.yaml", "\nappVersion: v0.0.0-dev\n", "\nappVersion: " + s.Version + "\n"},
		{"values.yaml", "repository: " + LocalRepository + "\n", "repository: " + repository + "\n"},
	}
	var entries []entry
	chart := os.DirFS(filepath.Join(s.Dir, "config", "chart"))
	err := fs.WalkDir(chart, ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		content, err := fs.ReadFile(chart, path)
		if err != nil {
			return err
		}
		for _, edit := range edits {
			if edit.file != path {
				continue
			}
			if !bytes.Contains(content, []byte(edit.old)) {
				return fmt.Errorf("%s lacks the line %q", path, strings.TrimSpace(edit.old))
			}
			content = bytes.Replace(content, []byte(edit.old), []byte(edit.new), 1)
		}
		entries = append(entries, entry{"belay/" + path, content, 0o644})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.pack(entries...)
}
