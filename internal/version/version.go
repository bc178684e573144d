// Package version says which build of Belay this is. It never guesses: what the
// build didn't record is reported as unknown.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Set by the linker in release builds. A commit ends in "-dirty" if the checkout had changes.
var version, commit string

// Info describes a build.
type Info struct {
	// Version is a semantic version, or "devel" if the build recorded none.
	Version string `json:"version"`
	// Commit is the Git commit, or "unknown". It ends in "-dirty" if the checkout had changes.
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Get describes the running program.
func Get() Info {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}
	return describe(version, commit, build)
}

func describe(version, commit string, build *debug.BuildInfo) Info {
	if version == "" {
		version = build.Main.Version
	}
	if version == "" || version == "(devel)" {
		version = "devel"
	}
	if commit == "" {
		commit = recordedCommit(build.Settings)
	}
	return Info{Version: version, Commit: commit, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
}

func recordedCommit(settings []debug.BuildSetting) string {
	revision, suffix := "unknown", ""
	for _, setting := range settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			suffix = "-dirty"
		}
	}
	return revision + suffix
}

func (i Info) String() string {
	return fmt.Sprintf("%s (commit %s, %s, %s)", i.Version, i.Commit, i.Go, i.Platform)
}
