package version

import (
	"runtime/debug"
	"testing"

	. "github.com/onsi/gomega"
)

func TestReportsOnlyWhatTheBuildRecorded(t *testing.T) {
	checkout := func(version, modified string) debug.BuildInfo {
		return debug.BuildInfo{
			Main:     debug.Module{Version: version},
			Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}, {Key: "vcs.modified", Value: modified}},
		}
	}
	for name, tc := range map[string]struct {
		linkedVersion, linkedCommit string
		build                       debug.BuildInfo
		version, commit             string
	}{
		"release":          {"v1.2.3", "def", checkout("v0.0.1", "false"), "v1.2.3", "def"},
		"clean checkout":   {"", "", checkout("v1.2.3", "false"), "v1.2.3", "abc"},
		"changed checkout": {"", "", checkout("v1.2.3+dirty", "true"), "v1.2.3+dirty", "abc-dirty"},
		"module":           {"", "", debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}}, "v1.2.3", "unknown"},
		"-buildvcs=false":  {"", "", debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}, "devel", "unknown"},
		"no build info":    {"", "", debug.BuildInfo{}, "devel", "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			info := describe(tc.linkedVersion, tc.linkedCommit, &tc.build)
			NewWithT(t).Expect([]string{info.Version, info.Commit}).To(Equal([]string{tc.version, tc.commit}))
		})
	}
}
