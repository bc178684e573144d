package diagnose

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func parse(g Gomega, text string) (d document) {
	g.Expect(yaml.Unmarshal([]byte(text), &d)).To(Succeed())
	return d
}

func TestWhatAStatusComplainsOf(t *testing.T) {
	g := NewWithT(t)
	for status, want := range map[string][]string{
		`{conditions: [{type: Ready, status: "False", reason: BucketNotEmpty, message: 3 files}]}`: {"condition Ready=False (BucketNotEmpty): 3 files"},
		`{conditions: [{type: DeletionError, message: no project}]}`:                               {"condition DeletionError: no project"},
		`{conditions: [{type: Stalled, status: "True", reason: Quota}]}`:                           {"condition Stalled=True (Quota)"},
		`{conditions: [{type: Deleted, status: "False", reason: DeleteFailed}]}`:                   {"condition Deleted=False (DeleteFailed)"},
		`{conditions: [{type: Ready, status: "True", reason: Available, message: fine}]}`:          nil,
		`{conditions: [{type: Degraded, status: "False", reason: NoErrors}]}`:                      nil,
		`{conditions: [{type: Progressing, status: "False", reason: Done}]}`:                       nil,
		`{conditions: [{type: Ready, status: "False"}]}`:                                           nil,
		`{detachError: {message: timed out, time: "2020-01-01T00:00:00Z"}, attached: true}`:        {"in status.detachError.message: timed out"},
		`{errors: [quota, cannot delete]}`:                                                         {"in status.errors: cannot delete", "in status.errors: quota"},
		`{operation: {phase: Failed, message: denied}, health: {message: good}}`:                   {"in status.operation.message: denied"},
		`{lastErrorTime: "2020-01-01T00:00:00Z", conditions: 3, error: ""}`:                        nil,
	} {
		g.Expect(complaintsIn(parse(g, "status: "+status).Status)).To(HaveExactElements(want), status)
	}
}
