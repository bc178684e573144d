package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"

	"belay.dev/belay/e2e/internal/founding"
	"belay.dev/belay/e2e/internal/harness"
)

// The scenarios state their outcomes and check them. Without a policy for its
// namespaces, a run never reaches the Belay that shares the cluster.
func TestFounding(t *testing.T) {
	t.Parallel()
	for _, scenario := range founding.Scenarios {
		for name, withBelay := range map[string]bool{"WithoutBelay": false, "WithBelay": true} {
			t.Run(scenario.Letter+"-"+scenario.Name+"/"+name, func(t *testing.T) {
				share := harness.Shared
				if scenario.LocalDisks {
					share = harness.SharedLocal
				}
				e := share(t)
				story := &loggedStory{t: t}
				e.Must(scenario.Play(e.Ctx, founding.Run{Cluster: e.Cluster, WithBelay: withBelay, Suffix: rand.String(6), Narrator: story}))
				e.Expect(story.sawFault).To(Equal(!withBelay))
			})
		}
	}
}

type loggedStory struct {
	t        *testing.T
	sawFault bool
}

func (s *loggedStory) Did(step string)         { s.t.Log(step) }
func (s *loggedStory) Applied(manifest string) { s.t.Log(manifest) }

func (s *loggedStory) Saw(subject, observed string, fault bool) {
	s.t.Logf("  %s: %s", subject, observed)
	s.sawFault = s.sawFault || fault
}
