package manual

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/hosting"
	"belay.dev/belay/e2e/internal/node"
	"belay.dev/belay/e2e/internal/operators"
)

// operator is a release of the chart in testdata, whose Pod runs e2e/cmd/operator. The chart's values.yaml explains the fields.
type operator struct {
	namespace, name string
	kind            cluster.CustomKind
	watch           string
	objects         []string
}

// newSite starts a cluster whose node can run operators.
func newSite(t *testing.T) *hosting.Site {
	s := hosting.New(t)
	s.LoadOperator()
	// Belay takes a Pod for dead if its Node doesn't exist.
	s.Must(s.Client.Create(s.Ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}))
	return s
}

// orders is the Database shop/orders. It has a spec, since the API server tracks no field managers on an object that was created empty.
func orders() client.Object {
	db := cluster.Database.New("shop", "orders")
	db.Object["spec"] = map[string]any{"size": "small"}
	return db
}

// chartArguments are those of helm install and helm template.
func (o operator) chartArguments(s *hosting.Site) string {
	arguments := fmt.Sprintf("%s %q -n %s --disable-openapi-validation --set image=%s,kind=%s,watch=%s",
		o.name, filepath.Join(s.Release.Root, "e2e/manual/testdata/operator"), o.namespace, s.Release.Operator, o.kind.Kind, o.watch)
	if len(o.objects) > 0 {
		arguments += " --set 'objects={" + strings.Join(o.objects, ",") + "}'"
	}
	return arguments
}

func (r *reader) install(s *hosting.Site, o operator) {
	r.T.Helper()
	r.run("helm install --create-namespace " + o.chartArguments(s))
	r.awaitOperator(o)
}

// awaitOperator waits until the operator is ready, and has put its finalizer on the release's objects.
func (r *reader) awaitOperator(o operator) {
	r.T.Helper()
	r.run("kubectl rollout status --timeout=2m deployment/" + o.name + " -n " + o.namespace)
	for _, name := range o.objects {
		r.awaitFinalizer(o.kind.New(o.namespace, name))
	}
}

func (r *reader) awaitFinalizer(obj client.Object) {
	r.T.Helper()
	r.Eventually(r.Live(obj)).Should(harness.HaveFinalizer(operators.Finalizer))
}

// awaitProtection waits out the moment that Belay takes to learn of an operator's objects.
func (r *reader) awaitProtection(o operator) {
	r.T.Helper()
	r.Eventually(func() string {
		answer, _ := r.Kubectl("", "delete", "deployment", o.name, "-n", o.namespace, "--dry-run=server")
		return answer
	}).Should(ContainSubstring("is protected"))
}

// expectRemoved waits until nothing is left of the operator, or of the objects in its namespace.
func (r *reader) expectRemoved(o operator) {
	r.T.Helper()
	r.Eventually(func() (string, error) {
		return r.Kubectl("", "get", "-o=name", "-n", o.namespace, "deployments,pods,secrets,roles,rolebindings,"+o.kind.Resource())
	}).Should(BeEmpty())
	r.Expect(r.Kubectl("", "get", "clusterroles,clusterrolebindings", "--ignore-not-found", o.namespace+"-"+o.name)).To(BeEmpty())
}
