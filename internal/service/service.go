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
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"belay.dev/belay/certs"
	"belay.dev/belay/internal/controller/cleanup"
	"belay.dev/belay/internal/controller/protection"
	"belay.dev/belay/internal/controller/recovery"
	"belay.dev/belay/internal/controller/registration"
	"belay.dev/belay/internal/controller/strays"
	"belay.dev/belay/internal/controller/stuck"
	"belay.dev/belay/internal/controller/teardown"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/timers"
	"belay.dev/belay/internal/uninstall"
	"belay.dev/belay/internal/waiting"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/webhooks"
)

// Options are the flags of belay serve.
type Options struct {
	Local     bool
	Namespace string

	WebhookAddress, WebhookService, WebhookURL  string
	HealthAddress, MetricsAddress, PprofAddress string

	WebhookLabels, WebhookAnnotations map[string]string
	WebhookOwnerRole                  string
	Callers                           route.Callers

	CertDir, Certificate     string
	ClientCAFile, ClientName string

	LeaderElect bool
	Concurrency int
	Drain       time.Duration
	StuckAfter  time.Duration
}

// Run serves until the context ends and the drain has passed.
func Run(ctx context.Context, cfg *rest.Config, opts Options, log logr.Logger) error {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1
	ctx = logr.NewContext(ctx, log)
	user, err := whoAmI(ctx, cfg)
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
	inv.Timers, err = timers.FromEnvironment()
	if err != nil {
		return err
	}
	token, err := webhookToken(ctx, api, user)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mgr, err := newManager(cfg, opts, serving, mux, log)
	if err != nil {
		return err
	}
	if err := followOperators(ctx, mgr, inv); err != nil {
		return err
	}
	follower, err := inv.Follow(ctx, mgr.GetCache())
	if err != nil {
		return fmt.Errorf("watching the policies (are Belay's CRDs installed?): %w", err)
	}
	writer, store := write.New(api, opts.Concurrency).Asking(inv), report.NewStatusStore(clock.RealClock{})
	events := report.Events{Recorder: mgr.GetEventRecorder("belay"), Log: log.WithName("events")}
	volumes, err := recovery.Setup(mgr, inv, recovery.Options{User: user, Callers: opts.Callers, Writer: writer, Status: store, Events: events})
	if err != nil {
		return err
	}
	room := waiting.NewRoom(ctx.Done())
	uninstalls := uninstall.NewGate(context.WithoutCancel(ctx), uninstall.Options{Inventory: inv, Room: room, Events: events, Config: cfg, Secret: token})
	reviews := webhooks.New(inv, log.WithName("webhooks"), webhooks.Options{
		Namespace: opts.Namespace, Username: user.Username, Token: token, Callers: opts.Callers, Events: events, Volumes: volumes,
		Room: room, Uninstalls: uninstalls,
	})
	mux.Handle("/", closingConnections(ctx.Done(), reviews))
	if err := errors.Join(
		mgr.Add(serving),
		mgr.Add(follower),
		cleanup.Setup(ctx, mgr, inv, writer, store, events),
		teardown.Setup(mgr, inv, writer, store, events),
		mgr.Add(&uninstall.Observer{Gate: uninstalls, Status: store, Elected: mgr.Elected()}),
		protection.Setup(mgr, inv, store),
		stuck.Setup(mgr, inv, events, opts.StuckAfter),
		strays.Setup(mgr, inv, writer),
		registration.Setup(ctx, mgr, inv, writer, store, events, registration.Options{
			URL: opts.WebhookURL, Namespace: opts.Namespace, Service: opts.WebhookService, Username: user.Username, Token: token,
			Certificate: serving, CertificateName: opts.Certificate, SelfSigned: opts.CertDir == "",
			Labels: opts.WebhookLabels, Annotations: opts.WebhookAnnotations, OwnerRole: opts.WebhookOwnerRole, Callers: opts.Callers,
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
	log.Info("Starting", "user", user.Username, "webhooks", opts.WebhookAddress, "health", opts.HealthAddress, "metrics", opts.MetricsAddress)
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
