package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	shipped "belay.dev/belay/config/policies"
	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/loopback"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/policy/v1alpha1"
)

// bench is one measure's control plane, on which Belay can be switched on and off.
type bench struct {
	*settings
	*plane.Plane
	version string
	guarded bool
	// meta acts as the admin, and bare with Belay's own credentials.
	meta, bare metadata.Interface
	belay      *service.Service
	pprof      string
	// homes are the namespaces that children are spread over.
	homes []string
}

func startBench(ctx context.Context, s *settings, m measure) (_ *bench, err error) {
	b := &bench{settings: s, guarded: m.guarded}
	options := plane.Options{Measured: true}
	if m.unthrottled {
		options.ControllerManagerFlags = []string{"--kube-api-qps=2000", "--kube-api-burst=4000"}
	}
	if b.Plane, err = plane.Start(ctx, options); err != nil {
		return nil, err
	}
	if err := b.prepare(ctx, m); err != nil {
		return nil, errors.Join(err, b.Stop())
	}
	return b, nil
}

func (b *bench) prepare(ctx context.Context, m measure) error {
	version, err := b.Clientset.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	b.version = version.GitVersion
	if b.meta, err = metadata.NewForConfig(b.Config); err != nil {
		return err
	}
	if m.crds > 0 {
		crds := make([]*apiextensionsv1.CustomResourceDefinition, b.size(m.crds))
		for i := range crds {
			crds[i] = extraKind(i).CRD()
		}
		if err := b.InstallCRDs(ctx, crds...); err != nil {
			return err
		}
	}
	if err := b.install(ctx, false); err != nil {
		return err
	}
	account, err := b.AsServiceAccount(ctx, cluster.BelayAccount)
	if err != nil {
		return err
	}
	b.bare, err = metadata.NewForConfig(account.Config)
	return err
}

func extraKind(i int) cluster.CustomKind {
	return cluster.CustomKind{Group: fmt.Sprintf("group%d.example.com", i%10), Kind: fmt.Sprintf("Extra%dThing", i)}
}

// install prepares one replica with the default settings, leader election among them.
func (b *bench) install(ctx context.Context, proxied bool) (err error) {
	options := service.Options{Proxy: proxied, Flags: []string{"--leader-elect=true"}}
	if b.profiles != "" {
		if b.pprof, err = loopback.Address(); err != nil {
			return err
		}
		options.Flags = append(options.Flags, "--pprof-bind-address="+b.pprof)
	}
	installed, err := service.New(ctx, b.Cluster, b.Dir, options)
	if err == nil {
		b.belay = installed
	}
	return err
}

func (b *bench) pid() int { return b.belay.Replicas[0].PID() }

// setUp makes the children's namespaces, and starts Belay.
func (b *bench) setUp(ctx context.Context, homes int, policies ...client.Object) (err error) {
	if b.homes, err = b.createNamespaces(ctx, "home", homes); err != nil {
		return err
	}
	return b.start(ctx, policies...)
}

// start starts Belay with the chart's TeardownPolicy, these others, and the guardrails if the measure has them.
func (b *bench) start(ctx context.Context, policies ...client.Object) error {
	if err := b.belay.Start(ctx); err != nil {
		return err
	}
	for _, p := range append(policies, &v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: "default"}}) {
		if err := b.ApplyPolicy(ctx, p); err != nil {
			return err
		}
	}
	if b.guarded {
		return b.applyShipped(ctx, "guardrails")
	}
	return nil
}

// applyShipped creates what a ready-made file has, and waits until its policies are Ready.
func (b *bench) applyShipped(ctx context.Context, name string) error {
	text, err := shipped.Files.ReadFile(name + ".yaml")
	if err != nil {
		return err
	}
	objects, err := cluster.Decode(text)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if err := b.Client.Create(ctx, o); err != nil {
			return err
		}
		if !cluster.IsPolicy(o) {
			continue
		}
		if err := b.AwaitReady(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// on starts Belay, and waits until the API server has it stamp.
func (b *bench) on(ctx context.Context) error {
	if err := b.belay.Start(ctx); err != nil {
		return err
	}
	return b.awaitStamping(ctx, true)
}

// off leaves the API server as if Belay had never been installed: no watch, and no webhook.
func (b *bench) off(ctx context.Context) error {
	if err := b.belay.Stop(ctx); err != nil {
		return err
	}
	own := metav1.ObjectMeta{Name: "belay"}
	for _, c := range []client.Object{&admissionv1.MutatingWebhookConfiguration{ObjectMeta: own}, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: own}} {
		if err := client.IgnoreNotFound(b.Client.Delete(ctx, c)); err != nil {
			return err
		}
	}
	// A new policy is refused for as long as the API server goes by the later of the two.
	return cluster.Await(ctx, func(ctx context.Context) error {
		return b.Client.Create(ctx, &v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}, client.DryRunAll)
	})
}

func (b *bench) awaitStamping(ctx context.Context, wanted bool) error {
	return cluster.Await(ctx, func(ctx context.Context) error {
		trial := child(metav1.NamespaceDefault, "trial", "absent")
		if err := b.Client.Create(ctx, trial, client.DryRunAll); err != nil {
			return err
		}
		if _, stamped := trial.Annotations[v1alpha1.AnnotationBindings]; stamped != wanted {
			return fmt.Errorf("stamping is %t, not %t", stamped, wanted)
		}
		return nil
	})
}

// quiet waits until Belay and the API server have finished with what came before.
func (b *bench) quiet(ctx context.Context) error {
	if b.belay.Replicas[0].Running() {
		if err := awaitQuiet(ctx, b.pid()); err != nil {
			return err
		}
	}
	return awaitQuiet(ctx, b.APIServerPID())
}

// createNamespaces also waits for the ServiceAccount that the controller manager puts in each.
func (b *bench) createNamespaces(ctx context.Context, prefix string, count int) ([]string, error) {
	names := make([]string, count)
	return names, inParallel(ctx, count, func(ctx context.Context, i int) error {
		names[i] = fmt.Sprintf("%s-%d", prefix, i)
		if _, err := b.CreateNamespace(ctx, names[i], nil); err != nil {
			return err
		}
		return cluster.Await(ctx, func(ctx context.Context) error {
			return b.Client.Get(ctx, client.ObjectKey{Namespace: names[i], Name: "default"}, &corev1.ServiceAccount{})
		})
	})
}

// step is one part of a run.
type step func(context.Context) error

func inOrder(ctx context.Context, steps ...step) error {
	for _, s := range steps {
		if err := s(ctx); err != nil {
			return err
		}
	}
	return nil
}

// repeat takes the steps once for each run.
func (b *bench) repeat(ctx context.Context, steps ...step) error {
	return inOrder(ctx, slices.Repeat(steps, b.runs)...)
}

// command runs a program as the admin, and drops its output.
func (b *bench) command(ctx context.Context, path string, args ...string) (*exec.Cmd, error) {
	return b.commandTo(ctx, nil, path, args...)
}

func (b *bench) commandTo(ctx context.Context, output io.Writer, path string, args ...string) (*exec.Cmd, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout = output
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+b.Kubeconfig, "KUBECACHEDIR="+filepath.Join(b.Dir, "cache")), &complaints
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", filepath.Base(path), args[0], err, &complaints)
	}
	return cmd, nil
}
