// Package helm runs real Helm on charts that a test writes as plain manifests.
package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing/fstest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
)

// Release is one Helm release on a cluster.
type Release struct {
	Cluster *cluster.Cluster
	// Program is Helm 4 unless it is set.
	Program         programs.Program
	Namespace, Name string
	// Admin, if set, is the name under which Helm acts, with an admin's rights.
	Admin string
	// Driver is where Helm stores its records: in Secrets, unless it is "configmap".
	Driver string
}

// Command is a run of Helm that goes on in the background.
type Command struct {
	done   chan struct{}
	output string
	err    error
}

// Start is Run in the background. Helm is killed when the context ends.
func (r Release) Start(ctx context.Context, verb string, args ...string) *Command {
	c := &Command{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.output, c.err = r.Run(ctx, verb, args...)
	}()
	return c
}

// Running says whether Helm has yet to end.
func (c *Command) Running() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

// Wait waits for Helm to end, and returns all that it printed.
func (c *Command) Wait() (string, error) {
	<-c.done
	return c.output, c.err
}

// Run runs helm VERB NAME in the release's namespace, and returns all that it printed.
func (r Release) Run(ctx context.Context, verb string, args ...string) (string, error) {
	path, err := cmp.Or(r.Program, programs.Helm).Find(ctx)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, slices.Concat(strings.Fields(verb), []string{r.Name}, args, []string{"--kubeconfig", r.Cluster.Kubeconfig, "--namespace", r.Namespace})...)
	if r.Admin != "" {
		cmd.Args = append(cmd.Args, "--kube-as-user", r.Admin, "--kube-as-group", "system:masters")
	}
	// A cache would remember the kinds of an earlier cluster at the same address.
	cmd.Env = append(os.Environ(), "HELM_DRIVER="+r.Driver, "KUBECACHEDIR="+filepath.Join(filepath.Dir(r.Cluster.Kubeconfig), "helm-cache"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %s: %w\n%s", verb, err, out)
	}
	return string(out), err
}

// Install installs a chart of those manifests.
func (r Release) Install(ctx context.Context, manifests ...string) error {
	return r.deploy(ctx, "install", manifests)
}

// Upgrade upgrades the release to a chart of those manifests.
func (r Release) Upgrade(ctx context.Context, manifests ...string) error {
	return r.deploy(ctx, "upgrade", manifests)
}

func (r Release) deploy(ctx context.Context, verb string, manifests []string) (err error) {
	chart, err := os.MkdirTemp("", "belay-chart-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(chart)) }()
	if err := os.CopyFS(chart, fstest.MapFS{
		"Chart.yaml":         {Data: []byte("{apiVersion: v2, name: operator, version: 1.0.0}")},
		"templates/all.yaml": {Data: []byte("---\n" + strings.Join(manifests, "\n---\n"))},
	}); err != nil {
		return err
	}
	// Validation would download the cluster's whole schema each time.
	_, err = r.Run(ctx, verb, chart, "--disable-openapi-validation")
	return err
}

// Operator has the manifests of what operators.Hosted needs, all named operator, with rights on a kind's objects.
func Operator(kind cluster.CustomKind) string { return NamedOperator("operator", kind) }

// NamedOperator is Operator under another name, for a namespace that has several.
func NamedOperator(name string, kind cluster.CustomKind) string {
	return operator(name, "localhost/none", 0, kind)
}

// OperatorFrom is Operator with a Pod that runs an image, and has some seconds to stop.
func OperatorFrom(image string, kind cluster.CustomKind) string {
	return operator("operator", image, 10, kind)
}

func operator(name, image string, graceSeconds int, kind cluster.CustomKind) string {
	return strings.NewReplacer("$OPERATOR", name, "$IMAGE", image, "$GRACE", strconv.Itoa(graceSeconds), "$GROUP", kind.Group, "$RESOURCE", kind.Resource()).Replace(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: $OPERATOR}
---
apiVersion: v1
kind: Secret
metadata: {name: $OPERATOR}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: $OPERATOR}
rules:
  - {apiGroups: [$GROUP], resources: [$RESOURCE], verbs: [get, list, update]}
  - {apiGroups: [""], resources: [pods, secrets], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: $OPERATOR}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: $OPERATOR}
subjects: [{kind: ServiceAccount, name: $OPERATOR}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: $OPERATOR}
spec:
  selector:
    matchLabels: {app: $OPERATOR}
  template:
    metadata:
      labels: {app: $OPERATOR}
    spec:
      serviceAccountName: $OPERATOR
      terminationGracePeriodSeconds: $GRACE
      containers:
        - name: main
          image: $IMAGE
          env: [{name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
          envFrom: [secretRef: {name: $OPERATOR}]`)
}

// Parts returns the objects that Operator describes, the Deployment first.
func (r Release) Parts() []client.Object {
	named := metav1.ObjectMeta{Namespace: r.Namespace, Name: "operator"}
	return []client.Object{
		&appsv1.Deployment{ObjectMeta: named}, &corev1.Secret{ObjectMeta: named},
		&rbacv1.Role{ObjectMeta: named}, &rbacv1.RoleBinding{ObjectMeta: named}, &corev1.ServiceAccount{ObjectMeta: named},
	}
}

// Resource is the manifest of a custom resource.
func Resource(kind cluster.CustomKind, name string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: %s\nmetadata: {name: %s}", kind.Group, kind.Kind, name)
}

// Definition is the manifest of a kind's CRD.
func Definition(kind cluster.CustomKind) string {
	crd := kind.CRD()
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	// An API type always encodes.
	text, _ := yaml.Marshal(struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta                            `json:"metadata"`
		Spec            apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
	}{crd.TypeMeta, crd.ObjectMeta, crd.Spec})
	return string(text)
}
