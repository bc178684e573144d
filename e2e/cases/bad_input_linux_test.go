package cases

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/service"
)

// startCapped starts a replica that can't have more memory than the chart gives it. Go ends a process whose allocation fails.
func startCapped(e *harness.Env, replica *service.Replica) {
	e.T.Helper()
	text, err := os.ReadFile("../../config/chart/values.yaml")
	e.Must(err)
	var values struct{ Resources corev1.ResourceRequirements }
	e.Must(yaml.Unmarshal(text, &values))
	limit := uint64(values.Resources.Limits.Memory().Value())
	e.Expect(limit).NotTo(BeZero())
	// make test has every program collect garbage less often than users' do.
	replica.Env = append(replica.Env, "GOGC=100")
	e.Must(replica.Launch())
	e.Must(unix.Prlimit(replica.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	e.Must(replica.Start(e.Ctx))
}

func logPeakMemory(e *harness.Env, replica *service.Replica) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(replica.PID()) + "/status")
	e.Must(err)
	e.T.Logf("%s", regexp.MustCompile(`Vm(HWM|Data):.*`).FindAll(status, -1))
}

func TestBadInputIsRefusedWithinTheChartsMemoryLimit(t *testing.T) {
	e := harness.Own(t, harness.Options{Stopped: true})
	replica := e.Service.Replicas[0]
	startCapped(e, replica)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Children.Match = `!has(child.immutable)`
	policy.Spec.KeepWhile = `owner.spec.template.replace('$', owner.spec.suffix) != ''`
	e.Apply(policy)
	ns := e.Namespace().Name

	owner := withSpec(e, cluster.Widget.New(ns, "owner"), fmt.Sprintf("{template: %q, suffix: %q}", strings.Repeat("$", 50_000), strings.Repeat("x", 50_000)))
	child := secretOf(e, "child", owner)
	e.Create(owner, child)
	e.Eventually(e.Counts(policy)).Should(HaveField("Unreadable", BeEquivalentTo(1)))
	e.Eventually(e.Events(policy, "Unreadable")).Should(ContainElement(HaveField("Note", ContainSubstring("replace was not called"))))
	e.Must(replica.Stop())
	startCapped(e, replica)

	review := func(metadata, rest string) []byte {
		return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","kind":{"kind":"Secret"},`+
			`"object":{"metadata":{"name":"n","namespace":%q,%s}%s}}}`, ns, metadata, rest)
	}
	list := func(element string, length int) string {
		return "[" + strings.Repeat(element+",", length-1) + element + "]"
	}
	const marked = `"annotations":{"belay.dev/owner":"Widget.example.com/owner"}`
	var labels strings.Builder
	for i := range 450_000 {
		fmt.Fprintf(&labels, `"%x":"",`, i)
	}
	send := reviewSender(e, replica)
	var bodies [][]byte
	for _, c := range []struct {
		body   []byte
		status int
		answer string
	}{
		{review(`"ownerReferences":`+list("{}", 3_000_000), ""), http.StatusRequestEntityTooLarge, "limit of 1000000 values"},
		{review(marked, `,"data":`+strings.Repeat("[", 1_000_000)), http.StatusBadRequest, "max depth"},
		{review(marked, strings.Repeat(" ", 41<<20)), http.StatusRequestEntityTooLarge, "40 MiB"},
		{review(marked, `,"data":`+list(`{"a":0}`, 1_000_000)), http.StatusOK, "not stamped yet"},
	} {
		e.Eventually(func(g Gomega) {
			status, answer := send("/mutate/stamp", c.body)
			g.Expect(status).To(Equal(c.status), answer)
			g.Expect(answer).To(ContainSubstring(c.answer))
		}).Should(Succeed())
		bodies = append(bodies, c.body)
	}

	// These are just inside the limits. On a busy machine their answers come too late to be sent, so the metrics say how they ended.
	scrape := e.Metrics()
	for _, c := range []struct {
		body   []byte
		result string
	}{
		{review(marked, `,"data":`+list(`{"a":0}`, 160_000)), "patched"},
		{review(marked, `,"data":"`+strings.Repeat("x", 39<<20)+`"`), "patched"},
		{review(marked+`,"labels":{`+labels.String()+`"z":""}`, ""), "allowed"},
		{review(`"annotations":{"belay.dev/bindings":"{\"claims\":`+list("{}", 87_000)+`}"}`, ""), "patched"},
	} {
		counter := regexp.MustCompile(`belay_admissions_total\{result="` + c.result + `",webhook="stamp"\} \d+`)
		e.Eventually(func(g Gomega) {
			before, err := scrape()
			g.Expect(err).NotTo(HaveOccurred())
			status, answer := send("/mutate/stamp", c.body)
			g.Expect(scrape()).To(WithTransform(counter.FindString, And(Not(BeEmpty()), Not(Equal(counter.FindString(before))))), "%d %s", status, answer)
		}).Should(Succeed())
		bodies = append(bodies, c.body)
	}

	var flood sync.WaitGroup
	for range 8 {
		for _, body := range bodies {
			flood.Go(func() { send("/mutate/stamp", body) })
		}
	}
	second := secretOf(e, "second", owner)
	e.Create(second)
	flood.Wait()
	e.Expect(replica.Crashed()).To(BeFalse())
	logPeakMemory(e, replica)
	e.Expect(os.ReadFile(replica.Log)).To(WithTransform(func(log []byte) string { return string(log) }, And(ContainSubstring(`"status":400`), ContainSubstring(`"status":413`))))

	// An expression that fails stops prunes only.
	e.Bound(owner, child, second)
	e.Delete(owner)
	e.Gone(owner, child, second)
}
