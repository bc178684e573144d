// Package service assembles Belay: the inventory and the webhooks on every
// replica, and the controllers on the leader.
package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"belay.dev/belay/certs"
	"belay.dev/belay/internal/controller/cleanup"
	"belay.dev/belay/internal/controller/registration"
	"belay.dev/belay/internal/controller/teardown"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/webhooks"
)

// Options are the flags of belay serve.
type Options struct {
	Local     bool
	Namespace string

	WebhookAddress, WebhookService, WebhookURL  string
	HealthAddress, MetricsAddress, PprofAddress string

	CertDir, Certificate     string
	ClientCAFile, ClientName string

	LeaderElect bool
	Concurrency int
	Drain       time.Duration
}

// Run serves until the context ends and the drain has passed.
func Run(ctx context.Context, cfg *rest.Config, opts Options, log logr.Logger) error {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1
	ctx = logr.NewContext(ctx, log)
	username, err := whoAmI(ctx, cfg)
	if err != nil {
		return err
	}
	if opts.Local {
		if err := prepareLocal(ctx, cfg, &opts); err != nil {
			return err
		}
	}
	serving, err := servingCertificate(cfg, opts)
	if err != nil {
		return err
	}
	api, err := kube.NewClient(cfg)
	if err != nil {
		return err
	}
	inv := inventory.New(api, opts.Namespace)
	mgr, err := newManager(cfg, opts, serving, webhooks.NewRouter(inv, log.WithName("webhooks")), log)
	if err != nil {
		return err
	}
	follower, err := inv.Follow(ctx, mgr.GetCache())
	if err != nil {
		return fmt.Errorf("watching the policies (are Belay's CRDs installed?): %w", err)
	}
	writer, board := write.New(api, opts.Concurrency), report.NewBoard()
	events := report.Events{Recorder: mgr.GetEventRecorder("belay"), Log: log.WithName("events")}
	if err := errors.Join(
		mgr.Add(serving),
		mgr.Add(follower),
		cleanup.Setup(ctx, mgr, inv, writer, board, events),
		teardown.Setup(mgr, inv, writer, board, events),
		registration.Setup(ctx, mgr, inv, writer, board, events, registration.Options{
			URL: opts.WebhookURL, Namespace: opts.Namespace, Service: opts.WebhookService, Username: username,
			Certificate: serving, CertificateName: opts.Certificate, SelfSigned: opts.CertDir == "",
		}),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("caches", follower.Check),
		mgr.AddReadyzCheck("certificate", serving.Check),
		mgr.AddReadyzCheck("webhooks", listening(mgr.GetWebhookServer(), serving)),
		mgr.AddReadyzCheck("running", func(*http.Request) error { return ctx.Err() }),
	); err != nil {
		return err
	}

	// The API server goes on calling a replica for a moment after it is told to stop.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(opts.Drain, stop) })
	log.Info("Starting", "user", username, "webhooks", opts.WebhookAddress, "health", opts.HealthAddress, "metrics", opts.MetricsAddress)
	return mgr.Start(running)
}

func servingCertificate(cfg *rest.Config, opts Options) (*certs.Serving, error) {
	if opts.CertDir == "" {
		return certs.SelfSigned("127.0.0.1", "::1", "localhost")
	}
	serving := certs.FromDir(opts.CertDir)
	if opts.Certificate == "" {
		return serving, nil
	}
	return serving, serving.IssuedBy(cfg, types.NamespacedName{Namespace: opts.Namespace, Name: opts.Certificate})
}
