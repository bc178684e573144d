package release

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Dist writes into dir an archive of each binary, the chart, a krew manifest and
// their checksums. The chart's default image is in repository. The manifest
// expects the archives under downloadURL, which may be empty.
func (s Source) Dist(dir, repository, downloadURL string, binaries []Binary) error {
	files := map[string][]byte{}
	plugin := newKrewPlugin(s.Version)
	for _, binary := range binaries {
		archive, err := s.archive(binary)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("belay_%s_%s_%s.tar.gz", s.Version, binary.OS, binary.Arch)
		files[name] = archive
		if downloadURL != "" {
			name = strings.TrimSuffix(downloadURL, "/") + "/" + name
		}
		plugin.add(binary.Platform, name, checksum(archive))
	}

	var err error
	if files["belay.yaml"], err = yaml.Marshal(plugin); err != nil {
		return fmt.Errorf("writing the krew manifest: %w", err)
	}
	if files["belay-"+s.chartVersion()+".tgz"], err = s.chart(repository); err != nil {
		return fmt.Errorf("packaging the chart: %w", err)
	}

	var sums bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(&sums, "%s  %s\n", checksum(files[name]), name)
	}
	files["SHA256SUMS"] = sums.Bytes()

	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (s Source) archive(binary Binary) ([]byte, error) {
	program, err := os.ReadFile(binary.Path)
	if err != nil {
		return nil, err
	}
	entries := []entry{{binary.program(), program, 0o755}}
	for _, name := range []string{"LICENSE", "README.md"} {
		text, err := os.ReadFile(filepath.Join(s.Dir, name))
		if os.IsNotExist(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, entry{name, text, 0o644})
	}
	return s.pack(entries...)
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
