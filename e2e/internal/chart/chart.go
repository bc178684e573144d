// Package chart installs Belay with Helm on a cluster that can run Pods, and runs
// the cases against it. The local suite and the kind suite share it.
package chart

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/google/go-containerregistry/pkg/name"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
)

// Namespace is where Belay is installed.
const Namespace = "belay-system"

// SpareCases is a Helm flag that confines the default TeardownPolicy to namespaces with
// ProtectedLabel. The cases bring their own policies, and some show the fault that it cures.
const SpareCases = `--set-json=teardownPolicy.spec.namespaceSelector={"matchLabels":{"` + ProtectedLabel + `":"true"}}`

// ProtectedLabel, set to "true", keeps a namespace under the default policy despite SpareCases.
const ProtectedLabel = "example.com/protected"

func init() { utilruntime.Must(cmapi.AddToScheme(cluster.Scheme)) }

// Release is the Helm release "belay" on one cluster.
type Release struct {
	Cluster *cluster.Cluster
	// Root is the checkout.
	Root string
	// Image is the image that the cluster's nodes have.
	Image name.Tag
	// Operator is the image of PackOperator.
	Operator name.Tag
}

// CreateNamespace creates Belay's namespace, which enforces the restricted Pod Security level.
func (r Release) CreateNamespace(ctx context.Context) error {
	_, err := r.Cluster.CreateNamespace(ctx, Namespace, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	return err
}

// AwaitCertManager waits until cert-manager accepts objects, which its webhook does a little after its Pods are ready.
func (r Release) AwaitCertManager(ctx context.Context) error {
	return cluster.Await(ctx, func(ctx context.Context) error {
		return r.Cluster.Client.Create(ctx, &cmapi.Issuer{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "probe"},
			Spec:       cmapi.IssuerSpec{IssuerConfig: cmapi.IssuerConfig{SelfSigned: &cmapi.SelfSignedIssuer{}}},
		}, client.DryRunAll)
	})
}

// Install runs helm install with the checkout's chart.
func (r Release) Install(ctx context.Context, flags ...string) error {
	return r.deploy(ctx, "install", flags)
}

// Upgrade runs helm upgrade with the checkout's chart. Earlier values are dropped.
func (r Release) Upgrade(ctx context.Context, flags ...string) error {
	return r.deploy(ctx, "upgrade", flags)
}

// Uninstall runs helm uninstall, and so the pre-delete hook.
func (r Release) Uninstall(ctx context.Context) error {
	return r.Helm(ctx, "uninstall", "belay", "--wait")
}

func (r Release) deploy(ctx context.Context, verb string, flags []string) error {
	return r.Helm(ctx, slices.Concat([]string{
		verb, "belay", filepath.Join(r.Root, "config", "chart"),
		"--set=image.repository=" + r.Image.Repository.Name(), "--set-string=image.tag=" + r.Image.TagStr(),
	}, flags)...)
}

// Helm runs helm in Belay's namespace. An error holds what it printed.
func (r Release) Helm(ctx context.Context, args ...string) error {
	helm, err := programs.Helm.Find(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, helm, slices.Concat(args, []string{"--kubeconfig", r.Cluster.Kubeconfig, "--namespace", Namespace})...)
	// A cache would remember the kinds of an earlier cluster at the same address.
	cmd.Env = append(os.Environ(), "KUBECACHEDIR="+filepath.Join(filepath.Dir(r.Cluster.Kubeconfig), "helm-cache"))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("helm %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

// RunCases runs the tests in e2e/cases against this release, with flags for go test.
func (r Release) RunCases(ctx context.Context, out io.Writer, flags ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"test", "./cases", "-count=1", "-timeout=90m"}, flags...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(r.Root, "e2e"), out, out
	cmd.Env = append(os.Environ(), "BELAY_E2E_KUBECONFIG="+r.Cluster.Kubeconfig, OperatorVariable+"="+r.Operator.String())
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the cases: %w", err)
	}
	return nil
}
