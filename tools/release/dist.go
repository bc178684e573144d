package release

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"
)

//go:embed goreleaser.yaml
var goreleaserConfig string

// Dist is what users download: an archive for each platform, the chart, a krew manifest and checksums.
type Dist struct {
	// Goreleaser is the program's path.
	Goreleaser string
	Platforms  []Platform
	// Repository holds the chart's default image.
	Repository string
	// DownloadURL is where the krew manifest expects the archives. It may be empty.
	DownloadURL string
}

// Write builds the source into dir, beside the images that may be there already.
func (d Dist) Write(ctx context.Context, s Source, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	chart, err := s.chart(d.Repository)
	if err != nil {
		return fmt.Errorf("packaging the chart: %w", err)
	}
	chartPath := filepath.Join(dir, "belay-"+s.chartVersion()+".tgz")
	if err := os.WriteFile(chartPath, chart, 0o644); err != nil {
		return err
	}

	// goreleaser wants a folder to itself, and leaves its working files there.
	work, err := os.MkdirTemp(dir, ".goreleaser-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := d.goreleaser(ctx, s, work, chartPath); err != nil {
		return err
	}
	made, _ := filepath.Glob(filepath.Join(work, "*.tar.gz"))
	for _, path := range append(made, filepath.Join(work, "SHA256SUMS"), filepath.Join(work, "krew", "belay.yaml")) {
		if err := os.Rename(path, filepath.Join(dir, filepath.Base(path))); err != nil {
			return err
		}
	}
	return nil
}

func (d Dist) goreleaser(ctx context.Context, s Source, work, chartPath string) error {
	root, err := filepath.Abs(s.Dir)
	if err != nil {
		return err
	}
	// goreleaser finds extra files only by a path from the checkout.
	if chartPath, err = filepath.Rel(root, chartPath); err != nil {
		return err
	}
	if d.DownloadURL != "" {
		d.DownloadURL = strings.TrimSuffix(d.DownloadURL, "/") + "/"
	}
	var config bytes.Buffer
	if err := template.Must(template.New("").Delims("[[", "]]").Parse(goreleaserConfig)).Execute(&config, struct {
		Dist
		Work, Chart, Version, LinkFlags string
		Time                            time.Time
	}{d, work, chartPath, s.chartVersion(), s.linkFlags(), s.Time.UTC()}); err != nil {
		return err
	}
	// A snapshot needs no tag and publishes nothing.
	cmd := exec.CommandContext(ctx, d.Goreleaser, "release", "--snapshot", "--config=-")
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = root, &config, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("goreleaser: %w", err)
	}
	return nil
}
