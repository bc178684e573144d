package why

import (
	"io"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube/kubetest"
)

// Files take no write, so a run on them ends with the first operation that it tries, and its error names that.
func TestWhatAFixerTriesFirst(t *testing.T) {
	const jobs = "queue/shop/jobs"
	deadNode := []string{
		object("v1 Namespace shop", kubetest.Terminating, ""), object("v1 Pod shop/web", kubetest.Terminating+", deletionGracePeriodSeconds: 30", "spec: {nodeName: a}"),
		object("v1 Node a", "", ""),
	}
	for name, c := range map[string]struct {
		object  string
		cluster []string
		// answers is nil for --yes.
		answers  []bool
		force    bool
		operator string
		// tries is empty if nothing may be changed.
		tries string
	}{
		"--yes confirms no guess":             {object: jobs, cluster: []string{queue(""), stoppedOperator}},
		"--operator does":                     {object: jobs, cluster: []string{queue(""), stoppedOperator}, operator: "tools/queue-operator", tries: "kubectl scale"},
		"and so does the user":                {object: jobs, cluster: []string{queue(""), stoppedOperator}, answers: []bool{true}, tries: "kubectl scale"},
		"no is no":                            {object: jobs, cluster: []string{queue(""), stoppedOperator}, answers: []bool{false}},
		"nothing is forced without --force":   {object: jobs, cluster: []string{queue("")}, answers: []bool{}},
		"--force forces":                      {object: jobs, cluster: []string{queue("")}, force: true, tries: "/metadata/finalizers/0"},
		"but not past a safer fix":            {object: jobs, cluster: []string{queue(""), stoppedOperator}, force: true},
		"unless the user has declined that":   {object: jobs, cluster: []string{queue(""), stoppedOperator}, force: true, answers: []bool{false, true}, tries: "/metadata/finalizers/0"},
		"the disk is kept first":              {object: "pvc/shop/data", cluster: claimInUse("Delete"), tries: "Retain"},
		"--yes stops no running Pod":          {object: "pvc/shop/data", cluster: claimInUse("Retain"), force: true},
		"--yes declares no node switched off": {object: "ns/shop", cluster: deadNode, force: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, r := NewWithT(t), kubetest.Reader(t, c.cluster...)
			f := &Fixer{Cluster: r, Out: display.NewPrinter(io.Discard), Force: c.force}
			if c.operator != "" {
				f.Options.Operator, _ = diagnose.ParseOperator(c.operator)
			}
			if c.answers != nil {
				f.Ask = func(question string) (answer bool, _ error) {
					g.Expect(c.answers).NotTo(BeEmpty(), question)
					answer, c.answers = c.answers[0], c.answers[1:]
					return answer, nil
				}
			}
			o := kubetest.Object(t, r, c.object)
			report, err := diagnose.Explain(t.Context(), r, o.Kind, o.Namespace, o.Name, f.Options)
			g.Expect(err).NotTo(HaveOccurred())
			_, err = f.Finish(t.Context(), Explanation{report})
			if c.tries == "" {
				g.Expect(err).To(MatchError(ErrUnfinished))
			} else {
				g.Expect(err).To(And(MatchError(cluster.ErrNotInFiles), MatchError(ContainSubstring(c.tries))))
			}
		})
	}
}

func TestAMendedOperatorIsNotOvertakenByForce(t *testing.T) {
	g, p := NewWithT(t), newProgress()
	stopped, _ := explain(t, "queue/shop/jobs", queue(""), stoppedOperator)
	cause := stopped.RootCauses()[0]
	p.markDone(cause, p.untried(cause, false)[0])

	working, _ := explain(t, "queue/shop/other", object("queues.test/v1 Queue shop/other", kubetest.Terminating+", "+kubetest.FinalizedBy("queue-operator", "queues.test/drain"), ""), runningOperator)
	g.Expect(p.untried(working.RootCauses()[0], true)).To(BeEmpty())
	abandoned, _ := explain(t, "cm/shop/zone", object("v1 ConfigMap shop/zone", kubetest.Terminating+", finalizers: [dns.test/withdraw]", ""))
	g.Expect(p.untried(abandoned.RootCauses()[0], true)).To(HaveLen(1))
}
