package cli

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
)

func filesGiveTheAnswersOfTheCluster(e *harness.Env) {
	const password, inline = "correct-horse-7", "battery-staple-8"
	shop, home := e.Namespace().Name, e.Namespace().Name
	release := helm.Release{Cluster: e.Cluster, Namespace: shop, Name: "filed"}
	e.Must(release.Install(e.Ctx, "apiVersion: v1\nkind: Secret\nmetadata: {name: installed}\nstringData: {password: "+password+"}"))
	_, err := e.Kubectl("apiVersion: v1\nkind: Secret\nmetadata: {name: applied}\nstringData: {password: "+password+"}", "apply", "-n", shop, "-f", "-")
	e.Must(err)
	_, account := e.Account(home, shop, cluster.Rule("example.com", "widgets", "get", "update"))
	e.Create(deployment(home, "filed-operator", account.Name, 0))
	e.Delete(stuckWidget(e, shop, "orders", "filed-operator"))
	_, err = e.Kubectl("apiVersion: example.com/v1\nkind: Database\nmetadata: {name: inline}\nspec: {sesame: "+inline+"}", "apply", "-n", shop, "-f", "-")
	e.Must(err)
	live, _ := explained(e, "Finalizer > Operator? > ScaledToZero", "widget/orders", "-n", shop)

	taken, err := e.CLI("snapshot").Output()
	e.Must(err)
	e.Expect(string(taken)).NotTo(Or(ContainSubstring(inline), ContainSubstring(password), ContainSubstring(base64.StdEncoding.EncodeToString([]byte(password)))))
	from, offline := save(e, string(taken)), "--kubeconfig="+os.DevNull
	e.Expect(report[explanation](e, "why", "widget/orders", "-n", shop, from).Fixes).To(Equal(live.Fixes))
	e.Expect(scan(e, "-n", shop, from, offline)).To(ContainElement(findingOn("ControllerDown", "orders")))
	e.Expect(belay(e, "scan", "-n", shop, "--fail-on=WillHang", from, offline).code).To(Equal(2))
	e.Expect(belay(e, "tree", "secret/applied", "-n", shop, from, offline).stdout).To(Equal(belay(e, "tree", "secret/applied", "-n", shop).stdout))
	e.Expect(belay(e, "plan", "ns/"+shop, from, offline).stdout).To(And(ContainSubstring("Secret/"+shop+"/installed"), ContainSubstring("will hang")))

	// This export has no workloads, so the operator is not called gone.
	exported, err := e.Kubectl("", "get", "widgets,secrets", "-n", shop, "-o", "yaml", "--show-managed-fields")
	e.Must(err)
	partial := report[explanation](e, "why", "widget/orders", "-n", shop, save(e, exported), offline)
	e.Expect(chains(partial.Findings)).To(ConsistOf("Finalizer > Unknown?"))
	e.Expect(partial.BlindSpots).To(ContainElement(And(HaveField("What", HavePrefix("deployments.apps")), HaveField("Reason", "not in the files"))))
}

// save returns the flag that reads the text in place of a cluster.
func save(e *harness.Env, text string) string {
	path := filepath.Join(e.T.TempDir(), "cluster.yaml")
	e.Must(os.WriteFile(path, []byte(text), 0o600))
	return "--from=" + path
}

// ages matches the words of an answer that change by themselves.
var ages = regexp.MustCompile(`\b(\d+[hms])+\b`)

// This runs on the many faults that other cases have left, and so notices a field that an answer reads and the snapshot lacks.
func aSnapshotAnswersAsTheClusterDoes(e *harness.Env) {
	e.Eventually(func(g Gomega) {
		taken, err := e.CLI("snapshot", "-o", "json").Output()
		e.Must(err)
		from := save(e, string(taken))
		for _, command := range [][]string{{"why", "-A", "--older-than=0s", "--probe=false"}, {"scan", "-A"}} {
			answer := func(flags ...string) string {
				a := report[struct{ Causes, Findings json.RawMessage }](e, slices.Concat(command, flags)...)
				return ages.ReplaceAllString(string(a.Causes)+string(a.Findings), "AGE")
			}
			g.Expect(answer(from)).To(And(ContainSubstring("summary"), MatchJSON(answer())), command[0])
		}
	}).WithPolling(2 * time.Second).Should(Succeed())
}
