// Package release builds what Belay ships: binaries, images, archives and a krew
// manifest. The same commit and Go version give the same bytes. It is in a module
// of its own, so that the product doesn't depend on what builds it.
//
// goreleaser makes the archives. Images are put together here, because goreleaser
// needs Docker for them, and ko needs a registry to pull a base image from.
package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Source is a checkout, and what a build from it says about itself.
type Source struct {
	Dir     string
	Version string
	// Commit is empty outside Git. It ends in "-dirty" if the checkout has changes.
	Commit string
	// Time is the commit's, and dates every file in place of the clock.
	Time time.Time
}

// A version has to suit Helm, krew and an image tag alike, so it has no "+".
var versionPattern = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$`)

// Describe asks Git about the checkout in dir. An empty version means the tag
// of an unchanged checkout, or else a development version that names the commit.
func Describe(ctx context.Context, dir, version string) (Source, error) {
	source := Source{Dir: dir, Version: "v0.0.0-dev", Time: time.Unix(0, 0).UTC()}
	// Git would otherwise describe whichever repository an unpacked archive lies in.
	if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
		if err := source.readGit(ctx); err != nil {
			return Source{}, err
		}
	}
	if version != "" {
		source.Version = version
	}
	if !versionPattern.MatchString(source.Version) {
		return Source{}, fmt.Errorf("the version %q is not like v1.2.3 or v1.2.3-rc.1", source.Version)
	}
	return source, nil
}

func (s *Source) readGit(ctx context.Context) error {
	head, err := s.git(ctx, "log", "-1", "--no-show-signature", "--format=%H %ct")
	if err != nil {
		return err
	}
	commit, stamp, _ := strings.Cut(head, " ")
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	if err != nil {
		return fmt.Errorf("reading the commit's time: %w", err)
	}
	changes, err := s.git(ctx, "status", "--porcelain")
	if err != nil {
		return err
	}
	tags, err := s.git(ctx, "-c", "versionsort.suffix=-", "tag", "--points-at", "HEAD", "--sort=-version:refname", "--list", "v[0-9]*")
	if err != nil {
		return err
	}

	s.Commit, s.Time = commit, time.Unix(seconds, 0).UTC()
	s.Version += ".g" + commit[:12]
	if changes != "" {
		s.Commit += "-dirty"
		s.Version += ".dirty"
	} else if tags != "" {
		s.Version, _, _ = strings.Cut(tags, "\n")
	}
	return nil
}

func (s *Source) git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = s.Dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}
