// Package certmanager runs cert-manager's real controllers and cainjector in
// this process. Its admission webhook is absent, so nothing validates or defaults its objects.
package certmanager

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/controller"
	"github.com/cert-manager/cert-manager/pkg/controller/cainjector"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"belay.dev/belay/e2e/internal/cluster"

	// Each registers a controller or an issuer.
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/revisionmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
)

// CRDFolder returns the folder of cert-manager's CRDs in its Go module.
func CRDFolder(ctx context.Context) (string, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager").Output()
	if err != nil {
		return "", fmt.Errorf("locating cert-manager's module: %w", err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), "deploy", "crds"), nil
}

// Start runs cert-manager as admin, whose cluster must serve its CRDs. stop ends it and returns what went wrong meanwhile.
func Start(admin *cluster.Cluster, log logr.Logger) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), log))
	runners, err := prepare(ctx, admin, log)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("starting cert-manager: %w", err)
	}
	var running sync.WaitGroup
	errs := make([]error, len(runners))
	for i, run := range runners {
		running.Go(func() { errs[i] = run(ctx) })
	}
	return func() error {
		cancel()
		running.Wait()
		return errors.Join(errs...)
	}, nil
}

func prepare(ctx context.Context, admin *cluster.Cluster, log logr.Logger) ([]func(context.Context) error, error) {
	injector, err := newInjector(ctx, admin.Config, log)
	if err != nil {
		return nil, err
	}
	runners := []func(context.Context) error{injector.Start}

	factory, err := controller.NewContextFactory(ctx, controller.ContextOptions{
		Kubeconfig:    admin.Kubeconfig,
		IssuerOptions: controller.IssuerOptions{ClusterResourceNamespace: "default"},
		CertificateOptions: controller.CertificateOptions{
			CertificateRequestMinimumBackoffDuration: time.Hour,
			CertificateRequestMaximumBackoffDuration: time.Hour,
		},
	})
	if err != nil {
		return nil, err
	}
	for name, construct := range controller.Known() {
		c, err := construct(factory)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		runners = append(runners, func(ctx context.Context) error { return c.Run(1, ctx) })
	}
	// The factories start only the informers that the controllers have asked for by now.
	shared, err := factory.Build()
	if err != nil {
		return nil, err
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	return runners, nil
}

func newInjector(ctx context.Context, admin *rest.Config, log logr.Logger) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), cmapi.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	// cainjector takes its field manager's name from the user agent.
	admin = rest.CopyConfig(admin)
	admin.UserAgent = "cert-manager-cainjector"
	mgr, err := manager.New(admin, manager.Options{
		Scheme:     scheme,
		Logger:     log,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, err
	}
	return mgr, cainjector.RegisterAllInjectors(ctx, mgr, cainjector.SetupOptions{
		EnableCertificatesDataSource: true,
		EnabledReconcilersFor: map[string]bool{
			cainjector.MutatingWebhookConfigurationName:   true,
			cainjector.ValidatingWebhookConfigurationName: true,
		},
	})
}
